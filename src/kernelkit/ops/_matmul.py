"""ops.matmul: its checks, and the thin products, which are reductions."""

from __future__ import annotations

from typing import Any, NamedTuple

from kernelkit import empty
from kernelkit._tracing.traceable import traceable
from kernelkit.ops import _matmul_copies
from kernelkit.ops._calls import Arguments, dtype_named, forward_only
from kernelkit.ops._product import Product, Run, product_of
from kernelkit.ops._reducing import Input, Job, Reduction
from kernelkit.ops._results import product_shape, promoted
from kernelkit.ops._strided import Axis

_SMALLEST_TILED = 128  # elements of a result's matrix; with fewer, most of a tile would idle


class _Plan(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    run: Run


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
    product = product_of(left, right, result)
    rows, columns = product.a.lines.count, product.b.lines.count
    is_thin = min(rows, columns) == 1 or rows * columns < _SMALLEST_TILED or not product.inner or 0 in shape
    run = _as_reduction(arguments, product) if is_thin else _matmul_copies.planned(arguments, left, right, result)
    return _Plan(shape, result.dtype, run)


@traceable(lambda a, b: (product_shape(a.shape, b.shape), promoted("matmul", a.dtype.name, b.dtype.name)))
def matmul(a: Any, b: Any, *, out: Any = None) -> Any:
    """The matrix product, summed in float32. Leading axes broadcast, and vectors are taken as NumPy takes them."""
    shape, dtype, run = _plan(a, b, out)
    if out is None:
        out = empty(shape, dtype, like=a)
    run(a, b, out)
    return out
