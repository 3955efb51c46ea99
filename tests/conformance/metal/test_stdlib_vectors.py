"""Metal's vectors, packed vectors, matrices and arrays."""

import operator

import numpy as np
import pytest
from elementwise import quietly
from stdlib_table import INTEGERS, REALS, SOURCE, MetalTable, operands, small_numbers

import kernelkit as kk

FLOAT = REALS["float"]


def test_layouts(device):
    cases = MetalTable({"unused": np.zeros(1, np.int32)})
    for name, dtype in (REALS | INTEGERS | {"bool": np.dtype(bool)}).items():
        for count, room in ((2, 2), (3, 4), (4, 4)):
            size = dtype.itemsize
            cases.add(f"sizeof({name}{count}) == {room * size} && alignof({name}{count}) == {room * size}", True)
            packed = f"packed_{name}{count}"
            if name != "bool":
                cases.add(f"sizeof({packed}) == {count * size} && alignof({packed}) == {size}", True)
    for name, (size, alignment) in {"float3x3": (48, 16), "half2x3": (16, 8), "array<half3, 3>": (24, 8)}.items():
        cases.add(f"sizeof({name}) == {size} && alignof({name}) == {alignment}", True)
    cases.check(device)


CONSTRUCTORS = """
constant half4 listed = half4(1.0h, 2, 3, 4.5f);
constant float4 joined = float4(float2(1, 2), 3, 4) * 2;
constant half2 ones = as_type<half2>(0x3c003c00u);
constant packed_float3 corners[2] = {{1, 2, 3}, packed_float3(4)};
float4 assigned(float a) { float4 v = 1; v = 0; v += a; return v; }
float4 fewer(float a, float b) { float4 v = {a, b}; return v; }
int4 through_volatile(int4 v) { volatile int4 kept = v; kept += 1; kept.y = 0; int4 copy = kept; return copy; }
"""


def test_constructors_and_conversions(device):
    rng = np.random.default_rng(0)
    a, b, c, d = rng.normal(0, 40, (4, 100)).astype(np.float32)
    zero = np.float32(0)
    cases = MetalTable({"a": a, "b": b, "c": c, "d": d}, CONSTRUCTORS)
    for expression, components in {
        "float4(a)": [a, a, a, a],
        "float3{}": [zero] * 3,
        "float4{a, b, c, d}": [a, b, c, d],
        "float4(float2(a, b), c, d)": [a, b, c, d],
        "float4(a, float2(b, c), d)": [a, b, c, d],
        "float4(a, float3(b, c, d))": [a, b, c, d],
        "float4(float2(a, b), float2(c, d))": [a, b, c, d],
        "assigned(a)": [a, a, a, a],
        "fewer(a, b)": [a, b, zero, zero],
        "listed": np.float16([1, 2, 3, 4.5]),
        "joined": np.float32([2, 4, 6, 8]),
        "ones": np.float16([1, 1]),
        "corners[0] + corners[1]": np.float32([5, 6, 7]),
        "int2(float2(a, b))": [a.astype("i4"), b.astype("i4")],
        "(half2)float2(a, b)": [a.astype("f2"), b.astype("f2")],
        "static_cast<uchar2>(int2(a, b))": [a.astype("i4").astype("u1"), b.astype("i4").astype("u1")],
        "bool2(float2(a, 0))": [True, False],
        "int2(float2(NAN * a, 1))": np.int32([0, 1]),
        "as_type<uint2>(float2(a, b))": [a.view("u4"), b.view("u4")],
        "as_type<ushort2>(a)": [a.view("u2")[::2], a.view("u2")[1::2]],
        "as_type<float3>(float4(a, b, c, d))": [a, b, c],
        "through_volatile(int4(a))": [a.astype("i4") + 1, np.int32(0)],
        "half2(a, b) * 2.0f": [a.astype("f2") * 2, b.astype("f2") * 2],
        "float2(a, b) * half(c)": [a * c.astype("f2"), b * c.astype("f2")],
        "uint2(3, 4) + -1": np.uint32([2, 3]),
    }.items():
        cases.add_vector(expression, components)
    cases.add("float4(a, b, c, d)[uint(fabs(a)) % 4]", np.choose(np.abs(a).astype(int) % 4, [a, b, c, d]))
    cases.add("is_convertible_v<float4, half4> || is_convertible_v<int2, uint2>", False)
    cases.check(device)


