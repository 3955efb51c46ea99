"""Finding, specialising and calling Metal kernels."""

import ml_dtypes
import numpy as np
import pytest
from metal_kernels import PRELUDE, metal

import kernelkit as kk

F = np.float32
SCALE = """
namespace ops {
struct Twice { template <class T> T operator()(T x) { return x + x; } };
template <typename T, int N = 1, class Op = Twice, int M = N + 1>
[[kernel]] void scale(const device T* x, device T* y, uint i [[thread_position_in_grid]]) {
    y[i] = Op()(x[i]) * T(N * M);
}
}
using namespace ops;
#define INSTANCE(name, ...) template [[host_name(name "_x")]] \\
    [[kernel]] decltype(scale<__VA_ARGS__>) ops::scale<__VA_ARGS__>;
INSTANCE("half", half, 2)
typedef decltype(scale<float>) Scale;
template [[host_name("by_typedef")]] kernel Scale ops::scale<float, 3, Twice, 1>;
template [[host_name("deduced")]] kernel void ops::scale(const device uint*, device uint*, uint);
"""


def scaled(kernel, dtype, device):
    kernel(np.array([1, 2], dtype), y := np.zeros(2, dtype), threads=2, device=device)
    return y.tolist()


def test_instances_go_by_their_host_names(device):
    program = kk.program(PRELUDE + SCALE)
    assert program.names == ["half_x", "by_typedef", "deduced"]
    assert scaled(program["half_x"], np.float16, device) == [12, 24]
    assert scaled(program["by_typedef"], F, device) == [6, 12]
    assert scaled(program["deduced"], np.uint32, device) == [4, 8]
    with pytest.raises(kk.ArgumentError, match=r"half_x: argument 'x' \(const half\*\): expected float16"):
        scaled(program["half_x"], F, device)
    with pytest.raises(kk.KernelNotFound, match="its kernels are half_x, by_typedef, deduced"):
        program["half"]


def test_a_template_needs_no_instance(device):
    assert scaled(metal(SCALE, "scale<short, 2>"), np.int16, device) == [12, 24]
    assert scaled(metal(SCALE).specialize(M=5), ml_dtypes.bfloat16, device) == [10, 20]
    assert scaled(metal(SCALE).specialize(T=np.int64, N=2), np.int64, device) == [12, 24]
    assert repr(metal(SCALE).signature) == "(const device T* x, device T* y)"
    with pytest.raises(kk.ArgumentError, match="Metal has no type for float64"):
        scaled(metal(SCALE), np.float64, device)
    with pytest.raises(kk.ArgumentError, match="Metal has no such type"):
        metal(SCALE).specialize(T=np.float64)


def test_an_explicit_specialisation_is_the_one_that_runs(device):
    kernel = metal("""template <class T> kernel void kind(device T* x, uint i [[thread_position_in_grid]]) { x[i] = 1; }
        template <> kernel void kind<int>(device int* x, uint i [[thread_position_in_grid]]) { x[i] = 2; }""")
    for dtype, want in ((F, 1), (np.int32, 2)):
        kernel(x := np.zeros(1, dtype), threads=1, device=device)
        assert x == want


def test_arguments_are_the_buffers_in_order_of_declaration(device):
    kernel = metal("""enum Slot { first = 3, second };
        struct Inner { half h; packed_float3 p; }; typedef struct { float3 v; Inner inner[2]; float2x2 m; } Outer;
        typedef const device int* Numbers;
        kernel void all(uint i [[thread_position_in_grid]], constant Outer& s [[buffer(second)]], device float* out,
                        constant half& h [[buffer(0)]], constant uint2& pair, constant short (&three)[3],
                        Numbers numbers, constant float* table, device const long& far, constant bool&) {
            float got[] = {s.v.z, s.inner[1].h, s.inner[1].p[2], s.m[1][0], h, float(pair.y), float(three[2]),
                           float(numbers[1]), table[1], float(far)};
            out[i] = got[i];
        }""")
    assert [(each.name, each.writable) for each in kernel.signature][:3] == [("s", False), ("out", True), ("h", False)]
    inner = [{"h": 0, "p": (0, 0, 0)}, {"h": 2, "p": (0, 0, 3)}]
    arguments = [{"v": (0, 0, 1), "inner": inner, "m": [(0, 0), (4, 0)]}, out := np.zeros(10, F), 5, (0, 6), [0, 0, 7]]
    arguments += [np.array([0, 8], np.int32), np.array([0, 9], F), np.array([10]), True]
    for _ in range(2):
        kernel(*arguments, threads=10, device=device)
        assert out.tolist() == list(range(1, 11))
    with pytest.raises(kk.ArgumentError, match=r"'pair\.y'.*out of range"):
        kernel(*arguments[:3], (0, -1), *arguments[4:], threads=10, device=device)


