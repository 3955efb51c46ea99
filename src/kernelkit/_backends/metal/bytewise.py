"""Copies and clears at any offset and size."""

from __future__ import annotations

import struct
from functools import cache
from pathlib import Path

from kernelkit._backends.metal import api
from kernelkit.errors import DeviceError

_BLIT_ALIGNMENT = 4
_MOST_THREADS, _GROUP = 1 << 20, 256


@cache
def pipeline(gpu: api.Gpu, name: str) -> api.Pipeline:
    try:
        library = gpu.compile(Path(__file__).with_suffix(".metal").read_text(), fast_math=False)
        return gpu.pipeline(gpu.function(library, name, None))
    except api.Refused as refusal:
        raise DeviceError(f"Apple's compiler refuses kernelkit's own {name}: {refusal}") from None


def _dispatch(gpu: api.Gpu, name: str, span: tuple[int, int, int], *handles: api.Object) -> api.Dispatch:
    found = pipeline(gpu, name)
    buffers = [(index, handle, 0) for index, handle in enumerate(handles, 1)]
    extent, group = (min(span[2], _MOST_THREADS), 1, 1), (min(_GROUP, found.max_threads), 1, 1)
    return api.Dispatch(found, buffers, [(0, struct.pack("<3Q", *span))], (), extent, group, counts_threads=True)


def feasible(gpu: api.Gpu, command: api.Copy | api.Clear) -> api.Dispatch | api.Copy | api.Clear:
    """The command itself if it is aligned as Metal demands, else a kernel that does the same."""
    if isinstance(command, api.Clear):
        span, name, handles = (command.offset, 0, command.size), "clear_bytes", [command.target]
    else:
        span = command.target_offset, command.source_offset, command.size
        name, handles = "copy_bytes", [command.target, command.source]
    return _dispatch(gpu, name, span, *handles) if any(each % _BLIT_ALIGNMENT for each in span) else command