SWIZZLES = {
    "v = v.wzyx": "dcba",
    "v.xy = v.yx": "bacd",
    "v.wx = float2(v.g, v.b)": "cbcb",
    "v.rgb = v.a": "dddd",
    "v = v.xxyy": "aabb",
    "v.zw = v.xy = v.wz": "dcdc",
    "v.yz += v.ww - v.yz": "addd",
    "v.zx *= 0; v.xz += v.yw": "bbdd",
    "v.xyz = v.wzyx.xyz": "dcbd",
    "v[1] = v.r; v.a = v[2]": "aacc",
    "packed_float3 p = v.zyx; p[0] = v.w; float3 q = p; v.xyz = q": "dbad",
    "packed_float4 p = v; p += v; v = p * 2 - p - v": "abcd",
}


def test_swizzles(device):
    inputs = small_numbers(FLOAT, "abcd")
    inputs = {name: values + 10 for name, values in inputs.items()}
    functions = [f"float4 f{n}(float4 v) {{ {statements}; return v; }}" for n, statements in enumerate(SWIZZLES)]
    cases = MetalTable(inputs, "\n".join(functions))
    for n, letters in enumerate(SWIZZLES.values()):
        cases.add_vector(f"f{n}(float4(a, b, c, d))", [inputs[letter] for letter in letters])
    cases.check(device)


@pytest.mark.parametrize("name", INTEGERS)
@quietly
def test_integer_operators(device, name):
    dtype = INTEGERS[name]
    inputs = operands(dtype, "ab")
    a, b = inputs.values()
    count = b & dtype.type(8 * dtype.itemsize - 1)
    divisor = (b & 63) + 1
    quotient = (a - np.fmod(a, divisor)) // divisor
    prelude = f"using V = {name}3; V stepped(V v) {{ V before = v++; ++v; --v; v <<= 1; v ^= before; return v; }}"
    cases = MetalTable(inputs, prelude)
    # A signed overflow of int or long is undefined.
    may_wrap = dtype.kind == "u" or dtype.itemsize < 4
    for symbol, function in {"+": operator.add, "-": operator.sub, "*": operator.mul}.items():
        exact = function(a.astype(object), b.astype(object))
        cases.add(f"(V(a) {symbol} b).z", function(a, b), where=may_wrap | (exact == function(a, b)))
    for expression, want in {
        "V(a) & V(b)": a & b,
        "a | V(b)": a | b,
        "V(a) ^ b": a ^ b,
        "~V(a)": ~a,
        "V(a) << V(b)": a << count,
        "V(a) >> b": a >> count,
        "V(a) / ((V(b) & 63) + 1)": quotient,
        "V(a) % ((V(b) & 63) + 1)": np.fmod(a, divisor),
        "stepped(V(a) & 15)": ((a & 15) + 1) << 1 ^ (a & 15),
        "-(V(a) & 15)": -(a & 15),
        "V(a) < V(b)": a < b,
        "V(a) >= b": a >= b,
        "V(a) != V(b)": a != b,
        "!V(a)": a == 0,
        "V(a) == 0 || V(b) > 2 && V(a) <= 7": (a == 0) | (b > 2) & (a <= 7),
    }.items():
        cases.add(f"({expression}).z", want)
    cases.add_type("V(a) + 1", "V")
    cases.add_type("V(a) < 1", "bool3")
    cases.check(device)


MATRICES = """
constant M2x2 turn = M2x2(V2(0, 1), V2(-1, 0));
M2x2 updated(M2x2 m) { M2x2 zero = {}; m += m; m *= turn; m -= zero; m *= T(3); m[1][0] = 1; return m; }
"""


