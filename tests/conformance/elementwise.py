"""Evaluates a table of C++ expressions in one kernel, and reports every one that gives a wrong result."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
import pytest

import kernelkit as kk

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
CPP_TYPES = {
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
}

# Values travel as 64-bit words, so that one kernel serves every type and nothing on the way touches a NaN.
SOURCE = """{prelude}
template <class T> __device__ T from_word(unsigned long long word) {{
    T value;
    memcpy((void*)&value, &word, sizeof value);
    return value;
}}
template <int size, class T> __device__ unsigned long long to_word(T value) {{
    static_assert(sizeof value == size, "the result is not of the expected size");
    unsigned long long word = 0;
    memcpy(&word, &value, size);
    return word;
}}
extern "C" __global__ void evaluate(const unsigned long long* in, unsigned long long* out, int count) {{
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= count) return;
    in += thread * {inputs};
    out += thread * {outputs};
{body}
}}
"""


def bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


def is_real(dtype: np.dtype) -> bool:
    return dtype.kind not in "biu"


def quietly(function):
    """References meet overflows and NaNs on purpose."""
    return np.errstate(all="ignore")(function)


@dataclass
class Case:
    expression: str
    want: np.ndarray
    ulps: float | None = None  # None: bit for bit
    atol: float = 0.0
    any_nan: bool | np.ndarray = False  # where a NaN's sign and payload are open; always so with `ulps`
    where: bool | np.ndarray = True

    @quietly
    def wrong(self, got: np.ndarray) -> np.ndarray:
        right = bits(got) == bits(self.want)
        if is_real(got.dtype):
            got, want = got.astype(np.float64), self.want.astype(np.float64)
            right |= np.isnan(got) & np.isnan(want) & (self.any_nan | (self.ulps is not None))
            if self.ulps is not None:
                info = ml_dtypes.finfo(self.want.dtype)
                binade = np.maximum(np.frexp(want)[1] - 1, info.minexp)
                unit = np.ldexp(1.0, np.where(want == 0, info.minexp, binade) - info.nmant)
                close = np.abs(got - want) <= self.ulps * unit + self.atol
                opposite_zeros = (got == 0) & (want == 0) & (self.atol == 0)
                right |= close & np.isfinite(want) & ~opposite_zeros
        return ~right & self.where


@dataclass
class Table:
    """`inputs` become variables of the same names, which the cases' expressions use."""

    inputs: dict[str, np.ndarray]
    prelude: str = ""
    cases: list[Case] = field(default_factory=list)

    def add(self, expression: str, want, **tolerance) -> None:
        count = len(next(iter(self.inputs.values())))
        self.cases.append(Case(expression, np.broadcast_to(want, count).copy(), **tolerance))

    @property
    def source(self) -> str:
        lines = [
            f"    const auto {name} = from_word<{CPP_TYPES[values.dtype.name]}>(in[{row}]);"
            for row, (name, values) in enumerate(self.inputs.items())
        ]
        lines += [
            f"    out[{row}] = to_word<{case.want.itemsize}>({case.expression});" for row, case in enumerate(self.cases)
        ]
        sizes = {"inputs": len(self.inputs), "outputs": len(self.cases)}
        return SOURCE.format(prelude=self.prelude, body="\n".join(lines), **sizes)

    def evaluate(self, inputs: dict[str, np.ndarray], device, **options) -> list[np.ndarray]:
        words = np.stack([bits(values).astype(np.uint64) for values in inputs.values()], axis=1)
        out = np.zeros((len(words), len(self.cases)), np.uint64)
        kk.kernel(self.source, **options)(words, out, len(words), threads=len(words), device=device)
        return [
            column.astype(f"u{case.want.itemsize}").view(case.want.dtype)
            for case, column in zip(self.cases, out.T, strict=True)
        ]

    def check(self, device, **options) -> None:
        report(self.inputs, self.cases, self.evaluate(self.inputs, device, **options))

    def random_inputs(self, count: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng(1)
        return {name: random_bits(rng, values.dtype, count) for name, values in self.inputs.items()}

    def check_cpu_against_gpu(self) -> None:
        """Compares the exact cases on random bit patterns, for which no reference was computed."""
        inputs = self.random_inputs(1 << 15)
        on_gpu, on_cpu = self.evaluate(inputs, "cuda"), self.evaluate(inputs, "cpu")
        cases = [
            Case(
                case.expression,
                want,
                any_nan=case.any_nan if isinstance(case.any_nan, bool) else several_nans(*inputs.values()),
                where=case.ulps is None and case.where is True,
            )
            for case, want in zip(self.cases, on_gpu, strict=True)
        ]
        report(inputs, cases, on_cpu)


def table(build):
    """Marks a function that builds a Table, which is then built once however many devices there are."""
    return functools.cache(quietly(build))


@quietly
def several_nans(*operands: np.ndarray) -> np.ndarray:
    """Which of two NaNs a double result keeps depends on the order that the compiler gave the operands."""
    return sum(np.isnan(values).astype(int) for values in operands) > 1


def random_bits(rng: np.random.Generator, dtype, count: int) -> np.ndarray:
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype).copy()


def show(values: np.ndarray, index: int) -> str:
    return f"{values[index]} ({int(bits(values)[index]):#x})"


def report(inputs: dict[str, np.ndarray], cases: list[Case], results: list[np.ndarray]) -> None:
    lines = []
    for case, got in zip(cases, results, strict=True):
        wrong = np.flatnonzero(case.wrong(got))
        if len(wrong):
            at = wrong[0]
            given = ", ".join(f"{name} = {show(values, at)}" for name, values in inputs.items())
            lines.append(
                f"{case.expression}: {len(wrong)} wrong; got {show(got, at)}, want {show(case.want, at)} for {given}"
            )
    if lines:
        pytest.fail(f"{len(lines)} of {len(cases)} expressions differ:\n" + "\n".join(lines), pytrace=False)
