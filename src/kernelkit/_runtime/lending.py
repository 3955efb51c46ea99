"""Lends host arrays to a GPU for one launch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from kernelkit._backends import base
from kernelkit._runtime import interop
from kernelkit._runtime.devices import Device
from kernelkit._runtime.view import View, host_bytes, host_elements

_ALIGNMENT = 256


def _reach(view: View) -> range:
    span = view._layout.span
    return range(view._place.address + span.start, view._place.address + span.stop)


def _overlapping(views: Mapping[int, View]) -> Iterator[tuple[range, list[int]]]:
    """Each stretch of host memory that the views cover, and the views in it."""
    stretch, members = range(0), list[int]()
    for key in sorted(views, key=lambda key: _reach(views[key]).start):
        reach = _reach(views[key])
        if members and reach.start >= stretch.stop:
            yield stretch, members
            members = []
        stretch = range(stretch.start, max(stretch.stop, reach.stop)) if members else reach
        members.append(key)
    if members:
        yield stretch, members


class Loan:
    """Views that overlap on the host do so on the device, and each keeps its strides and its alignment."""

    def __init__(self, device: Device, queue: base.Queue, views: Mapping[int, View]) -> None:
        self._queue = queue
        self._originals = views
        self.twins: dict[int, View] = {}
        for stretch, members in _overlapping(views):
            lead = stretch.start % _ALIGNMENT
            allocation = device._backend.allocator.allocate(lead + len(stretch), queue)
            if stretch:
                queue.upload(base.Place(allocation, lead), host_bytes(stretch.start, len(stretch), views))
            for key in members:
                view = views[key]
                place = base.Place(allocation, lead + view._place.address - stretch.start)
                adapter = interop.adapter_of(view)
                library = adapter.lent_library if adapter else None
                self.twins[key] = View(device, place, view._code, view._layout, view._flags, library, view._source)

    def bring_back(self, key: int) -> None:
        """Writes a view's own elements, and nothing between them."""
        original, twin = self._originals[key], self.twins[key]
        layout, span = original._layout, original._layout.span
        if not span:
            return
        if usage := twin._place.allocation.usage:
            usage.use(self._queue, False)
        start = base.Place(twin._place.allocation, twin._place.offset + span.start)
        if layout.contiguous:
            self._queue.download(host_bytes(original._place.address, len(span), original), start)
            return
        data = np.empty(len(span), np.uint8)
        self._queue.download(data, start)
        returned = host_elements(data.ctypes.data - span.start, layout, data)
        np.copyto(host_elements(original._place.address, layout, original), returned)
