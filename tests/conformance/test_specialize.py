import ml_dtypes
import numpy as np
import pytest
from cuda_kernels import COPY, SAXPY

import kernelkit as kk

SIZES = """
#define ROWS 2
#ifndef COLUMNS
#define COLUMNS 3
#endif
constexpr int fixed = 1;
template <typename T = float, int N = sizeof(T), bool NEGATE = false>
__global__ void sizes(int* out) {
    out[0] = sizeof(T), out[1] = NEGATE ? -N : N, out[2] = ROWS, out[3] = COLUMNS;
}
"""


def sizes(kernel, device):
    out = np.zeros(4, np.int32)
    kernel(out, threads=1, device=device)
    return out.tolist()


def test_template_parameters_and_macros(device):
    kernel = kk.kernel(SIZES)
    assert sizes(kernel, device) == [4, 4, 2, 3]
    assert sizes(kernel.specialize(T=np.float16, NEGATE=True), device) == [2, -2, 2, 3]
    # The source's own #define gives way.
    assert sizes(kernel.specialize(T="double2", ROWS=7).specialize(N=-5, COLUMNS="ROWS + 1"), device) == [
        16,
        -5,
        7,
        8,
    ]
    assert sizes(kk.kernel(SIZES, "sizes<char>").specialize(N=9), device) == [1, 9, 2, 3]
    assert sizes(kernel, device) == [4, 4, 2, 3]


def test_specializations_are_memoised():
    kernel = kk.kernel(SIZES)
    first = kernel.specialize(N=1, ROWS=2)
    for rows in range(300):
        kernel.specialize(ROWS=rows)
    assert kernel.specialize(ROWS=2, N=1) is first
    assert kernel.specialize(ROWS=1) is not kernel.specialize(ROWS=1.0)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"TILE": 4}, "no template parameter, function constant, scalar parameter or macro 'TILE'.*T, N, NEGATE"),
        ({"fixed": 4}, "'fixed'"),
        ({"T": 4}, "is a type"),
        ({"N": 1.5}, "takes an integer"),
        ({"out": 0}, "only a scalar"),
        ({"ROWS": "1\n#error"}, "one line"),
        ({"ROWS": "1 /*"}, "one line"),
        ({"ROWS": object()}, "a number, a dtype or C"),
    ],
)
def test_bad_values_are_refused_at_once(values, words):
    with pytest.raises(kk.ArgumentError, match=words):
        kk.kernel(SIZES).specialize(**values)


def test_a_macro_that_the_source_needs(device):
    kernel = kk.kernel("__global__ void f(REAL* out) { *out = VALUE; }")
    out = np.zeros(1, ml_dtypes.bfloat16)
    kernel.specialize(REAL="bfloat16", VALUE=-1.5)(out, threads=1, device=device)
    assert out[0] == -1.5
    with pytest.raises(kk.CompileError, match="REAL"):
        kernel(out, threads=1, device=device)


def test_types_are_deduced_from_arrays(device):
    copy = kk.kernel(COPY)
    for dtype in [np.float32, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, np.bool_, np.complex64] * 2:
        source, target = kk.asarray(np.arange(5).astype(dtype), device), kk.zeros(5, dtype, device=device)
        copy(source, target, 5, threads=5)
        assert target.numpy().tobytes() == source.numpy().tobytes()
    with pytest.raises(kk.ArgumentError, match=r"copy<float>.*'target'.*float32.*float64"):
        copy(np.zeros(5, np.float32), np.zeros(5), 5, threads=5, device=device)
    copy(None, np.zeros(5, np.int8), 0, threads=1, device=device)


