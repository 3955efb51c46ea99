"""ops.contiguous."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import kernelkit as kk
from kernelkit._tracing.traceable import traceable
from kernelkit.ops._calls import Arguments, Operand, forward_only
from kernelkit.ops._gradients import is_traced
from kernelkit.ops._strided import PACK_BYTES, WORDS, Axis, Walk, moves_in_packs, walk

_PROGRAM = kk.program(Path(__file__).with_name("contiguous.metal"))
_TILE_THREADS = 256  # as in contiguous.metal
# By the bytes of a word. An Apple GPU has 32 KiB of threadgroup memory.
_TILES = {1: 128, 2: 64, 4: 64, 8: 32}
_STORE_BYTES = 32  # a sector of L2; two threadgroups that share one are a fifth slower
_NARROWEST_TILE = 16  # below this, most of a tile's threads would idle


class _Plan(NamedTuple):
    result: Operand
    kernel: Any
    scalars: tuple[object, ...]
    geometry: dict[str, int]


def _by_rows(path: Walk, result: Operand) -> _Plan:
    kernel = _PROGRAM["copy_rows"].specialize(Word=WORDS[path.word], RANK=len(path.axes))
    return _Plan(result, kernel, ((path.axes,), path.packs), {"threads": path.threads})


def _by_tiles(path: Walk, source: Operand, result: Operand) -> _Plan | None:
    """For a transposition: the source has its neighbours along another axis than the last."""
    *outer, columns = path.axes
    rows = next((axis for axis in outer if abs(axis[1][0]) == 1), None)
    if rows is None or abs(columns[1][0]) <= 1 or min(rows[0], columns[0]) < _NARROWEST_TILE:
        return None
    outer.remove(rows)
    lanes, tile = PACK_BYTES // path.word, _TILES[path.word]

    def is_ragged(packed: Axis, other: Axis, at: int) -> bool:
        alignment = (source, result)[at].alignment
        return packed[1][at] == 1 and not moves_in_packs(packed, (*outer, other), at, path.word, alignment, lanes)

    above, before = lanes * is_ragged(rows, columns, 0), _STORE_BYTES // path.word * is_ragged(columns, rows, 1)
    kernel = _PROGRAM["copy_tiles"].specialize(
        Word=WORDS[path.word], RANK=len(path.axes), TILE=tile, ABOVE=above, BEFORE=before
    )
    tiles = math.prod(axis[0] for axis in outer) * -(-rows[0] // tile) * -(-(before + columns[0]) // tile)
    if tiles * _TILE_THREADS >= 1 << 32:  # Metal counts threads in 32 bits
        return None
    return _Plan(result, kernel, (((*outer, rows, columns),),), {"grid": tiles, "block": _TILE_THREADS})


@forward_only("contiguous")
def _plan(x: Any, out: Any) -> _Plan | bool:
    """False if there is nothing to copy."""
    arguments = Arguments("contiguous")
    source = arguments.array("x", x, None, None)
    result = arguments.result_like("out", out, source)
    arguments.check_written("out", result, may_be=("x",))
    if 0 in source.shape or (source.in_c_order() if out is None else arguments.overlap("x", "out") == "same"):
        return False
    path = walk(source, result)
    return _by_tiles(path, source, result) or _by_rows(path, result)


@traceable(lambda x: x, keeps_c_order=True)
def contiguous(x: Any, *, out: Any = None) -> Any:
    """The elements of x in C order, bit for bit: x itself if they are so already and there is no `out`."""
    plan = _plan(x, out)
    if isinstance(plan, bool):
        return x if out is None else out
    for name, value in (("x", x), ("out", out)):
        if getattr(value, "requires_grad", False) and is_traced(value):
            raise Arguments("contiguous").error(f"{name} requires a gradient; use .detach() or torch.no_grad()")
    if out is None:
        out = kk.empty(plan.result.shape, plan.result.dtype, like=x)
    plan.kernel(kk.strided(x), kk.strided(out), *plan.scalars, **plan.geometry)
    return out
