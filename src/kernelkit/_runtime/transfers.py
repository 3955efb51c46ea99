"""Copies between views, wherever they are and however they are laid out."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import interop, scope
from kernelkit._runtime.lazy_numpy import np
from kernelkit._runtime.view import View, host_bytes, host_elements

if TYPE_CHECKING:
    from kernelkit._runtime.kernel import Kernel

_METAL_WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "uint2", 16: "uint4"}


def queue_for(view: View, writes: bool, queue: base.Queue | None = None) -> base.Queue:
    """A queue (`queue`, if given) on which the view may be used next."""
    device, adapter = view._device, interop.adapter_of(view)
    if adapter:
        adapter.before_access(view._source, writes)
    if recorder := scope.recorder(device):
        recorder.uses.add_view(view, writes)
        return cast(base.Queue, recorder)
    queue = queue or scope.queue_on(device)
    if adapter:
        theirs = adapter.current_queue(device._backend)
        if queue and queue is not theirs:
            theirs.catch_up()
            queue.follow(theirs)
        queue = queue or theirs
    queue = queue or device._backend.default_queue
    if view._on_host:
        scope.wait_for_other_devices(device)
    if usage := view._usage:
        usage.use(queue, writes)
    return queue


def clear(view: View) -> None:
    """Of one in C order."""
    if size := view._layout.nbytes:
        queue_for(view, writes=True).clear(view._place, size)


def read(view: View) -> np.ndarray[Any, Any]:
    """The view's elements on the host, as opaque ones: its own memory if it is there already."""
    layout, queue = view._layout, queue_for(view, writes=False)
    if view._on_host:
        queue.synchronize()
        return host_elements(view._place.address, layout, view, view._writable)
    span = layout.span
    data = np.empty(len(span), np.uint8)
    if span:
        queue.download(data, base.Place(view._place.allocation, view._place.offset + span.start))
    elements = host_elements(data.ctypes.data - span.start, layout, data)
    return elements if layout.contiguous else elements.copy()


def copy(target: View, source: View) -> None:
    """Of equal shapes and dtypes. Only the target's own elements are written; the two may overlap."""
    size = target._layout.nbytes
    if not size:
        return
    if source._device is target._device and scope.recorder(target._device):
        _copy_on_device(target, source)
    elif target._on_host:
        queue_for(target, writes=True).synchronize()
        if not source._on_host and target._layout.contiguous and source._layout.contiguous:
            queue_for(source, writes=False).download(host_bytes(target._place.address, size, target), source._place)
        else:
            # NumPy's own handling of an overlap is wrong for one axis with different strides.
            values = read(source).copy() if source._on_host and _overlap(target, source) else read(source)
            np.copyto(host_elements(target._place.address, target._layout, target), values)
    elif source._device is target._device:
        _copy_on_device(target, source)
    elif target._layout.contiguous:
        packed = np.ascontiguousarray(read(source))
        queue_for(target, writes=True).upload(target._place, host_bytes(packed.ctypes.data, size, packed))
    else:
        _copy_on_device(target, _staged(source, target))


def _staged(source: View, beside: View) -> View:
    staging = View._allocate(beside._device, source._layout.shape, source._code, source._layout.itemsize)
    copy(staging, source)
    return staging


def _overlap(a: View, b: View) -> bool:
    if not a._place.allocation.address and a._place.allocation.handle is not b._place.allocation.handle:
        return False
    first, second, distance = a._layout.span, b._layout.span, b._place.address - a._place.address
    return first.start < second.stop + distance and second.start + distance < first.stop


def _copy_on_device(target: View, source: View) -> None:
    if _overlap(target, source):
        source = _staged(source, target)
    queue = queue_for(target, writes=True)
    if target._layout.contiguous and source._layout.contiguous:
        queue_for(source, False, queue).copy(target._place, source._place, target._layout.nbytes)
    else:
        _copy_strided(target, source)
    if queue.capturing:
        return
    for view in (target, source):  # or its library might use it too early
        if (adapter := interop.adapter_of(view)) and (
            theirs := adapter.current_queue(view._device._backend)
        ) is not queue:
            theirs.follow(queue)
    if target._library and target._library.unknown_stream:
        queue.synchronize()


@cache
def _strided_copy(suffix: str) -> Kernel:
    from kernelkit._runtime.program import kernel

    return kernel(Path(__file__).with_name(f"strided_copy.{suffix}"))


def _copy_strided(target: View, source: View) -> None:
    layout = target._layout
    axes = [axis for axis in zip(layout.shape, layout.strides, source._layout.strides, strict=True) if axis[0] > 1]
    numbers = (16, layout.itemsize, target._place.address, source._place.address, *(s for a in axes for s in a[1:]))
    word = min(number & -number for number in numbers if number)
    axes.append((layout.itemsize // word, word, word))
    flags = _native.WRITABLE | _native.UNCHECKED
    count = layout.nbytes // word
    if "cuda" in target._device._backend.compiler.languages:
        kernel = _strided_copy("cu").specialize(WORD=word, AXES=len(axes))
    else:
        kernel = _strided_copy("metal").specialize(Word=_METAL_WORDS[word], AXES=len(axes))
    kernel(View._of(target, flags), View._of(source, flags), (axes,), count, threads=min(count, 1 << 24))
