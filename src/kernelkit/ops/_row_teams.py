"""Plans the launch of rows.metal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from kernelkit.ops import _sources
from kernelkit.ops._calls import Operand
from kernelkit.ops._strided import PACK_BYTES, Axis, groups_for, power_of_two

_SIMD = 32
_MOST_MEMBERS = 1024
_RESERVED_BYTES = 2048  # of threadgroup memory, for the exchange and the driver
_NARROW_COLUMNS = 1 << 30  # up to this, 32 bits count them, with room to run past the end


class _Tiling(NamedTuple):
    simd_packs: int  # of a thread, up to which a SIMD group takes a row by itself
    packs: int  # of a thread in a larger team


_ON_A_GPU = _Tiling(simd_packs=6, packs=4)


class _Team(NamedTuple):
    lanes: int
    packs: int
    members: int
    block: int


def _team(width: int, lanes: int, itemsize: int, room: int) -> _Team:
    packs = max(width // lanes, 1)
    if packs <= _SIMD * _ON_A_GPU.simd_packs:
        members = min(power_of_two(packs // 2), _SIMD)
        return _Team(lanes, -(-packs // members), members, block=128)
    each = _ON_A_GPU.packs
    # Two teams on a core hide each other's waits, which is worth less than holding the whole row.
    for most, share in ((_MOST_MEMBERS // 2, room // 2), (_MOST_MEMBERS, room)):
        chunks = -(-packs // (each * most))
        members = -(-packs // (chunks * each * _SIMD)) * _SIMD
        if (chunks - 1) * members * each * lanes * itemsize <= share:
            break
    return _Team(lanes, each, members, block=members)


class _Alignment(NamedTuple):
    has_edges: bool
    of_out: bool
    of_parameters: bool


def _alignment(operands: Sequence[Operand], rows: Sequence[Axis], width: int, lanes: int) -> _Alignment:
    """Of x, out, the weight and the bias, with respect to the packs of x."""
    x, out = (each.alignment == PACK_BYTES for each in operands[:2])
    strides = [each for extent, each in rows if extent > 1]
    starts_aligned = x and all(of_x % lanes == 0 for of_x, _ in strides)
    in_phase = x and out and all((of_x - of_out) % lanes == 0 for of_x, of_out in strides)
    of_parameters = all(starts_aligned and each.alignment == PACK_BYTES for each in operands[2:] if each.given)
    return _Alignment(not (starts_aligned and of_parameters) or width % lanes > 0, in_phase, of_parameters)


class Launch(NamedTuple):
    kernel: Any
    scalars: tuple[Any, ...]
    grid: tuple[int, int] | int
    block: int
    shared: int


def planned(limits: Any, operands: Sequence[Operand], rows: Sequence[Axis], count: int, is_adjacent: bool) -> Launch:
    """The operands are x, out, the weight and the bias."""
    width, itemsize, room = operands[0].shape[-1], operands[0].dtype.itemsize, limits.max_shared_bytes - _RESERVED_BYTES
    lanes, packs, members, block = _team(width, PACK_BYTES // itemsize if is_adjacent else 1, itemsize, room)
    alignment = _alignment(operands, rows, width, lanes) if is_adjacent else _Alignment(False, True, True)
    chunks, chunk_bytes = max(-(-(width // lanes) // (members * packs)), 1), members * packs * lanes * itemsize
    stashed = min(chunks - 1, room // chunk_bytes)
    macros = {
        "NARROW": int(itemsize == 2),
        "PACK_LANES": lanes,
        "PACKS": packs,
        "MEMBERS": members if members <= _SIMD else 0,
        "EDGES": int(alignment.has_edges),
        "MARGIN": 0 if alignment.of_parameters else lanes,
        "STASHES": int(stashed > 0),
        "Column": "int" if width <= _NARROW_COLUMNS else "long",
    }
    kernel = _sources.kernel_in("rows.metal", **macros).specialize(OUT_ALIGNED=alignment.of_out)
    groups = -(-count // (block // members))
    layers = -(-groups // groups_for(groups or 1, block))
    grid = -(-groups // (layers or 1)), layers
    return Launch(kernel, (chunks, stashed), grid, block, max(stashed * chunk_bytes, PACK_BYTES))