def test_what_cannot_be_deduced():
    copy = kk.kernel(COPY)
    with pytest.raises(kk.ArgumentError, match=r"specialize\(T="):
        copy(None, None, 0, threads=1, device="cpu")
    with pytest.raises(kk.ArgumentError, match=r"specialize\(T="):
        copy.compile("sm_90")
    with pytest.raises(kk.ArgumentError, match=r"'source'.*list"):
        copy([1], np.zeros(1), 0, threads=1)
    with pytest.raises(kk.ArgumentError, match="takes 3 arguments"):
        copy(threads=1, device="cpu")


def test_a_deduced_type_beats_its_default(device):
    kernel = kk.kernel("template <class T = float> __global__ void size(T* out) { *out = sizeof(T); }")
    out = np.zeros(1)
    kernel(out, threads=1, device=device)
    assert out[0] == 8


def test_a_fixed_scalar_leaves_the_argument_list(device):
    fixed = kk.kernel(SAXPY).specialize(a=0.1, n=3)
    assert [parameter.name for parameter in fixed.signature] == ["x", "y"]
    y = np.zeros(4, np.float32)
    fixed(np.ones(4, np.float32), y, threads=4, device=device)
    assert y.tolist() == [np.float32(0.1)] * 3 + [0]


def test_a_fixed_scalar_is_a_compile_time_constant(device):
    kernel = kk.kernel("__global__ void f(const int n, int* out) { __shared__ char bytes[n]; *out = sizeof bytes; }")
    out = np.zeros(1, np.int32)
    kernel.specialize(n=24)(out, threads=1, device=device)
    assert out[0] == 24
    assert "0f40600000" in kk.kernel(SAXPY).specialize(a=3.5).compile("sm_90").ptx


def test_fixed_scalars_that_cannot_be_constants(device):
    program = kk.program("""
        #include <cuda_fp16.h>
        __device__ void twice(int& n) { n *= 2; }
        __global__ void changed(int n, int m, __half h, float* out) { twice(n); m += 1; *out = n + m + float(h); }
        #define MAKE(name) __global__ void name(float value, float* out) { *out = value; }
        MAKE(made)""")
    out = np.zeros(1, np.float32)
    program["changed"].specialize(n=10, m=100, h=0.5)(out, threads=1, device=device)
    assert out[0] == 121.5
    program["made"].specialize(value=-np.inf)(out, threads=1, device=device)
    assert out[0] == -np.inf


@pytest.mark.parametrize(("value", "words"), [(2**31, "out of range"), (1.5, "integer")])
def test_a_fixed_scalar_is_checked_like_any_other(value, words):
    with pytest.raises(kk.ArgumentError, match=f"'n'.*{words}"):
        kk.kernel(SAXPY).specialize(n=value).compile("cpu")


def test_a_fixed_scalar_can_be_written_through_its_address(device):
    kernel = kk.kernel("__global__ void f(int* out, int n) { int one = 1; memcpy((void*)&n, &one, 4); *out = n; }")
    kernel.specialize(n=0)(out := np.zeros(1, np.int32), threads=1, device=device)
    assert out[0] == 1
    for value in (np.str_("a"), np.complex64(1)):
        with pytest.raises(kk.ArgumentError, match="only to a number"):
            kernel.specialize(n=value)


def test_defaults_before_a_given_parameter_mean_what_they_do_in_cxx(device):
    kernel = kk.kernel("""
        constexpr int D = 5;
        __device__ int seven() { return 7; }
        namespace n {
        constexpr int D = 1;
        template <unsigned A, int B = A * 2, bool C = A < 2, int = D, class T = decltype(A), int E = D,
                  int (*F)() = nullptr>
        __global__ void f(int* out) { out[0] = B, out[1] = C, out[2] = T(-1) > 0 ? E : -1, out[3] = F(); }
        }""")
    assert sizes(kernel.specialize(A="1 + 2", F="seven"), device) == [6, 0, 1, 7]


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_a_template_value_out_of_range(target):
    with pytest.raises(kk.CompileError, match=r"(?s)f<300>.*out of range"):
        kk.kernel("template <unsigned char N> __global__ void f() {}").specialize(N=300).compile(target)
