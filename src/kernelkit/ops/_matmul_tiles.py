"""Chooses among the tiled matmuls, and plans the launch."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kernelkit import CompileError, UnsupportedError, readonly, strided, tensor_map
from kernelkit.ops import _sources
from kernelkit.ops._calls import Arguments
from kernelkit.ops._sources import has_tensor_cores
from kernelkit.ops._strided import PACK_BYTES, Axis, count_packs, groups_for

Run = Callable[[Any, Any, Any], None]

_log = logging.getLogger("kernelkit")
_SLAB, _SLAB_BYTES, _STAGING_BYTES = 64, 8192, 2048
_LEAST_SHARED_BYTES = 32 << 10  # that any GPU has
_CPU_TILE = 144, 192
_MOST_COORDINATE = (1 << 31) - 1024


class _Portable(NamedTuple):
    SIDE: int
    DEPTH: int


class _Mma(NamedTuple):
    SIDE: int
    WARP_ROWS: int
    STAGES: int


class _Hopper(NamedTuple):
    ROWS: int
    COLUMNS: int
    STAGES: int
    CLUSTER: int

    @property
    def shared_bytes(self) -> int:
        return self.STAGES * ((self.ROWS + self.COLUMNS) // _SLAB * _SLAB_BYTES + 16) + self.ROWS // 16 * _STAGING_BYTES


# Each with its speed on a large product, as a share of the first one's.
_PORTABLE = {_Portable(128, 16): 1.0, _Portable(128, 8): 0.93, _Portable(64, 16): 0.71}
_MMA = {_Mma(128, 64, 3): 1.0, _Mma(64, 16, 4): 0.62}
_HOPPER = {
    _Hopper(128, 256, 4, 2): 1.0,
    _Hopper(128, 256, 4, 1): 0.97,
    _Hopper(128, 128, 6, 2): 0.87,
    _Hopper(64, 64, 8, 1): 0.38,
}
_HOPPER_ODD = _Hopper(128, 256, 4, 1)


class Lines(NamedTuple):
    """The rows of a, or the columns of b."""

    count: int  # type: ignore[assignment]
    stride: int
    inner_stride: int

    @property
    def along_inner(self) -> bool:
        return self.stride != 1 and (self.inner_stride == 1 or abs(self.inner_stride) < abs(self.stride))

    @property
    def step_and_pitch(self) -> tuple[int, int]:
        """Along the axis that is closer in memory, and along the other."""
        return (self.inner_stride, self.stride) if self.along_inner else (self.stride, self.inner_stride)


class Factor(NamedTuple):
    dtype: Any
    alignment: int
    lines: Lines


class Product(NamedTuple):
    batch: Sequence[Axis]
    a: Factor
    b: Factor
    inner: int
    row_stride: int
    column_stride: int
    dtype: Any

    def tiles(self, rows: int, columns: int) -> int:
        return count_packs(self.batch, 1) * -(-self.a.lines.count // rows) * -(-self.b.lines.count // columns)

    def argument(self, tiles: int) -> tuple[Any, ...]:
        lines = tuple(self.a.lines), tuple(self.b.lines)
        return (tuple(self.batch),), *lines, self.inner, self.row_stride, self.column_stride, tiles

    def is_aligned(self, at: int, size: int) -> bool:
        """Whether operand 0 or 1 has contiguous rows that start at multiples of `size` bytes."""
        dtype, alignment, lines = (self.a, self.b)[at]
        step, pitch = lines.step_and_pitch
        strides = [pitch, *(strides[at] for extent, strides in self.batch if extent > 1)]
        return step == 1 and math.gcd(alignment, *(stride * dtype.itemsize for stride in strides)) % size == 0

    def alignments(self) -> dict[str, bool]:
        return {"A_ALIGNED": self.is_aligned(0, PACK_BYTES), "B_ALIGNED": self.is_aligned(1, PACK_BYTES)}

    def orders(self) -> dict[str, bool]:
        return {"A_ALONG_INNER": self.a.lines.along_inner, "B_ALONG_INNER": self.b.lines.along_inner}


def _cost(product: Product, rows: int, columns: int, speed: float, at_once: int) -> float:
    """Tiles run in waves, and the last costs as much as a full one."""
    return -(-product.tiles(rows, columns) // at_once) * at_once * rows * columns / speed


def _launching(kernel: Any, argument: tuple[Any, ...], grid: int, block: int, shared: int = 0) -> Run:
    def run(a: Any, b: Any, out: Any) -> None:
        kernel(strided(a), strided(b), strided(out), argument, grid=grid, block=block, shared=shared)

    return run


def _on_the_cpu(product: Product) -> Run:
    kernel = _sources.kernel_in("matmul_cpu.cu", ON_CPU=1).specialize(
        A=product.a.dtype, B=product.b.dtype, Out=product.dtype, RANK=len(product.batch)
    )
    tiles = product.tiles(*_CPU_TILE)
    fastest = _launching(kernel, product.argument(tiles), groups_for(tiles, 1), 1)

    def run(a: Any, b: Any, out: Any) -> None:
        try:
            fastest(a, b, out)
        except (CompileError, UnsupportedError):  # a GPU's stream is current, and borrows the arrays
            _portably(product, 1, _LEAST_SHARED_BYTES)(a, b, out)

    return run


def _portably(product: Product, cores: int, shared_bytes: int) -> Run:
    fitting = [each for each in _PORTABLE if shared_bytes >= 16 * each.DEPTH * (each.SIDE + 4)]
    tiling = min(fitting, key=lambda each: _cost(product, each.SIDE, each.SIDE, _PORTABLE[each], cores))
    is_tidy = all(product.is_aligned(at, 4 * each.dtype.itemsize) for at, each in enumerate((product.a, product.b)))
    kernel = _sources.kernel_in("matmul.metal", **tiling._asdict()).specialize(
        A=product.a.dtype,
        B=product.b.dtype,
        Out=product.dtype,
        **product.orders(),
        TIDY=is_tidy,
        RANK=len(product.batch),
    )
    tiles = product.tiles(tiling.SIDE, tiling.SIDE)
    return _launching(kernel, product.argument(tiles), groups_for(tiles, 256), 256)


def _with_mma(product: Product, cores: int) -> Run:
    side, warp_rows, stages = tiling = min(
        _MMA, key=lambda each: _cost(product, each.SIDE, each.SIDE, _MMA[each], cores)
    )
    kernel = _sources.kernel_in("matmul_mma.cu", **tiling._asdict()).specialize(
        T=product.dtype, **product.orders(), **product.alignments(), RANK=len(product.batch)
    )
    tiles, block = product.tiles(side, side), 32 * (side // _SLAB) * (side // warp_rows)
    shared = stages * 2 * (side // _SLAB) * _SLAB_BYTES
    return _launching(kernel, product.argument(tiles), groups_for(tiles, block), block, shared)


def _mapped(product: Product, at: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape and strides of an operand's tensor map."""
    lines = (product.a, product.b)[at].lines
    matrix = (lines.count, product.inner) if lines.along_inner else (product.inner, lines.count)
    shape = (*(extent if strides[at] else 1 for extent, strides in product.batch), *matrix)
    return shape, (*(strides[at] for _, strides in product.batch), lines.step_and_pitch[1], 1)


