"""Chooses among the tiled matmuls, and plans the launch."""

from __future__ import annotations

import logging
from typing import Any, NamedTuple

from kernelkit import CompileError, UnsupportedError, strided
from kernelkit.ops import _matmul_hopper, _matmul_hopper_odd, _sources
from kernelkit.ops._calls import Arguments
from kernelkit.ops._product import SLAB, SLAB_BYTES, Product, Run
from kernelkit.ops._sources import has_tensor_cores
from kernelkit.ops._strided import groups_for

_log = logging.getLogger("kernelkit")
_LEAST_SHARED_BYTES = 32 << 10  # that any GPU has
_CPU_TILE = 144, 192


class _Portable(NamedTuple):
    SIDE: int
    DEPTH: int


class _Mma(NamedTuple):
    SIDE: int
    WARP_ROWS: int
    STAGES: int


# Each with its speed on a large product, as a share of the first one's.
_PORTABLE = {_Portable(128, 16): 1.0, _Portable(128, 8): 0.93, _Portable(64, 16): 0.71}
_MMA = {_Mma(128, 64, 3): 1.0, _Mma(64, 16, 4): 0.62}
_MMA_BESIDE_HOPPER = 0.22  # on rows that are not aligned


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
    tiling = min(fitting, key=lambda each: product.cost(each.SIDE, each.SIDE, _PORTABLE[each], cores))
    is_tidy = all(
        product.row_alignment(at) >= 4 * each.dtype.itemsize for at, each in enumerate((product.a, product.b))
    )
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


def _mma_cost(product: Product, tiling: _Mma, cores: int) -> float:
    return product.cost(tiling.SIDE, tiling.SIDE, _MMA[tiling], cores)


def _with_mma(product: Product, cores: int) -> Run:
    side, warp_rows, stages = tiling = min(_MMA, key=lambda each: _mma_cost(product, each, cores))
    alignments = {"A_ALIGNMENT": product.row_alignment(0), "B_ALIGNMENT": product.row_alignment(1)}
    kernel = _sources.kernel_in("matmul_mma.cu", **tiling._asdict()).specialize(
        T=product.dtype, **product.orders(), **alignments, RANK=len(product.batch)
    )
    tiles, block = product.tiles(side, side), 32 * (side // SLAB) * (side // warp_rows)
    shared = stages * 2 * (side // SLAB) * SLAB_BYTES
    return _launching(kernel, product.argument(tiles), groups_for(tiles, block), block, shared)


def _has_wgmma(device: Any) -> bool:
    return bool(device.supports("wgmma"))


def _on_hopper(product: Product, cores: int) -> Run | None:
    if _matmul_hopper.takes(product):
        return _matmul_hopper.planned(product, cores)
    to_beat = min(_mma_cost(product, each, cores) for each in _MMA) / _MMA_BESIDE_HOPPER
    return _matmul_hopper_odd.planned(product, cores, to_beat)


def _on_tensor_cores(device: Any, product: Product) -> Run:
    cores = device.limits.multiprocessors
    fastest = _on_hopper(product, cores) if _has_wgmma(device) else None
    if fastest is None:
        return _with_mma(product, cores)

    def run(a: Any, b: Any, out: Any) -> None:
        try:
            fastest(a, b, out)
        except UnsupportedError:  # the sanitizer has mma.cuh, but not Hopper's own instructions
            _with_mma(product, cores)(a, b, out)

    return run


def _is_for_tensor_cores(device: Any, product: Product) -> bool:
    return not _sources.takes_cpu_forms(device) and product.dtype.itemsize == 2 and has_tensor_cores(device)


def _has_contiguous_axes(product: Product) -> bool:
    return all(each.lines.step_and_pitch[0] == 1 for each in (product.a, product.b))


def is_held_back(device: Any, product: Product) -> bool:
    """Whether the way that its operands lie keeps a product from the device's fastest instructions."""
    if not _is_for_tensor_cores(device, product):
        return False
    is_mapped = not _has_wgmma(device) or _matmul_hopper.takes(product) or _matmul_hopper_odd.takes(product)
    return not (_has_contiguous_axes(product) and is_mapped)


def planned(arguments: Arguments, product: Product) -> Run:
    device = arguments.device
    if _sources.takes_cpu_forms(device):
        return _on_the_cpu(product)
    if _is_for_tensor_cores(device, product):
        if _has_contiguous_axes(product):
            return _on_tensor_cores(device, product)
        _log.info("matmul does without the tensor cores: they need a contiguous axis in each operand")
    return _portably(product, device.limits.multiprocessors, device.limits.max_shared_bytes)
