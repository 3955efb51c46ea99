"""Tables of Metal expressions, and the values to try them on."""

from __future__ import annotations

import dataclasses

import ml_dtypes
import numpy as np
from elementwise import BFLOAT16, Table, is_real, quietly, random_bits, report

REALS = {"float": np.dtype("f4"), "half": np.dtype("f2"), "bfloat": BFLOAT16}
INTEGER_CODES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
INTEGERS = {name: np.dtype(code) for name, code in (INTEGER_CODES | {"long": "i8", "ulong": "u8"}).items()}
NAMES = {dtype: name for name, dtype in (REALS | INTEGERS).items()}
WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}

SOURCE = """#include <metal_stdlib>
using namespace metal;
{prelude}
kernel void evaluate(device const ulong* inputs, device ulong* outputs, constant int& count,
                     uint position [[thread_position_in_grid]]) {{
    if (position >= uint(count)) return;
    device const ulong* in = inputs + position * {inputs};
    device ulong* out = outputs + position * {outputs};
{body}
}}
"""


class MetalTable(Table):
    """`as_type` refuses a result of the wrong size, so each case checks that too. Any NaN is as good as another."""

    def add(self, expression: str, want, **tolerance) -> None:
        super().add(expression, want, any_nan=True, **tolerance)

    def add_vector(self, expression: str, components, **tolerance) -> None:
        for index, want in enumerate(components):
            self.add(f"({expression})[{index}]", want, **tolerance)

    def add_type(self, expression: str, name: str) -> None:
        self.add(f"is_same_v<remove_cv_t<decltype({expression})>, {name}>", True)

    @property
    def source(self) -> str:
        lines = [
            f"    const auto {name} = as_type<{NAMES[values.dtype]}>({WORDS[values.itemsize]}(in[{row}]));"
            for row, (name, values) in enumerate(self.inputs.items())
        ]
        for row, case in enumerate(self.cases):
            cast = "bool" if case.want.dtype == bool else f"as_type<{WORDS[case.want.itemsize]}>"
            lines.append(f"    out[{row}] = {cast}({case.expression});")
        sizes = {"inputs": len(self.inputs), "outputs": len(self.cases)}
        return SOURCE.format(prelude=self.prelude, body="\n".join(lines), **sizes)

    def check(self, device, **options) -> None:
        cases = self.cases
        if device.kind == "metal":
            usable = ~np.any([may_be_flushed(values) for values in self.inputs.values()], axis=0)
            cases = [dataclasses.replace(c, where=c.where & usable & ~may_be_flushed(c.want)) for c in cases]
        report(self.inputs, cases, self.evaluate(self.inputs, device, **options))


@quietly
def may_be_flushed(values: np.ndarray) -> np.ndarray:
    if not is_real(values.dtype):
        return np.zeros(len(values), bool)
    return (values != 0) & (np.abs(values) < ml_dtypes.finfo(values.dtype).smallest_normal)


@quietly
def edge_values(dtype: np.dtype) -> np.ndarray:
    if not is_real(dtype):
        info = np.iinfo(dtype)
        edges = [0, 1, 2, 3, 7, info.max, info.max - 1, info.max // 2, info.max // 2 + 1, info.min, info.min + 1]
        return np.array(edges + ([-1, -2] if info.min else []), dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, 0.5, 1, 1.5, 2.5, 3, info.eps, info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
    magnitudes = np.array([float(size) for size in sizes]).astype(dtype)
    return np.concatenate([magnitudes, -magnitudes])


@quietly
def operands(dtype: np.dtype, names: str, count: int = 2000) -> dict[str, np.ndarray]:
    """Every combination of edge values, then random bit patterns, then numbers of ordinary size."""
    rng = np.random.default_rng(0)
    grids = np.meshgrid(*[edge_values(dtype)] * len(names))
    columns = {}
    for name, grid in zip(names, grids, strict=True):
        noise = random_bits(rng, dtype, count)
        noise[noise != noise] = 0  # no signalling NaNs
        ordinary = rng.normal(0, 3, count) if is_real(dtype) else rng.integers(0, 70, count)
        columns[name] = np.concatenate([grid.ravel(), noise, ordinary.astype(dtype)])
    return columns


def small_numbers(dtype: np.dtype, names: str) -> dict[str, np.ndarray]:
    """Small enough that sums of a few products are exact in float and half, whether fused or not."""
    rng = np.random.default_rng(0)
    return {name: rng.integers(-3, 4, 200).astype(dtype) for name in names}


@quietly
def rounded(values, dtype: np.dtype) -> np.ndarray:
    """Rounds doubles once. ml_dtypes would round them to float first."""
    values = np.asarray(values, np.float64)
    info = ml_dtypes.finfo(dtype)
    unit = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant)
    return (np.rint(values / unit) * unit).astype(dtype)
