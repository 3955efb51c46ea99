"""Lends host arrays to a GPU for one launch."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from kernelkit._backends import base
from kernelkit._runtime import interop, recycling
from kernelkit._runtime.devices import Device
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View, host_bytes, host_elements

_ALIGNMENT = 256
_BYTES_WORTH_STAGING = 64 << 20  # the driver's own copies from pageable memory use one core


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


def runs_of(layout: Layout) -> base.Runs:
    """Both sides have the same layout, so only which bytes it covers matters, and not their order."""
    pairs = zip(layout.shape, layout.strides, strict=True)
    axes = sorted(((extent, abs(stride)) for extent, stride in pairs if extent > 1), key=lambda axis: -axis[1])
    length = layout.itemsize
    while axes and axes[-1][1] <= length:
        extent, stride = axes.pop()
        length += (extent - 1) * stride
    return base.Runs(length, axes)


class Loan:
    """Views that overlap on the host do so on the device, and each keeps its strides and its alignment.

    On a stream that the caller has chosen, the copies happen in its order. Otherwise the host waits for them.
    """

    def __init__(
        self, device: Device, queue: base.Queue, views: Mapping[int, View], written: Collection[int], on_stream: bool
    ) -> None:
        self._queue, self._originals, self._written = queue, views, written
        is_large = sum(view._layout.nbytes for view in views.values()) >= _BYTES_WORTH_STAGING
        self._staging = queue.staging if on_stream or is_large else None
        self._is_in_order = on_stream and self._staging is not None
        if on_stream and not self._staging:
            queue.synchronize()
        for key, view in views.items():
            if view._usage:
                view._usage.use(queue if self._is_in_order else view._device._backend.default_queue, key in written)
        self.twins: dict[int, View] = {}
        for stretch, members in _overlapping(views):
            lead = stretch.start % _ALIGNMENT
            allocation = recycling.allocate(device._backend, lead + len(stretch), queue)
            if stretch:
                data = host_bytes(stretch.start, len(stretch), [views[key] for key in members])
                (self._staging or queue).upload(base.Place(allocation, lead), data)
            for key in members:
                view = views[key]
                place = base.Place(allocation, lead + view._place.address - stretch.start)
                adapter = interop.adapter_of(view)
                library = adapter.lent_library if adapter else None
                self.twins[key] = View(device, place, view._code, view._layout, view._flags, library, view._source)

    def bring_back(self) -> None:
        """Writes each view's own elements, and nothing between them."""
        written = [key for key in self._written if self._originals[key]._layout.nbytes]
        for key in written:
            self._bring_back(self._originals[key], self.twins[key])
        libraries = (self._originals[key]._library for key in written)
        is_waited_for = self._staging and not self._is_in_order
        if is_waited_for or any(library and library.unknown_stream for library in libraries):
            self._queue.synchronize()

    def _bring_back(self, original: View, twin: View) -> None:
        layout, reach = original._layout, _reach(original)
        if twin._usage:
            twin._usage.use(self._queue, False)
        start = base.Place(twin._place.allocation, twin._place.offset + layout.span.start)
        if self._staging:
            self._staging.download(host_bytes(reach.start, len(reach), original), start, runs_of(layout))
        elif layout.contiguous:
            self._queue.download(host_bytes(reach.start, len(reach), original), start)
        else:
            data = np.empty(len(reach), np.uint8)
            self._queue.download(data, start)
            returned = host_elements(data.ctypes.data - layout.span.start, layout, data)
            np.copyto(host_elements(original._place.address, layout, original), returned)
