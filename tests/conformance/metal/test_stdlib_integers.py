"""Metal's integer functions, and those that pack vectors into integers."""

import numpy as np
import pytest
from elementwise import quietly
from stdlib_table import INTEGERS, REALS, MetalTable, operands, rounded


def references(dtype):
    """Functions of Python's integers, whose results are then wrapped to the type."""
    width, info = 8 * dtype.itemsize, np.iinfo(dtype)

    def digits(a):
        return format(a % 2**width, f"0{width}b")

    def saturated(value):
        return min(max(value, info.min), info.max)

    def field(a):
        return (a >> 2 & 31) - (32 if info.min and a & 64 else 0)

    return {
        "abs(a)": lambda a, b, c: abs(a),
        "absdiff(a, b)": lambda a, b, c: abs(a - b),
        "addsat(a, b)": lambda a, b, c: saturated(a + b),
        "subsat(a, b)": lambda a, b, c: saturated(a - b),
        "madsat(a, b, c)": lambda a, b, c: saturated(a * b + c),
        "hadd(a, b)": lambda a, b, c: (a + b) >> 1,
        "rhadd(a, b)": lambda a, b, c: (a + b + 1) >> 1,
        "mulhi(a, b)": lambda a, b, c: a * b >> width,
        "madhi(a, b, c)": lambda a, b, c: (a * b >> width) + c,
        "min(a, b)": lambda a, b, c: min(a, b),
        "max3(a, b, c)": max,
        "median3(a, b, c)": lambda a, b, c: sorted([a, b, c])[1],
        "clamp(a, min(b, c), max(b, c))": lambda a, b, c: sorted([a, b, c])[1],
        "clz(a)": lambda a, b, c: width - len(digits(a).lstrip("0")),
        "ctz(a)": lambda a, b, c: width - len(digits(a).rstrip("0")),
        "popcount(a)": lambda a, b, c: digits(a).count("1"),
        "reverse_bits(a)": lambda a, b, c: int(digits(a)[::-1], 2),
        "rotate(a, b)": lambda a, b, c: int(digits(a)[b % width :] + digits(a)[: b % width], 2),
        "extract_bits(a, 2, 5)": lambda a, b, c: field(a),
        "extract_bits(a, 3, 0)": lambda a, b, c: 0,
        f"extract_bits(a, 0, {width})": lambda a, b, c: a,
        "insert_bits(a, b, 2, 5)": lambda a, b, c: a & ~124 | b << 2 & 124,
        f"insert_bits(a, b, 0, {width})": lambda a, b, c: b,
    }


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_functions(device, name):
    dtype = INTEGERS[name]
    inputs = operands(dtype, "abc", 500)
    triples = list(zip(*(values.tolist() for values in inputs.values()), strict=True))
    cases = MetalTable(inputs, f"using T = {name}; using V = {name}2;")
    for expression, reference in references(dtype).items():
        want = np.array([reference(*triple) % 2**64 for triple in triples], np.uint64).astype(dtype)
        cases.add(expression, want)
        on_vectors = expression.replace("(a", "(V(a)").replace(" b", " V(b)").replace("(b", "(V(b)")
        cases.add(on_vectors.replace(" c", " V(c)") + ".y", want)
    if dtype.itemsize == 4:
        a, b, c = inputs.values()
        cases.add("mul24(a >> 8, b >> 8)", (a >> 8) * (b >> 8))
        cases.add("mad24(a >> 8, b >> 8, c)", (a >> 8) * (b >> 8) + c)
    cases.check(device)


FORMATS = {
    "unorm4x8": [8, 8, 8, 8],
    "snorm4x8": [8, 8, 8, 8],
    "unorm2x16": [16, 16],
    "snorm2x16": [16, 16],
    "unorm10a2": [10, 10, 10, 2],
    "unorm565": [5, 6, 5],
}


@pytest.mark.parametrize("name", ["float", "half"])
@quietly
def test_packing(device, name):
    dtype = REALS[name]
    rng = np.random.default_rng(0)
    values = rng.normal(0, 0.7, (4, 1000)).astype(dtype)
    values[:, :5] = [np.nan, np.inf, -1, 0.5, 1]
    word = rng.integers(0, 2**32, 1000, dtype=np.uint32)
    word[:3] = [0x80808080, 0x80008000, 0xFFFFFFFF]
    cases = MetalTable(dict(zip("abcd", values, strict=True)) | {"word": word})
    for form, widths in FORMATS.items():
        signed, offset, packed, unpacked = form[0] == "s", 0, 0, []
        for component, width in zip(values, widths, strict=False):
            scale = 2 ** (width - signed) - 1
            clamped = np.clip(np.nan_to_num(component.astype(np.float32)), -signed, 1)
            packed |= np.rint(clamped * scale).astype(np.int64) % 2**width << offset
            field = (word >> offset).astype(np.int64) % 2**width
            unpacked.append(np.maximum(np.where(field > scale, field - 2**width, field) / scale, -1))
            offset += width
        vector = f"{name}{len(widths)}({', '.join('abcd'[: len(widths)])})"
        cases.add(f"pack_{name}_to_{form}({vector})", packed.astype(f"u{offset // 8}"))
        cases.add_vector(f"unpack_{form}_to_{name}(word)", rounded(unpacked, dtype), ulps=1)
    gamma = word.view(np.uint8).reshape(-1, 4).T / 255
    linear = np.where(gamma <= 0.04045, gamma / 12.92, ((gamma + 0.055) / 1.055) ** 2.4)
    want = rounded([*linear[:3], gamma[3]], dtype)
    cases.add_vector(f"unpack_unorm4x8_srgb_to_{name}(word)", want, ulps=16 if name == "float" else 1)
    cases.add(f"pack_{name}_to_srgb_unorm4x8(unpack_unorm4x8_srgb_to_{name}(word))", word)
    cases.check(device)
