"""convert."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import kernelkit as kk
from kernelkit.atomistic._sources import REALS, kernel_for
from kernelkit.atomistic._units import conversion_factor
from kernelkit.ops._calls import Arguments, Operand, forward_only
from kernelkit.ops._gradients import is_mlx_array, is_traced
from kernelkit.ops._strided import walk

_FLOAT32_EXPONENT = 126


class _Plan(NamedTuple):
    result: Operand
    kernel: Any
    scalars: tuple[object, ...]
    threads: int


def _split(factor: float, dtype: str) -> tuple[float, float]:
    """A power of two and the rest, both in the dtype's range: from kg*m^2 to u*A^2 is 6e46."""
    exponent = math.floor(math.log2(factor))
    if dtype == "float64" or abs(exponent) <= _FLOAT32_EXPONENT:
        return 1.0, factor
    if abs(exponent) > 2 * _FLOAT32_EXPONENT:
        raise kk.ArgumentError(f"convert: a factor of {factor:g} is out of the range of float32; use float64")
    half = exponent // 2
    return math.ldexp(1, half), math.ldexp(factor, -half)


@forward_only("convert with out=")
def _plan(x: Any, out: Any, factor: float) -> _Plan:
    arguments = Arguments("convert")
    source = arguments.array("x", x, None, REALS)
    result = arguments.result_like("out", out, source)
    arguments.check_written("out", result, may_be=("x",))
    path = walk(source, result)
    kernel = kernel_for("scale", source.dtype, arguments).specialize(RANK=len(path.axes))
    return _Plan(result, kernel, ((path.axes,), path.packs, *_split(factor, source.dtype.name)), path.threads)


def _multiplied_by_its_library(x: Any, factor: float) -> Any:
    """Rounds as the kernel does, and is something that the library can differentiate, batch and compile."""
    dtype = str(x.dtype).rpartition(".")[2]
    if dtype not in REALS:
        raise kk.ArgumentError(f"convert: x must be float32 or float64, not {dtype}")
    power_of_two, rest = _split(factor, dtype)
    return x * rest if power_of_two == 1 else x * power_of_two * rest


def convert(x: Any, from_unit: str, to_unit: str, *, out: Any = None) -> Any:
    """x in another unit, as a new array or in `out`, which may be x. Without `out`, the gradient is kept."""
    factor = conversion_factor(from_unit, to_unit)
    if out is None and (is_traced(x) or is_mlx_array(x)):  # MLX does not tell whether it is tracing
        return _multiplied_by_its_library(x, factor)
    if out is not None and (is_traced(x) or is_traced(out)):
        raise kk.ArgumentError("convert: out= would lose the gradient of a traced array; leave it out, or detach")
    plan = _plan(x, out, factor)
    if out is None:
        out = kk.empty(plan.result.shape, plan.result.dtype, like=x)
    plan.kernel(kk.strided(x), kk.strided(out), *plan.scalars, threads=plan.threads)
    return out