def test_arrays_of_vectors(device):
    source = (
        "kernel void last(device const V* x, device float* y, uint i [[thread_position_in_grid]]) { y[i] = x[i].z; }"
    )
    rows, y = kk.asarray(np.arange(12, dtype=F).reshape(4, 3), device), kk.zeros(4, F, device=device)
    metal(source).specialize(V="packed_float3")(rows, y, threads=4)
    assert y.numpy().tolist() == [2, 5, 8, 11]
    padded = metal(source).specialize(V="float3")
    padded(kk.asarray(np.arange(12, dtype=F).reshape(3, 4), device), y, threads=3)
    assert y.numpy().tolist() == [2, 6, 10, 11]
    with pytest.raises(kk.ArgumentError, match=r"last axis has 3 elements.*packed_float3"):
        padded(rows, y, threads=3)


CONSTANTS = """
constant bool has_bias [[function_constant(0)]];
constant float factor [[function_constant(1)]];
constant short2 shift [[function_constant(2)]];
constant int unrelated [[function_constant(3)]];
constant bool lacks_bias = !has_bias;
constant float offset = is_function_constant_defined(shift) ? shift.y : 100;
kernel void affine(device float* x, device const float* bias [[function_constant(has_bias)]],
                   constant float& level [[function_constant(lacks_bias)]]) {
    *x = *x * factor + offset + (has_bias ? *bias : level);
}"""


def test_function_constants(device):
    kernel, x = metal(CONSTANTS), np.ones(1, F)
    biased = kernel.specialize(has_bias=True, factor=-0.5)
    assert [each.name for each in biased.signature] == ["x", "bias"]
    biased(x, np.array([3], F), threads=1, device=device)
    assert x == 102.5
    level = kernel.specialize(has_bias=False).specialize(factor=2, shift=(1, -5))
    level(x, 10, threads=1, device=device)
    assert x == 210
    level(x, None, 1, threads=1, device=device)  # an absent parameter may also keep its place
    assert x == 416


def test_function_constants_are_checked(device):
    kernel = metal(CONSTANTS)
    with pytest.raises(kk.ArgumentError, match=r"no value; give it with \.specialize\(factor=\.\.\.\)"):
        kernel.specialize(has_bias=True)(np.ones(1, F), np.ones(1, F), threads=1, device=device)
    for values, problem in [
        ({"shift": (1, 40000)}, "out of range"),
        ({"shift": 1}, "takes 2 values"),
        ({"unrelated": 1.5}, "expected an integer"),
        ({"fact": 1}, "no template parameter"),
    ]:
        with pytest.raises(kk.ArgumentError, match=problem):
            kernel.specialize(**values)


def test_a_kernel_compiles_before_its_constants_are_known():
    assert "factor" in metal(CONSTANTS).compile("sm_90").ptx


def test_a_fixed_scalar_leaves_the_list(device):
    kernel = metal("kernel void f(constant int& n, device float* x, constant half& h) { *x = n * h; }").specialize(
        n=-3, h=0.5
    )
    kernel(x := np.zeros(1, F), threads=1, device=device)
    assert x == -1.5 and repr(kernel.signature) == "(float* x)"


