"""Plans the launch of matmul_hopper.cu."""

from __future__ import annotations

from typing import Any, NamedTuple

from kernelkit import readonly, strided, tensor_map
from kernelkit.ops import _sources
from kernelkit.ops._product import SLAB, SLAB_BYTES, Product, Run
from kernelkit.ops._strided import PACK_BYTES

MOST_COORDINATE = (1 << 31) - 4096
BARRIER_BYTES = 128
_STAGING_BYTES = 2048  # for each warp


class _Tiling(NamedTuple):
    ROWS: int
    COLUMNS: int
    STAGES: int
    CLUSTER: int


# Each with its speed on a large product, as a share of the first one's.
_TILINGS = {
    _Tiling(128, 256, 4, 2): 1.0,
    _Tiling(128, 256, 4, 1): 0.97,
    _Tiling(128, 128, 6, 2): 0.87,
    _Tiling(64, 64, 8, 1): 0.38,
}


def _mapped(product: Product, at: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape and strides of an operand's tensor map."""
    lines = (product.a, product.b)[at].lines
    matrix = (lines.count, product.inner) if lines.along_inner else (product.inner, lines.count)
    shape = (*(extent if strides[at] else 1 for extent, strides in product.batch), *matrix)
    return shape, (*(strides[at] for _, strides in product.batch), lines.step_and_pitch[1], 1)


def takes(product: Product) -> bool:
    if len(product.batch) > 2:
        return False
    maps = [_mapped(product, at) for at in range(2)]
    in_range = all(max(shape) <= MOST_COORDINATE and min(strides) >= 0 for shape, strides in maps)
    return in_range and product.row_alignment(0) == product.row_alignment(1) == PACK_BYTES


def planned(product: Product, cores: int) -> Run:
    def cost(each: _Tiling) -> float:
        return product.cost(each.ROWS * each.CLUSTER, each.COLUMNS, _TILINGS[each], cores // each.CLUSTER)

    rows, columns, stages, cluster = tiling = min(_TILINGS, key=cost)
    product = product._replace(batch=((1, (0, 0, 0)), *product.batch)[-2:])
    kernel = _sources.kernel_in("matmul_hopper.cu", **tiling._asdict()).specialize(T=product.dtype, **product.orders())
    tiles, warps = product.tiles(rows * cluster, columns), rows // 16
    argument, grid, block = product.argument(tiles), min(tiles, cores // cluster) * cluster, 32 * warps + 32
    shared = stages * (rows + columns) // SLAB * SLAB_BYTES + BARRIER_BYTES + warps * _STAGING_BYTES
    box, (a_shape, a_strides), (b_shape, b_strides) = (1, 1, SLAB, SLAB), _mapped(product, 0), _mapped(product, 1)

    def run(a: Any, b: Any, out: Any) -> None:
        left = tensor_map(readonly(a), box, swizzle=128, shape=a_shape, strides=a_strides)
        right = tensor_map(readonly(b), box, swizzle=128, shape=b_shape, strides=b_strides)
        kernel(left, right, strided(out), argument, grid=grid, block=block, shared=shared)

    return run