@pytest.mark.parametrize("name", ["float", "half"])
def test_matrices(device, name):
    dtype = REALS[name]
    letters = "abcdefghijklmnop"
    inputs = small_numbers(dtype, letters)
    values = np.array(list(inputs.values()), np.float64).T

    def matrix(columns, rows, first=0):
        source = f"{name}{columns}x{rows}({', '.join(letters[first : first + columns * rows])})"
        return source, values[:, first : first + columns * rows].reshape(-1, columns, rows).transpose(0, 2, 1)

    def add(expression, want):
        """Adding zero hides the sign of a zero, which depends on the order of the sum."""
        want = np.broadcast_to(want, (len(values), *want.shape[-2:]))
        for column in range(want.shape[2]):
            indexed = f"({expression})[{column}]" if want.shape[2] > 1 else f"({expression})"
            cases.add_vector(f"{indexed} + T(0)", (want[:, :, column].T + 0).astype(dtype))

    cases = MetalTable(inputs, f"using T = {name}; using V2 = {name}2; using M2x2 = {name}2x2;{MATRICES}")
    (wide, w), (tall, t), (square, s) = matrix(3, 2), matrix(2, 3, 6), matrix(2, 2)
    add(f"{wide} * {tall}", w @ t)
    add(f"transpose({wide}) - T(2) * {tall}", w.transpose(0, 2, 1) - 2 * t)
    add(f"{wide} * {name}3(n, o, p)", w @ values[:, 13:, None])
    add(f"V2(o, p) * {wide}", w.transpose(0, 2, 1) @ values[:, 14:, None])
    add(f"{name}2x3(T(2))", 2 * np.eye(3, 2))
    add(f"M2x2({'half' if name == 'float' else 'float'}2x2({square}))", s)
    want = 6 * s @ np.array([[0, -1], [1, 0]])
    want[:, 0, 1] = 1
    add(f"updated({square})", want)
    for size in (2, 3, 4):
        source, m = matrix(size, size)
        cases.add(f"determinant({source}) + T(0)", (np.rint(np.linalg.det(m)) + 0).astype(dtype))
    cases.check(device)


def test_arrays(device):
    prelude = """
    constant array<int, 3> primes = {2, 3, 5};
    array<float, 2> doubled(array<float, 2> a) { for (size_t i = 0; i < a.size(); ++i) a[i] *= 2; return a; }
    """
    n = np.arange(3, dtype=np.int32)
    cases = MetalTable({"n": n}, prelude)
    cases.add("primes[n]", np.int32([2, 3, 5]))
    cases.add("doubled({1.0f, float(n)})[1]", np.float32([0, 2, 4]))
    cases.check(device)


@pytest.mark.parametrize(
    "body, message",
    [
        ("float2 v = 0; v = v.xz;", "a component that this vector does not have"),
        ("float2 v = 0; v.xx = 1;", "repeats a component"),
        ("out[0] = as_type<ulong>(1.0f);", "same size"),
        ("float4 v = half4(1);", "half4"),
        ("float4 v = float4(1, 2, 3);", "float4"),
        ("int2 v = int2(1) * 0.5f;", "int2"),
        ("auto v = int2(1) + uint2(1);", "uint2"),
    ],
)
def test_what_metal_refuses_is_refused(body, message):
    with pytest.raises(kk.CompileError, match=message):
        kk.kernel(SOURCE.format(prelude="", inputs=1, outputs=1, body=body)).compile("cpu")


def test_a_vector_is_read_with_one_load():
    body = """
    device const half4* h = (device const half4*)in;
    float4 sum = float4(h[0]) + float4(h[1].wzyx);
    for (int i = 0; i < 4; ++i) sum[i] += h[2][i];
    ((device float4*)out)[0] = sum;
    """
    ptx = kk.kernel(SOURCE.format(prelude="", inputs=4, outputs=2, body=body)).compile("sm_90").ptx
    assert ptx.count("ld.global") == 3


def test_vectors_stay_in_registers():
    body = """
    half4 h = ((device const half4*)in)[0];
    float4 v = ((device const float4*)in)[1];
    float4x4 m = float4x4(v, v.wzyx, float4(v.xy, h.z, 1), float4{v.x, v.y});
    for (int i = 0; i < 4; ++i) v[i] += m[i][3 - i] * 0.1;
    v.zx += float2((h * h + h).xy);
    ((device float4*)out)[0] = fma(v, v, exp(m * v));
    """
    ptx = kk.kernel(SOURCE.format(prelude="", inputs=4, outputs=2, body=body)).compile("sm_90").ptx
    assert "mul.f16x2" in ptx and "st.global.v4" in ptx
    assert ".local" not in ptx and ".f64" not in ptx and "call" not in ptx
