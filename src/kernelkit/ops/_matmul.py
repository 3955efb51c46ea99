"""ops.matmul: its checks, and the thin products, which are reductions."""

from __future__ import annotations

from typing import Any, NamedTuple

from kernelkit import empty
from kernelkit._tracing.traceable import traceable
from kernelkit.ops import _matmul_tiles
from kernelkit.ops._calls import Arguments, Operand, dtype_named, forward_only
from kernelkit.ops._product import Factor, Lines, Product, Run
from kernelkit.ops._reducing import Input, Job, Reduction
from kernelkit.ops._results import product_shape, promoted
from kernelkit.ops._strided import Axis, axes_of, broadcast_strides, merged

_SMALLEST_TILED = 128  # elements of a result's matrix; with fewer, most of a tile would idle


class _Plan(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    run: Run


def _product(a: Operand, b: Operand, result: Operand) -> Product:
    rank = max(len(a.shape), len(b.shape), 2) - 2
    has_rows, has_columns = len(a.shape) > 1, len(b.shape) > 1
    rows = Lines(a.shape[-2], *a.strides[-2:]) if has_rows else Lines(1, 0, a.strides[0])
    columns = Lines(b.shape[-1], *b.strides[:-3:-1]) if has_columns else Lines(1, 0, b.strides[0])
    row_stride, column_stride = result.strides[rank] if has_rows else 0, result.strides[-1] if has_columns else 0
    leading = (broadcast_strides(each, rank + 2)[:rank] for each in (a, b))
    batch = merged(axes_of(result.shape[:rank], *leading, result.strides[:rank]), arrays=3, leader=2)
    # Matrices that all meet one b, and follow each other as their rows do, are one taller matrix.
    count, (in_a, in_b, in_out) = batch[-1]
    if (
        count > 1
        and not in_b
        and (rows.count == 1 or (in_a, in_out) == (rows.count * rows.stride, rows.count * row_stride))
    ):
        if rows.count == 1:
            rows, row_stride = rows._replace(stride=in_a), in_out
        rows, batch = rows._replace(count=count * rows.count), merged(batch[:-1], arrays=3, leader=2)
    factors = Factor(a.dtype, a.alignment, rows), Factor(b.dtype, b.alignment, columns)
    return Product(batch, *factors, a.shape[-1], row_stride, column_stride, result.dtype)


def _as_reduction(arguments: Arguments, product: Product) -> Run:
    a, b = product.a.lines, product.b.lines
    swapped = b.count > a.count  # the walk follows its first array, which should be the larger

    def axis(extent: int, in_a: int, in_b: int, in_out: int) -> Axis:
        return extent, (in_b, in_a, in_out) if swapped else (in_a, in_b, in_out)

    kept = [axis(extent, *strides) for extent, strides in product.batch]
    kept += [axis(a.count, a.stride, 0, product.row_stride), axis(b.count, 0, b.stride, product.column_stride)]
    reduced = [axis(product.inner, a.inner_stride, b.inner_stride, 0)]
    inputs = [Input(each.dtype, each.alignment) for each in (product.a, product.b)[:: -1 if swapped else 1]]
    reduction = Reduction(arguments, Job("Sum", inputs, kept, reduced, dtype_named("float32"), product.dtype, 0))
    return (lambda a, b, out: reduction.run(b, a, out)) if swapped else reduction.run


@forward_only("matmul")
def _plan(a: Any, b: Any, out: Any) -> _Plan:
    arguments = Arguments("matmul")
    left, right = arguments.array("a", a, None), arguments.array("b", b, None)
    shape, dtype = product_shape(left.shape, right.shape), promoted("matmul", left.dtype.name, right.dtype.name)
    result = arguments.out(out, shape, dtype)
    product = _product(left, right, result)
    rows, columns = product.a.lines.count, product.b.lines.count
    is_thin = min(rows, columns) == 1 or rows * columns < _SMALLEST_TILED or not product.inner or 0 in shape
    return _Plan(shape, result.dtype, (_as_reduction if is_thin else _matmul_tiles.planned)(arguments, product))


@traceable(lambda a, b: (product_shape(a.shape, b.shape), promoted("matmul", a.dtype.name, b.dtype.name)))
def matmul(a: Any, b: Any, *, out: Any = None) -> Any:
    """The matrix product, summed in float32. Leading axes broadcast, and vectors are taken as NumPy takes them."""
    shape, dtype, run = _plan(a, b, out)
    if out is None:
        out = empty(shape, dtype, like=a)
    run(a, b, out)
    return out
