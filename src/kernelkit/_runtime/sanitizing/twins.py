"""The arrays that a sanitized kernel really works on.

An address alone does not say which pointer it came from. So each small array is copied into the middle of a wide
stretch of address space: an overrun cannot land in another argument then, and shows which one it left.
"""

from __future__ import annotations

import mmap
from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import devices, sanitizing, transfers
from kernelkit._runtime.comparing import overlap
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View, host_elements
from kernelkit.errors import OutOfMemoryError

MARGIN = (32 << 20) + 7 * 4096  # no power of two, which a wrong index might be too
_SMALL = 4 << 20
_MOST_MOVED_APART = 256 << 20
_PAGE = 4096

_spare_windows: list[base.HostBytes] = []


def release_memory() -> None:
    _spare_windows.clear()
    _native.release_spare_marks()


def _window(size: int) -> base.HostBytes:
    if size <= _SMALL and _spare_windows:
        return _spare_windows.pop()
    try:
        return np.frombuffer(mmap.mmap(-1, 2 * MARGIN + max(size, _SMALL), flags=mmap.MAP_PRIVATE), np.uint8)
    except OSError as error:
        raise OutOfMemoryError(f"the sanitizer cannot have {size:,} bytes for a copy: {error.strerror}") from None


def _reach(views: Collection[View]) -> range:
    starts = [view._place.address + view._layout.span.start for view in views]
    return range(min(starts), max(view._place.address + view._layout.span.stop for view in views))


def _touch(a: range, b: range) -> bool:
    return a.start <= b.stop and b.start <= a.stop


def _is_end(a: View, b: View) -> bool:
    return a._device is b._device and bool(a._place.allocation.address) and not (a._layout.nbytes and b._layout.nbytes)


def _groups(views: Mapping[int, View]) -> list[list[int]]:
    """Views that share elements stay together, since a kernel may compare them. So does an empty one, as an end."""
    group_of = {key: [key] for key in views}
    reaches = {key: _reach([view]) for key, view in views.items()}
    for a, b in combinations(views, 2):
        is_near = group_of[a] is not group_of[b] and _touch(reaches[a], reaches[b])
        if is_near and (overlap(views[a], views[b]) != "none" or _is_end(views[a], views[b])):
            joined = group_of[a] + group_of[b]
            group_of.update(dict.fromkeys(joined, joined))
    return [group for key, group in group_of.items() if group[0] == key]


class Twins:
    """The arrays must have no work pending. Without `may_move`, those on the host keep their addresses."""

    def __init__(self, views: Mapping[int, View], written: Collection[int], may_move: bool) -> None:
        self._originals, self._written = views, written
        self._windows: list[base.HostBytes] = []
        self._copied: list[int] = []
        self.views: dict[int, View] = {}
        groups = [(group, _reach([views[key] for key in group])) for group in _groups(views)]
        for group, reach in groups:
            is_crowded = any(other is not group and len(its) > _SMALL and _touch(its, reach) for other, its in groups)
            is_worth_moving = len(reach) <= (_MOST_MOVED_APART if is_crowded else _SMALL)
            if not views[group[0]]._on_host or (may_move and is_worth_moving):
                self._copy(group, reach)
            else:
                self.views |= {key: views[key] for key in group}

    def _copy(self, group: list[int], reach: range) -> None:
        first, window, host = self._originals[group[0]], _window(len(reach)), devices.host()
        self._windows.append(window)
        self._copied += group
        allocation, lead = base.Allocation(window, window.ctypes.data), MARGIN + reach.start % _PAGE
        data = window[lead : lead + len(reach)]
        if reach and first._on_host:
            data[:] = host_elements(reach.start, Layout((len(reach),), (1,), 1), first).view(np.uint8)
        elif reach:
            start = base.Place(first._place.allocation, first._place.offset + reach.start - first._place.address)
            transfers.queue_for(first, writes=False).download(data, start)
        for key in group:
            view = self._originals[key]
            place = base.Place(allocation, lead + view._place.address - reach.start)
            self.views[key] = View(host, place, view._code, view._layout, view._flags, view._library, view._source)

    def bring_back(self) -> None:
        """Each written view's own elements, and nothing between them."""
        for key in self._copied:
            original, twin = self._originals[key], self.views[key]
            if key not in self._written:
                continue
            if original._on_host:
                target, source = (host_elements(each._place.address, each._layout, each) for each in (original, twin))
                np.copyto(target, source)
                continue
            with sanitizing.exempt():
                transfers.copy(original, View(twin._device, twin._place, twin._code, twin._layout, twin._flags))
            transfers.queue_for(original, writes=True).synchronize()

    def release(self) -> None:
        _spare_windows.extend(window for window in self._windows if len(window) == 2 * MARGIN + _SMALL)
