"""Plans the launch of matmul_hopper_odd.cu."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from kernelkit import readonly, strided, tensor_map
from kernelkit.ops import _sources
from kernelkit.ops._matmul_hopper import BARRIER_BYTES, MOST_COORDINATE
from kernelkit.ops._product import SLAB, SLAB_BYTES, Product, Run
from kernelkit.ops._strided import PACK_BYTES

_COLUMNS, _BLOCK, _MOST_PHASES = 128, 384, 8
_BOX_ALONG_INNER, _BOX_ACROSS = (16, 72), (8, 152)  # of b
_STAGING_BYTES = 32 * 2 * (_COLUMNS + 2)
_SCATTERED_STORES = 2048  # take as long as this much of the inner axis


class _Tiling(NamedTuple):
    ROWS: int
    STAGES: int
    CLUSTER: int


# Each with its speed on a large product, as a share of matmul_hopper.cu's.
_TILINGS = {
    _Tiling(256, 4, 2): 0.83,
    _Tiling(192, 4, 2): 0.70,
    _Tiling(128, 5, 2): 0.54,
    _Tiling(128, 5, 1): 0.41,
    _Tiling(64, 6, 1): 0.26,
}


class _Rows(NamedTuple):
    """All matrices of an operand, as they lie in memory."""

    height: int
    width: int
    pitch: int

    @property
    def fewest_phases(self) -> int:
        return _MOST_PHASES // math.gcd(self.pitch, _MOST_PHASES)

    def maps(self, phases: int, box: tuple[int, int], swizzle: int | None) -> _Maps:
        whole, last_phase = self.height // phases, (self.height - 1) % phases
        tall = 1, 1, -(-self.height // phases), last_phase * self.pitch + self.width
        wide = 1, 1, whole, (phases - 1) * self.pitch + self.width
        return _Maps(tall, wide, (0, 0, phases * self.pitch, 1), (1, 1, *box), swizzle, last_phase)


class _Maps(NamedTuple):
    """Those of phases.cuh."""

    tall: tuple[int, ...]
    wide: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int | None
    last_phase: int

    def arguments(self, array: Any) -> tuple[Any, Any, int]:
        tall, wide, strides, box, swizzle, last_phase = self
        source = readonly(array)
        first = second = tensor_map(source, box, swizzle=swizzle, shape=tall, strides=strides)
        if wide != tall:
            second = tensor_map(source, box, swizzle=swizzle, shape=wide, strides=strides)
        return first, second, last_phase


def _rows(product: Product, at: int) -> _Rows | None:
    """None if tensor maps cannot describe them."""
    _, alignment, lines = (product.a, product.b)[at]
    height, width = (lines.count, product.inner) if lines.along_inner else (product.inner, lines.count)
    pitch = lines.step_and_pitch[1]
    batch = [(extent, strides[at]) for extent, strides in product.batch if extent > 1]
    if alignment < PACK_BYTES or pitch < width or any(stride < 0 or stride % pitch for _, stride in batch):
        return None
    height += sum((extent - 1) * stride // pitch for extent, stride in batch)
    is_in_range = height >= _MOST_PHASES and max(height, _MOST_PHASES * pitch) <= MOST_COORDINATE
    return _Rows(height, width, pitch) if is_in_range else None


class _Choice(NamedTuple):
    cost: float
    tiling: _Tiling
    is_swapped: bool
    product: Product
    a: _Rows
    b: _Rows


def _both_rows(product: Product) -> tuple[_Rows, _Rows] | None:
    a, b = _rows(product, 0), _rows(product, 1)
    # Only along the inner axis can a shift be made up for.
    return (a, b) if a and b and (a.fewest_phases == 1 or product.a.lines.along_inner) else None


def takes(product: Product) -> bool:
    return bool(_both_rows(product) or _both_rows(product.transposed()))


def _choices(product: Product, cores: int, is_swapped: bool) -> Iterator[_Choice]:
    if not (rows := _both_rows(product)):
        return
    a, b = rows
    is_scattered = product.column_stride != 1 and a.fewest_phases * product.row_stride != 1
    for tiling, speed in _TILINGS.items():
        cost = product.cost(tiling.ROWS, tiling.CLUSTER * _COLUMNS, speed, cores // tiling.CLUSTER, a.fewest_phases)
        yield _Choice(cost * (1 + is_scattered * _SCATTERED_STORES / product.inner), tiling, is_swapped, product, a, b)


def planned(product: Product, cores: int, cost_to_beat: float) -> Run | None:
    """None if the kernel cannot take the product, or not that quickly."""
    choices = [*_choices(product, cores, False), *_choices(product.transposed(), cores, True)]
    best = min(choices, key=lambda choice: choice.cost, default=None)
    if best is None or best.cost >= cost_to_beat:
        return None
    _, tiling, is_swapped, product, a_rows, b_rows = best
    phases, orders = a_rows.fewest_phases, {name: int(each) for name, each in product.orders().items()}
    kernel = _sources.kernel_in(
        "matmul_hopper_odd.cu", **tiling._asdict(), PHASES=phases, ACROSS=int(product.column_stride == 1), **orders
    ).specialize(T=product.dtype, RANK=len(product.batch))
    box = _BOX_ALONG_INNER if product.b.lines.along_inner else _BOX_ACROSS
    first, second = a_rows.maps(phases, (SLAB, SLAB), 128), b_rows.maps(_MOST_PHASES, box, None)
    stage_bytes = tiling.ROWS // SLAB * SLAB_BYTES + 2 * _MOST_PHASES * math.prod(box)
    shared = tiling.STAGES * stage_bytes + BARRIER_BYTES + _STAGING_BYTES
    tiles = product.tiles(tiling.ROWS, tiling.CLUSTER * _COLUMNS, phases)
    argument, grid = product.argument(tiles), min(tiles, cores // tiling.CLUSTER) * tiling.CLUSTER

    def run(a: Any, b: Any, out: Any) -> None:
        maps = *first.arguments(b if is_swapped else a), *second.arguments(a if is_swapped else b)
        kernel(*maps, strided(out), argument, grid=grid, block=_BLOCK, shared=shared)

    return run
