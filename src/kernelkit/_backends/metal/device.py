"""A Mac's GPU. Its figures come from Metal."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable

from kernelkit._backends import base
from kernelkit._backends.metal import api, bytewise
from kernelkit._backends.metal.allocator import MetalAllocator
from kernelkit._backends.metal.buffers import Buffer, ForeignBuffer
from kernelkit._backends.metal.compiler import MetalCompiler
from kernelkit._backends.metal.module import MetalModule
from kernelkit._backends.metal.queue import MetalQueue

_APPLE_SIMD_WIDTH = 32


class MetalDevice(base.Device):
    kind = spec = "metal"
    key = base.DLPACK_METAL << 16
    compiler: MetalCompiler
    default_queue: MetalQueue

    def __init__(self, gpu: api.Gpu) -> None:
        self._gpu = gpu
        self.name = gpu.name
        is_apple = gpu.is_in_family(api.MTLGPUFamilyApple2)
        self.limits = base.Limits(
            max_threads=gpu.max_group[0],
            max_block=gpu.max_group,
            max_grid=(2**32 - 1,) * 3,
            max_shared_bytes=gpu.max_threadgroup_bytes,
            warp_size=_APPLE_SIMD_WIDTH if is_apple else bytewise.pipeline(gpu, "clear_bytes").simd_width,
            multiprocessors=1,  # Metal does not tell
            memory_bytes=gpu.memory_bytes,
        )
        has_bfloat = gpu.language_version >= api.MTLLanguageVersion3_1 and gpu.is_in_family(
            api.MTLGPUFamilyApple6, api.MTLGPUFamilyMetal3
        )
        self.features = frozenset({"float16", *["bfloat16"] * has_bfloat})
        self.has_simd_reductions = gpu.is_in_family(api.MTLGPUFamilyApple7, api.MTLGPUFamilyMetal3)
        self.has_simd_matrices = gpu.is_in_family(api.MTLGPUFamilyApple7)
        self.compiler = MetalCompiler(gpu)
        self.allocator = MetalAllocator(gpu, self._settle_queues)
        self.queues = {}
        self._own_queues: list[weakref.ref[MetalQueue]] = []
        self._lock = threading.Lock()
        self.default_queue = self.new_queue()

    def new_queue(self) -> MetalQueue:
        queue = MetalQueue(self._gpu)
        with self._lock:
            self._own_queues = [*(each for each in self._own_queues if each()), weakref.ref(queue)]
        return queue

    def _settle_queues(self, wait: bool) -> None:
        for reference in self._own_queues:
            if queue := reference():
                queue.settle(wait)

    def load(self, artifact: base.Artifact) -> base.Module:
        return MetalModule(self.compiler, artifact, self.limits)

    def adopt(self, data: int, owner: object, wait: Callable[[bool], None]) -> base.Allocation:
        return ForeignBuffer(self._gpu, data, owner, wait)

    def export(self, place: base.Place) -> tuple[int, int]:
        buffer = place.allocation
        assert isinstance(buffer, Buffer)
        buffer.wait_for_owner(True)
        buffer.is_exposed = True
        return 0 if buffer.handle is None else self._gpu.pointer_to(buffer.handle), place.offset


_found: list[base.Device] = []


def discover() -> list[base.Device]:
    """The system's default GPU, which is the one that PyTorch and MLX use. Raises a DeviceError if there is none."""
    gpu = api.open_gpu()
    gpu.check_process()
    if not _found:
        _found.append(MetalDevice(gpu))  # of those that racing threads append, all use the first
    return _found[:1]
