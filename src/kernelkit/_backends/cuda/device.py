"""An NVIDIA GPU. Its figures come from the driver."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_int, c_size_t, c_void_p
from functools import cache, cached_property

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._backends.cuda.allocator import CudaAllocator
from kernelkit._backends.cuda.compiler import CudaCompiler, target_of_card
from kernelkit._backends.cuda.context import Context
from kernelkit._backends.cuda.driver import INHERITED_BY_FORK, NO_DEVICE, Driver, open_driver
from kernelkit._backends.cuda.module import CudaModule
from kernelkit._backends.cuda.queue import CudaQueue
from kernelkit._backends.cuda.toolchain import find_nvrtc

_DEFAULT_STREAMS, _PER_THREAD_STREAM = (0, 1), 2
_MOST_KNOWN_STREAMS = 256
_NON_BLOCKING = 1
_FEATURE_ATTRIBUTES = {"clusters": 120, "tensor_maps": 127}


class CudaDevice(base.Device):
    kind = "cuda"
    shares_queues = True

    def __init__(self, driver: Driver, ordinal: int) -> None:
        handle = driver.get(c_int, "cuDeviceGet", ordinal)

        def attribute(number: int) -> int:
            return driver.get(c_int, "cuDeviceGetAttribute", number, handle)

        name = ctypes.create_string_buffer(256)
        driver.call("cuDeviceGetName", name, len(name), handle)
        self.name = name.value.decode()
        self.spec = f"cuda:{ordinal}"
        self.key = base.DLPACK_CUDA << 16 | ordinal
        self.limits = base.Limits(
            max_threads=attribute(1),
            max_block=(attribute(2), attribute(3), attribute(4)),
            max_grid=(attribute(5), attribute(6), attribute(7)),
            max_shared_bytes=attribute(97),
            warp_size=attribute(10),
            multiprocessors=attribute(16),
            memory_bytes=driver.get(c_size_t, "cuDeviceTotalMem_v2", handle),
        )
        capability = 10 * attribute(75) + attribute(76)
        self.features = frozenset({"float16", "bfloat16", "float64", "inline_ptx", "tensor_cores"})
        self.features |= {feature for feature, number in _FEATURE_ATTRIBUTES.items() if attribute(number)}
        self.features |= {"wgmma"} if capability == 90 else set()  # later cards lack it
        # The `a` unlocks Hopper's own instructions.
        self.compiler = CudaCompiler(target_of_card(f"sm_{capability}"))
        self.queues = {}
        self._own_queues: dict[int, CudaQueue] = {}
        self._context = Context(driver, ordinal, handle)

    @cached_property
    def default_queue(self) -> CudaQueue:  # type: ignore[override]
        return CudaQueue(self._context, 0, self._context, self.limits.memory_bytes)

    @cached_property
    def allocator(self) -> CudaAllocator:  # type: ignore[override]
        return CudaAllocator(self.default_queue, self.limits.memory_bytes)

    @cached_property
    def tile_encoder(self) -> _native.TileEncoder | None:
        if "tensor_maps" not in self.features:
            return None
        return _native.CudaTileEncoder(self.default_queue, self.limits.max_shared_bytes)

    def load(self, artifact: base.Artifact) -> base.Module:
        return CudaModule(self._context, artifact, self.limits, "clusters" in self.features)

    def new_queue(self) -> base.Queue:
        """Its stream is never destroyed, since other libraries may have been given the handle."""
        handle = self._context.get(c_void_p, "cuStreamCreate", _NON_BLOCKING)
        return self._own_queues.setdefault(
            handle, CudaQueue(self._context, handle, self._context, self.limits.memory_bytes)
        )

    def build_graph(self, steps: Sequence[base.Step]) -> base.Graph | None:
        from kernelkit._backends.cuda.graph import CudaGraph

        return CudaGraph(self.default_queue, steps) if steps else None

    def _has_stream(self, handle: int) -> bool:
        context = c_void_p()
        self._context.call("cuStreamGetCtx", handle, byref(context))
        return context.value == self._context.handle

    def foreign_queue(self, handle: int, owner: object) -> base.Queue | None:
        if handle in _DEFAULT_STREAMS:
            return self.default_queue
        if own := self._own_queues.get(handle):
            self.queues[handle] = own  # where the native launcher looks
        if known := own or self.queues.get(handle):
            return known
        if handle == _PER_THREAD_STREAM:
            owner = None  # the handle means another stream in the collector's thread
        elif not self._has_stream(handle):
            return None
        if len(self.queues) >= _MOST_KNOWN_STREAMS:
            self.queues.clear()  # a queue with work pending lives on in the collector
        queue = CudaQueue(self._context, handle, owner, self.limits.memory_bytes)
        return self.queues.setdefault(handle, queue)


@cache
def _devices() -> list[base.Device]:
    driver = open_driver()
    find_nvrtc()
    return [CudaDevice(driver, ordinal) for ordinal in range(driver.get(c_int, "cuDeviceGetCount"))]


def discover() -> list[base.Device]:
    """Raises a DeviceError that says why, if there is none."""
    driver = open_driver()
    if driver.inherited or not _devices():
        driver.fail(INHERITED_BY_FORK if driver.inherited else NO_DEVICE, "looking for GPUs")
    return _devices()