def test_arrays_may_overlap(device):
    kernel = metal("""kernel void spread(device const int* from, device int* to, constant int& n) {
        for (int k = 0; k < n; k++) to[k] = from[0] + 1;
    }""")
    for _ in range(2):
        x, y = np.zeros(8, np.int32), np.zeros(4, np.int32)
        kernel(x, y, 4, threads=1, device=device)
        kernel(x[:1], x[:4], 4, threads=1, device=device)
        kernel(kk.strided(x[7:3:-1]), x[4:], 4, threads=1, device=device)
        assert y.tolist() == [1] * 4 and x.tolist() == [1, 2, 2, 2, 1, 1, 1, 1]
        z = kk.zeros(4, np.int32, device=device)
        kernel(z, z, 4, threads=1)
        assert z.numpy().tolist() == [1, 2, 2, 2]


def test_first_of_and_devices(device):
    kernel = metal("kernel void f(device float* x) { *x = 1; }")
    assert kernel.devices == kk.devices()
    kk.first_of(kernel, pytest.fail)(x := np.zeros(1, F), threads=1, device=device)
    assert x == 1


def test_a_const_reference_to_device_memory_takes_an_array_or_a_value(device):
    kernel = metal("""struct Line { half slope; float2 point; };
        kernel void at(device const Line& line, const device int& x, device float& y) {
            y = line.slope * x + line.point.y;
        }""")
    for x in (3, np.int32(3), np.array([3], np.int32)):
        kernel({"slope": 0.5, "point": (0, 2)}, x, y := np.zeros(1, F), threads=1, device=device)
        assert y == 3.5
    for arguments, problem in [
        (((1, (0, 2)), 1.5, y), "'x'.*expected an integer"),
        (((1, (0, 2)), 1, 0.0), "an array"),
    ]:
        with pytest.raises(kk.ArgumentError, match=problem):
            kernel(*arguments, threads=1, device=device)


def test_pragma_pack_decides_a_layout(device):
    kernel = metal("""#pragma pack(push, 1)
        struct Tight { uchar tag; ushort count; };
        #pragma pack(pop)
        struct Loose { uchar tag; ushort count; union { struct { half low, high; }; uint both; }; };
        kernel void sizes(device const Tight* x, device Loose*, device int* out) {
            out[0] = sizeof(Tight), out[1] = sizeof(Loose), out[2] = x[1].count;
        }""")
    x, out = np.array([(1, 2), (3, 4)], [("tag", "u1"), ("count", "u2")]), np.zeros(3, np.int32)
    kernel(x, None, out, threads=1, device=device)
    assert out.tolist() == [3, 8, 4] and kernel.signature[1].type == "Loose*"


def test_the_language_is_told_from_the_code_and_not_from_comments():
    assert kk.program("// Once a __global__ function.\nkernel void f() {}").names == ["f"]
    assert kk.program("// Once a kernel void.\n__global__ void g() {}").names == ["g"]


@pytest.mark.translated
@pytest.mark.parametrize("condition", ["n - 1 > 3", "is_set == 1"])
def test_a_condition_that_depends_on_types_keeps_its_argument(device, condition):
    kernel = metal(f"""constant uint n [[function_constant(0)]]; constant uint two [[function_constant(1)]];
        constant bool is_set = two; constant bool wanted = {condition};
        kernel void f(device int* out, constant int& x [[function_constant(wanted)]]) {{ if (wanted) *out = x; }}""")
    kernel.specialize(n=0, two=2)(out := np.zeros(1, np.int32), 7, threads=1, device=device)
    assert out == 7


def test_records_with_vectors_of_three(device):
    kernel = metal("""struct Body { float3 at; float mass; };
        kernel void weigh(device Body* bodies) { bodies[1].mass = bodies[1].at.z; }""")
    for count in (3, 4):
        layout = {"names": ["at", "mass"], "formats": [(F, count), F], "offsets": [0, 16], "itemsize": 32}
        bodies = np.zeros(2, layout)
        bodies["at"] = np.arange(count)
        kernel(bodies, threads=1, device=device)
        assert bodies["mass"].tolist() == [0, 2]
    with pytest.raises(kk.ArgumentError, match="a structured array of the layout"):
        kernel(np.zeros(2, layout | {"formats": [(F, 3), F], "offsets": [0, 12]}), threads=1, device=device)
