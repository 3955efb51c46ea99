"""The CPU as a device. It applies an sm_90 card's limits, so that a CI without a GPU catches them."""

from __future__ import annotations

import os
import platform
from functools import cache

from kernelkit import _environment, _native
from kernelkit._backends import base
from kernelkit._backends.cpu.allocator import CpuAllocator
from kernelkit._backends.cpu.compiler import MOST_THREADS, CpuCompiler, RehearsingCompiler, SanitizingCompiler
from kernelkit._backends.cpu.module import CpuModule
from kernelkit._backends.cpu.queue import CpuQueue, CpuStream
from kernelkit._backends.cpu.toolchain import processor


class CpuDevice(base.Device):
    kind = spec = "cpu"
    key = base.CPU_KEY
    features = frozenset({"float16", "bfloat16", "float64"})
    sweep_bytes = 64 << 20

    def __init__(self) -> None:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = _environment.cpu_threads() or usable
        _native.set_cpu_threads(threads)
        self.name = processor().get("model name") or platform.machine()
        self.limits = base.Limits(
            max_threads=MOST_THREADS,
            max_block=(1024, 1024, 64),
            max_grid=(2**31 - 1, 65535, 65535),
            max_shared_bytes=227 << 10,
            warp_size=32,
            multiprocessors=threads,
            memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        )
        self.compiler, self.sanitizing_compiler = CpuCompiler(), SanitizingCompiler()
        self.rehearsing_compiler = RehearsingCompiler()
        self.allocator = CpuAllocator(self.limits.memory_bytes)
        self.default_queue = CpuQueue()
        self.queues = {}

    def load(self, artifact: base.Artifact) -> base.Module:
        return CpuModule(artifact, self.limits)

    def new_queue(self) -> base.Queue:
        return CpuStream(self.limits.memory_bytes // 16)


@cache
def discover() -> list[base.Device]:
    return [CpuDevice()]
