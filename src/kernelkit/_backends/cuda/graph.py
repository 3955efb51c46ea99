"""Recorded steps as a CUDA graph."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._backends.cuda.queue import CudaQueue

_DEVICE_MEMORY = 2
_NAMES_SHOWN = 4


class _Clearing(ctypes.Structure):
    """CUDA_MEMSET_NODE_PARAMS."""

    _fields_ = (
        ("address", c_uint64),
        ("pitch", c_size_t),
        ("value", c_uint),
        ("element_size", c_uint),
        ("width", c_size_t),
        ("height", c_size_t),
    )


class _Side(ctypes.Structure):
    _fields_ = (
        ("corner", c_size_t * 4),
        ("memory_type", c_int),
        ("host", c_void_p),
        ("address", c_uint64),
        ("unused", c_size_t * 4),
    )


class _Copying(ctypes.Structure):
    """CUDA_MEMCPY3D."""

    _fields_ = (("source", _Side), ("target", _Side), ("extents", c_size_t * 3))


class _Builder(_native.CudaGraphBuilder):
    def __init__(self, queue: CudaQueue, graph: int) -> None:
        super().__init__(queue, graph)
        self._context, self._graph = queue.context, graph

    def _add(self, function: str, node: ctypes.Structure) -> None:
        after = (byref(c_void_p(self.last_node)), 1) if self.last_node else (None, 0)
        self.last_node = self._context.get(c_void_p, function, self._graph, *after, byref(node), self._context.handle)

    def copy(self, target: base.Place, source: base.Place, size: int) -> None:
        sides = (_Side(memory_type=_DEVICE_MEMORY, address=each.address) for each in (source, target))
        self._add("cuGraphAddMemcpyNode", _Copying(*sides, (size, 1, 1)))

    def clear(self, target: base.Place, size: int) -> None:
        self._add("cuGraphAddMemsetNode", _Clearing(target.address, element_size=1, width=size, height=1))


class CudaGraph:
    def __init__(self, queue: CudaQueue, steps: Sequence[base.Step]) -> None:
        context = queue.context
        graph = context.get(c_void_p, "cuGraphCreate", 0)
        try:
            builder = _Builder(queue, graph)
            for step in steps:
                step(builder)
            self._executable = context.get(c_void_p, "cuGraphInstantiateWithFlags", graph, 0)
        finally:
            context.release("cuGraphDestroy", graph)
        weakref.finalize(self, context.release, "cuGraphExecDestroy", self._executable).atexit = False
        self._steps = steps  # with the code and the memory that it uses
        names = list(dict.fromkeys(step.name for step in steps if isinstance(step, _native.StoredLaunch)))
        self._name = f"a graph ({', '.join(names[:_NAMES_SHOWN] + ['...'] * (len(names) > _NAMES_SHOWN))})"

    def launch(self, queue: base.Queue) -> bool:
        assert isinstance(queue, CudaQueue)
        return queue.launch_graph(self._executable, self, self._name)