def _has_maps(product: Product) -> bool:
    if len(product.batch) > 2:
        return False
    maps = [_mapped(product, at) for at in range(2)]
    in_range = all(max(shape) <= _MOST_COORDINATE and min(strides) >= 0 for shape, strides in maps)
    return in_range and all(product.alignments().values())


def _on_hopper(product: Product, cores: int) -> Run:
    def cost(each: _Hopper) -> float:
        return _cost(product, each.ROWS * each.CLUSTER, each.COLUMNS, _HOPPER[each], cores // each.CLUSTER)

    rows, columns, _, cluster = tiling = min(_HOPPER, key=cost)
    product = product._replace(batch=((1, (0, 0, 0)), *product.batch)[-2:])
    kernel = _sources.kernel_in("matmul_hopper.cu", **tiling._asdict()).specialize(T=product.dtype, **product.orders())
    tiles, warps = product.tiles(rows * cluster, columns), rows // 16
    argument, grid, block = product.argument(tiles), min(tiles, cores // cluster) * cluster, 32 * warps + 32
    shared = tiling.shared_bytes
    box, (a_shape, a_strides), (b_shape, b_strides) = (1, 1, _SLAB, _SLAB), _mapped(product, 0), _mapped(product, 1)

    def run(a: Any, b: Any, out: Any) -> None:
        left = tensor_map(readonly(a), box, swizzle=128, shape=a_shape, strides=a_strides)
        right = tensor_map(readonly(b), box, swizzle=128, shape=b_shape, strides=b_strides)
        kernel(left, right, strided(out), argument, grid=grid, block=block, shared=shared)

    return run


def _on_hopper_without_maps(product: Product, cores: int) -> Run:
    # Its last tile starts wherever that makes it whole.
    aligned = {
        name: is_aligned and (each.lines.along_inner or each.lines.count % 8 == 0)
        for (name, is_aligned), each in zip(product.alignments().items(), (product.a, product.b), strict=True)
    }
    kernel = _sources.kernel_in("matmul_hopper_odd.cu").specialize(
        T=product.dtype, **product.orders(), **aligned, RANK=len(product.batch)
    )
    tiles = product.tiles(*_HOPPER_ODD[:2])
    return _launching(kernel, product.argument(tiles), min(tiles, cores), 512, _HOPPER_ODD.shared_bytes)


def _has_wgmma(device: Any) -> bool:
    return bool(device.supports("wgmma"))


def _on_tensor_cores(device: Any, product: Product) -> Run:
    cores, has_maps = device.limits.multiprocessors, _has_maps(product)
    rows, columns = _HOPPER_ODD[:2]
    is_large = (
        product.a.lines.count >= rows and product.b.lines.count >= columns and 3 * product.tiles(rows, columns) >= cores
    )
    if not _has_wgmma(device) or not (has_maps or is_large):
        return _with_mma(product, cores)
    fastest = (_on_hopper if has_maps else _on_hopper_without_maps)(product, cores)

    def run(a: Any, b: Any, out: Any) -> None:
        try:
            fastest(a, b, out)
        except UnsupportedError:  # the sanitizer has mma.cuh, but not Hopper's own instructions
            _with_mma(product, cores)(a, b, out)

    return run


def planned(arguments: Arguments, product: Product) -> Run:
    device = arguments.device
    if _sources.takes_cpu_forms(device):
        return _on_the_cpu(product)
    if product.dtype.itemsize == 2 and has_tensor_cores(device):
        if all(each.lines.step_and_pitch[0] == 1 for each in (product.a, product.b)):
            return _on_tensor_cores(device, product)
        _log.info("matmul does without the tensor cores: they need a contiguous axis in each operand")
    return _portably(product, device.limits.multiprocessors, device.limits.max_shared_bytes)
