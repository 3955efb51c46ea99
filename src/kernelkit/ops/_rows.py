"""softmax, rms_norm and layer_norm. rows.metal is the kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kernelkit import empty, strided
from kernelkit.ops import _sources
from kernelkit.ops._calls import Arguments, forward_only
from kernelkit.ops._dense_calls import alignment_of, result_of
from kernelkit.ops._strided import PACK_BYTES, Axis, axes_of, count_packs, groups_for, merged

_SIMD = 32
_MOST_MEMBERS = 1024
_RESERVED_BYTES = 2048  # of threadgroup memory, for the exchange and the driver
_MOST_PACKS = 8  # that a thread's registers hold
_NARROW_COLUMNS = 1 << 30  # up to this, 32 bits count them, with room to run past the end
_OPS = {"softmax": "Softmax", "rms_norm": "Norm<false>", "layer_norm": "Norm<true>"}


class _Tiling(NamedTuple):
    simd_packs: int  # of a thread, up to which a SIMD group takes a row by itself
    packs: int  # of a thread in a larger team, until that would have more than
    members: int  # these


_ON_A_GPU = _Tiling(simd_packs=6, packs=4, members=256)


class _Team(NamedTuple):
    lanes: int
    packs: int
    members: int
    block: int


class _Plan(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    kernel: Any
    layout: tuple[Any, ...]
    grid: tuple[int, int]
    block: int
    shared: int


def _team_on_a_gpu(width: int, lanes: int, itemsize: int, room: int) -> _Team:
    packs = max(width // lanes, 1)
    if packs <= _SIMD * _ON_A_GPU.simd_packs:
        members = min(1 << max(packs // 2 - 1, 0).bit_length(), _SIMD)
        return _Team(lanes, -(-packs // members), members, block=128)
    each = _ON_A_GPU.packs if packs <= _ON_A_GPU.packs * _ON_A_GPU.members else _MOST_PACKS
    # Two teams on a core hide each other's waits, which is worth less than holding the whole row.
    for most, share in ((_MOST_MEMBERS // 2, room // 2), (_MOST_MEMBERS, room)):
        chunks = -(-packs // (each * most))
        members = -(-packs // (chunks * each * _SIMD)) * _SIMD
        if (chunks - 1) * members * each * lanes * itemsize <= share:
            break
    return _Team(lanes, each, members, block=members)


def _team_on_the_cpu(width: int, is_adjacent: bool) -> _Team:
    # The edge is not vectorised.
    lanes = next((each for each in (128, 32) if 16 * (width % each) < width), 8) if is_adjacent else 1
    return _Team(lanes, 1, members=1, block=min(max((1 << 14) // max(width, 1), 1), 256))


class _Alignment(NamedTuple):
    has_edges: bool
    of_out: bool
    of_parameters: bool


def _alignment(arrays: Sequence[Any], rows: Sequence[Axis], width: int, lanes: int) -> _Alignment:
    """Of x, out, the weight and the bias, with respect to the packs of x."""
    x, out, *parameters = (alignment_of(each) == PACK_BYTES for each in arrays)
    strides = [each for extent, each in rows if extent > 1]
    starts_aligned = x and all(of_x % lanes == 0 for of_x, _ in strides)
    in_phase = x and out and all((of_x - of_out) % lanes == 0 for of_x, of_out in strides)
    return _Alignment(not starts_aligned or width % lanes > 0, in_phase, starts_aligned and all(parameters))


def _planned(op: str, x: Any, weight: Any, bias: Any, eps: Any, out: Any) -> _Plan:
    arguments = Arguments(op)
    source = arguments.array("x", x, None)
    if not source.shape:
        raise arguments.error("x must have an axis, but its shape is []")
    width = arguments.sizes["N"] = source.shape[-1]
    weights, biases = arguments.optional("weight", weight, "N"), arguments.optional("bias", bias, "N")
    eps = arguments.epsilon("eps", eps)
    result = result_of(arguments, out, source.shape, source.dtype.name)

    rows = merged(axes_of(source.shape[:-1], source.strides[:-1], result.strides[:-1]), arrays=2, leader=0)
    steps = tuple(each.strides[-1] if each.given else 1 for each in (source, result, weights, biases))
    is_adjacent, itemsize = set(steps) == {1}, source.dtype.itemsize
    if on_cpu := _sources.takes_cpu_forms(arguments.device):
        room, team = 0, _team_on_the_cpu(width, is_adjacent)
    else:
        room = arguments.device.limits.max_shared_bytes - _RESERVED_BYTES
        team = _team_on_a_gpu(width, PACK_BYTES // itemsize if is_adjacent else 1, itemsize, room)
    alignment = _Alignment(width % team.lanes > 0, True, True)
    if not on_cpu and is_adjacent:
        alignment = _alignment((x, out, weight, bias), rows, width, team.lanes)
    chunks = max(-(-(width // team.lanes) // (team.members * team.packs)), 1)
    chunk_bytes = team.members * team.packs * team.lanes * itemsize
    stashed = min(chunks - 1, room // chunk_bytes)

    macros = {
        "ON_CPU": int(on_cpu),
        "NARROW": int(itemsize == 2 and not on_cpu),
        "PACK_LANES": team.lanes,
        "PACKS": team.packs,
        "MEMBERS": team.members if team.members <= _SIMD else 0,
        "EDGES": int(alignment.has_edges),
        "STASHES": int(stashed > 0),
        "Column": "int" if width <= _NARROW_COLUMNS else "long",
    }
    kernel = _sources.kernel_in("rows.metal", **macros).specialize(
        Op=_OPS[op], T=source.dtype, Weight=weights.dtype, Bias=biases.dtype, HAS_WEIGHT=weights.given,
        HAS_BIAS=biases.given, OUT_ALIGNED=alignment.of_out, ALIGNED=alignment.of_parameters, RANK=len(rows),
    )  # fmt: skip
    count = count_packs(rows, 1) if width else 0
    groups = -(-count // (team.block // team.members))
    layers = -(-groups // groups_for(groups or 1, team.block))
    layout, grid = ((rows,), count, width, chunks, stashed, steps, eps), (-(-groups // (layers or 1)), layers)
    return _Plan(result.shape, result.dtype, kernel, layout, grid, team.block, max(stashed * chunk_bytes, PACK_BYTES))


def _row_op(op: str) -> Callable[[Any, Any, Any, Any, Any], Any]:
    plan_for = forward_only(op)(lambda *values: _planned(op, *values))

    def call(x: Any, weight: Any, bias: Any, eps: Any, out: Any) -> Any:
        shape, dtype, kernel, layout, grid, block, shared = plan_for(x, weight, bias, eps, out)
        if out is None:
            out = empty(shape, dtype, like=x)
        weight, bias = None if weight is None else strided(weight), None if bias is None else strided(bias)
        kernel(strided(x), weight, bias, strided(out), layout, grid=grid, block=block, shared=shared)
        return out

    return call


_softmax, _rms_norm, _layer_norm = map(_row_op, ("softmax", "rms_norm", "layer_norm"))


def softmax(x: Any, *, out: Any = None) -> Any:
    """exp(x) / sum(exp(x)) along the last axis. A row that is all minus infinity gives NaN."""
    return _softmax(x, None, None, 0, out)


def rms_norm(x: Any, weight: Any = None, eps: float = 1e-6, *, out: Any = None) -> Any:
    """x / sqrt(mean(x * x) + eps) * weight along the last axis."""
    return _rms_norm(x, weight, None, eps, out)


def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *, out: Any = None) -> Any:
    """(x - mean(x)) / sqrt(var(x) + eps) * weight + bias along the last axis."""
    return _layer_norm(x, weight, bias, eps, out)
