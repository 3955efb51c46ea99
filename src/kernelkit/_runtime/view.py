"""Any library's array, described in one way."""

from __future__ import annotations

from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import dtypes, recycling, scope
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.lazy_numpy import np

if TYPE_CHECKING:
    from kernelkit._runtime.devices import Device


class View(_native.Buffer):
    """`flags` are `_native`'s; `library` and `source` tie the view to the array that it was made from.

    `usage` orders the uses of this view, where the memory has nothing of the kind itself.
    """

    def __init__(
        self,
        device: Device,
        place: base.Place,
        code: int,
        layout: Layout,
        flags: int,
        library: _native.Library | None = None,
        source: object = None,
        usage: _native.Usage | None = None,
    ) -> None:
        allocation = place.allocation
        self._device, self._place, self._code, self._layout = device, place, code, layout
        self._flags, self._library, self._source = flags, library, source
        is_packed = layout.contiguous
        flags |= _native.CONTIGUOUS * is_packed | _native.LAST_AXIS_OF_3 * (layout.shape[-1:] == (3,))
        flags |= _native.OWN_MEMORY * (allocation.usage is not None)
        super().__init__(
            device._backend.key,
            allocation,
            allocation.address,
            place.offset,
            code,
            layout.nbytes,
            flags,
            library,
            source,
            allocation.usage or usage,
        )
        if not is_packed:
            self._set_reach(layout.span.start, layout.span.stop)

    def __repr__(self) -> str:
        kind = "read-only view" if self._flags & _native.ONLY_READ else "view"
        return f"<kernelkit {kind} of {dtypes.name_of(self._code)} {self._layout.shape} on {self._device}>"

    @classmethod
    def _allocate(cls, device: Device, shape: tuple[int, ...], code: int, itemsize: int) -> Self:
        layout, backend = Layout.packed(shape, itemsize), device._backend
        queue = scope.queue_on(device)
        # Memory that is taken during another library's capture would belong to its graph.
        queue = queue if queue and not queue.capturing else backend.default_queue
        allocation = recycling.allocate(backend, layout.nbytes, queue)
        return cls(device, base.Place(allocation, 0), code, layout, _native.WRITABLE)

    @classmethod
    def _of(cls, view: View, flags: int | None = None, usage: _native.Usage | None = None) -> Self:
        flags, usage = view._flags if flags is None else flags, view._usage or usage
        return cls(view._device, view._place, view._code, view._layout, flags, view._library, view._source, usage)

    @cached_property
    def _place(self) -> base.Place:
        """For a recycled array, which `__init__` never sees."""
        return base.Place(self._allocation, 0)

    @property
    def _on_host(self) -> bool:
        return self._device._backend.key == base.CPU_KEY

    @property
    def _writable(self) -> bool:
        return bool(self._flags & _native.WRITABLE)


def host_elements(address: int, layout: Layout, owner: object, writable: bool = True) -> np.ndarray[Any, Any]:
    """Host memory as a NumPy array of opaque elements, so that copies keep every bit."""
    if not layout.nbytes:
        return np.empty(layout.shape, f"V{layout.itemsize}")
    interface = {
        "version": 3,
        "data": (address, not writable),
        "shape": layout.shape,
        "strides": layout.strides,
        "typestr": f"|V{layout.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def host_bytes(address: int, size: int, owner: object) -> base.HostBytes:
    return host_elements(address, Layout((size,), (1,), 1), owner).view(np.uint8)
