"""Names and types come out right however the source spells them, on every compiler."""

import numpy as np
import pytest
from cuda_kernels import COPY, SAXPY

import kernelkit as kk

SOURCE = """
#include <stdint.h>
#include <cuda_fp16.h>
typedef float real;
using input = const real* __restrict__;
#define OUT(type, name) type* name
#define MAKE(suffix, type) __global__ void fill_##suffix(type value, OUT(type, out)) { *out = value; }
MAKE(int, int32_t)
MAKE(half, half)
#if 0
__global__ void disabled(int x) {}
#endif
// __global__ void commented(int x) {}
__global__ void aliases(input x, real scale, uint8_t small, int64_t, float rows[][3], void** table, int n = 4);
__global__ void aliases(input x, real scale, uint8_t small, int64_t, float rows[][3], void** table, int n) {}
extern "C" { __global__ void __launch_bounds__(128) plain_c(void) {} }
extern "C" __global__ void also_c(const char* text) {}
static __global__ void norm(float* out) { *out = 1; }
namespace outer::inner { __global__ void twin(int* out) { *out = 1; } }
namespace other { inline namespace v1 { void __global__ twin(unsigned* out) { *out = 2; } } }
namespace { __global__ void hidden(volatile const double* x) {} }
namespace ns {
template <class T, int N> struct Pack { T items[N]; };
template <typename T, int N = 2> __global__ void scale(Pack<T, N> factors, T* x) { *x *= factors.items[N - 1]; }
}
template <class... Values> __global__ void total(float* out, Values... values) { *out = (values + ...); }
"""
program = kk.program(SOURCE)
EXPECTED = {
    "fill_int": "(int value, int* out)",
    "fill_half": "(__half value, __half* out)",
    "aliases": "(const float* x, float scale, unsigned char small, long long arg3, "
    "float (*)[3] rows, void** table, int n)",
    "plain_c": "()",
    "also_c": "(const char* text)",
    "norm": "(float* out)",
    "outer::inner::twin": "(int* out)",
    "other::v1::twin": "(unsigned int* out)",
    "hidden": "(const double* x)",
    "ns::scale<double, 4>": "(ns::Pack<double, 4> factors, double* x)",
    "total<int, double>": "(float* out, int values0, double values1)",
}


def test_names():
    assert program.names == [name.partition("<")[0] for name in EXPECTED]


def test_signatures_need_no_device():
    assert {name: repr(program[name].signature) for name in EXPECTED} == EXPECTED


def test_each_compiler_sees_the_same_signatures(device):
    fresh = kk.program(SOURCE)
    for name, expected in EXPECTED.items():
        with pytest.raises(kk.ArgumentError) as caught:
            fresh[name](*[None] * 9, threads=1, device=device)
        assert f"{name}{expected}" in str(caught.value)


def test_parameters():
    described = [(p.name, p.type, p.writable) for p in kk.kernel(SAXPY).signature]
    assert described == [
        ("a", "float", False),
        ("x", "const float*", False),
        ("y", "float*", True),
        ("n", "int", False),
    ]


def test_an_open_template_shows_what_is_written():
    assert [(p.type, p.writable) for p in kk.kernel(COPY).signature] == [
        ("const T*", False),
        ("T*", True),
        ("int", False),
    ]


def test_kernels_by_any_of_their_names(device):
    single, whole, double = np.zeros(1, np.float32), np.zeros(1, np.int32), np.array([3.0])
    kk.kernel(SOURCE, "norm")(single, threads=1, device=device)
    program["inner::twin"](whole, threads=1, device=device)
    program["scale<double,4>"](([0, 0, 0, 5],), double, threads=1, block=1, device=device)
    assert (single[0], whole[0], double[0]) == (1, 1, 15)
    program["total<int, double>"](single, 1, 0.5, threads=1, device=device)
    assert single[0] == 1.5
    assert program["::outer::inner::twin"] is program["inner::twin"]


@pytest.mark.parametrize("name", ["nothing", "disabled", "commented", "twin", "", "norm()", "norm<int>", "a; b", None])
def test_a_name_that_fits_no_single_kernel(name):
    with pytest.raises(kk.KernelNotFound, match=r"fill_int, fill_half, aliases|template arguments"):
        kk.kernel(SOURCE, name).compile("cpu")


def test_no_kernels_and_overloads():
    with pytest.raises(kk.KernelNotFound, match="no __global__ function"):
        kk.kernel("__device__ int one() { return 1; }").compile("cpu")
    overloaded = kk.program("__global__ void f(int) {} __global__ void f(float) {} __global__ void g() {}")
    with pytest.raises(kk.KernelNotFound, match="overloaded"):
        overloaded["f"]
    assert overloaded["g"].compile("cpu").max_threads == 1024


def test_the_source_can_depend_on_the_target(device):
    kernel = kk.kernel("""
        #ifdef __KERNELKIT_CPU__
        __global__ void which(int* on_cpu) { *on_cpu = 1; }
        #elif __CUDA_ARCH__ >= 700
        __global__ void which(int* on_gpu) { *on_gpu = 2; }
        #endif""")
    out = np.zeros(1, np.int32)
    kernel(out, threads=1, device=device)
    assert out[0] == (1 if device.kind == "cpu" else 2)


def test_user_macros_do_not_disturb_the_signature(device):
    names = [
        "T",
        "N",
        "x",
        "y",
        "size",
        "type",
        "out",
        "name",
        "value",
        "report",
        "worker",
        "fiber",
        "Place",
        "self",
    ]
    source = (
        "".join(f"#define {name} 1\n" for name in names)
        + "__global__ void f(int2 pair, int* o) { *o = N + *(int*)&pair; }"
    )
    result = np.zeros(1, np.int32)
    kk.kernel(source)({"x": 2, "y": 0}, result, threads=1, device=device)
    assert result[0] == 3


def test_names_that_nvcc_provides_need_no_include(device):
    out = np.zeros(3, np.float32)
    source = (
        "__global__ void f(float* out, uint32_t n) { uint i = n; out[0] = -INFINITY, out[1] = FLT_MAX, out[i] = M_PI; }"
    )
    kk.kernel(source)(out, 2, threads=1, device=device)
    assert out.tolist() == [-np.inf, np.finfo(np.float32).max, np.float32(np.pi)]
    kk.kernel("typedef long int64_t;\n" + source.replace("uint32_t", "int64_t"))(out, 0, threads=1, device=device)
    assert out[0] == np.float32(np.pi)


def test_unusual_spellings(device):
    kernel = kk.kernel("""
        #include <cuda.h>
        #include <stdint.h>
        extern __shared__ int scratch[];
        extern __shared__ int scratch[];
        template <int A, bool B = A < 2> __device__ __attribute__((noinline)) int helper() { return B; }
        struct Pair {
            int a;
            decltype(a) b;
        #if UINTPTR_MAX > 0xffffffff
            int c;
        #endif
            __device__ Pair(int value);
        };
        __device__ Pair::Pair(int value) : a{value}, b{value} {}
        #line 100 "generated.cu"
        #if CUDA_VERSION >= 11000 && __cpp_if_constexpr
        __global__ void f(Pair pair, decltype(1) n, int* out) {
            asm volatile("// no instruction");
            *out = (scratch[0] = pair.b + pair.c + n) + helper<1>();
        }
        #endif""")
    kernel({"a": 0, "b": 10, "c": 100}, 1000, out := np.zeros(1, np.int32), threads=1, shared=4, device=device)
    assert (out[0], kernel.signature[1].name) == (1111, "n")
