"""The argument table: what each kind of parameter takes, and what it refuses."""

import enum
import fractions

import ml_dtypes
import numpy as np
import pytest
from cuda_kernels import SAXPY

import kernelkit as kk

saxpy = kk.kernel(SAXPY)

# One kernel for each type, which stores its argument.
SCALARS = {
    "bool": np.bool_,
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "unsigned": np.uint32,
    "long": np.int64,
    "size_t": np.uint64,
    "__half": np.float16,
    "__nv_bfloat16": ml_dtypes.bfloat16,
    "float": np.float32,
    "double": np.float64,
}
stores = kk.program(
    "enum class Colour : unsigned char { red, green };\n"
    "__global__ void store_colour(Colour value, Colour* out) { *out = value; }\n"
    + "".join(
        f"__global__ void store_{np.dtype(dtype).name}({name} value, {name}* out) {{ *out = value; }}\n"
        for name, dtype in SCALARS.items()
    )
)
pointers = kk.program("""
#include <cuComplex.h>
#include <cuda_fp16.h>
struct Hidden;
__global__ void first_byte(const void* any, const unsigned char* bytes, const Hidden* hidden, int* out) {
    out[0] = *(const unsigned char*)any, out[1] = *bytes, out[2] = *(const unsigned char*)hidden;
}
__global__ void sum4(const float4* x, float* out) { *out = x->x + x->y + x->z + x->w; }
__global__ void sum3(const float3* x, float* out) { *out = x[1].x + x[1].y + x[1].z; }
__global__ void halves(const __half2* x, float* out) { *out = __high2float(*x); }
__global__ void complex_parts(const float2* a, const cuDoubleComplex* b, float* out) { *out = a->y + b->y; }
__global__ void rows(const float (*x)[3], float* out) { *out = x[1][2]; }
__global__ void is_null(const float* x, int* out) { *out = x == nullptr; }
__global__ void column(const float* x, long long stride, float* out) { out[threadIdx.x] = x[threadIdx.x * stride]; }
__global__ void careless(float* x, float* out) { *out = *x; }
__global__ void indirect(const float* const* table, float* out) { *out = *table[1]; }
""")


def stored(device, dtype, value):
    out = np.zeros(1, dtype)
    stores[f"store_{np.dtype(dtype).name}"](value, out, threads=1, block=1, device=device)
    return out[0]


def result(device, name, *arguments, dtype=np.float32, count=1):
    out = np.zeros(count, dtype)
    pointers[name](*arguments, out, threads=count, block=count, device=device)
    return out[0] if count == 1 else out


def test_saxpy(device):
    x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
    for _ in range(2):  # the second call takes the native route
        saxpy(2.0, x, y, 999, threads=1000, device=device)
    np.testing.assert_array_equal(y, [*(1 + 4 * x[:-1]), 1])


def test_host_arrays_run_on_the_cpu_whatever_the_default(monkeypatch):
    monkeypatch.setenv("KERNELKIT_DEVICE", "cuda:99")
    y = np.zeros(4, np.float32)
    saxpy(3, np.ones(4, np.float32), y, 4, threads=4)
    assert y.tolist() == [3] * 4


@pytest.mark.parametrize("dtype", [dtype for dtype in SCALARS.values() if np.issubdtype(dtype, np.integer)])
def test_integers_keep_their_whole_range_and_no_more(device, dtype):
    limits = np.iinfo(dtype)
    for value in (limits.min, limits.max, np.int8(7), np.uint64(9), True):
        assert stored(device, dtype, value) == value
    for value in (limits.min - 1, limits.max + 1, 10**5000):
        with pytest.raises(kk.ArgumentError, match=rf"'value'.*out of range.*{limits.max}"):
            stored(device, dtype, value)
    for value in (1.0, np.float32(1), "1", None, 1j, np.ones(1, dtype)):
        with pytest.raises(kk.ArgumentError, match=r"'value'.*expected an integer"):
            stored(device, dtype, value)


def test_bool_and_enum(device):
    assert [stored(device, np.bool_, value) for value in (True, 0, 1, np.False_)] == [
        True,
        False,
        True,
        False,
    ]
    for value in (2, -1, 0.5):
        with pytest.raises(kk.ArgumentError, match="'value'"):
            stored(device, np.bool_, value)
    out = np.zeros(1, np.uint8)
    stores["store_colour"](enum.IntEnum("Colour", "green").green, out, threads=1, device=device)
    assert out[0] == 1
    with pytest.raises(kk.ArgumentError, match="out of range"):
        stores["store_colour"](256, out, threads=1, device=device)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_floats_are_converted_to_the_declared_type(device, dtype):
    given = [
        5,
        1.5,
        np.float16(1.5),
        ml_dtypes.bfloat16(1.5),
        np.int64(-3),
        fractions.Fraction(1, 4),
        -np.inf,
    ]
    assert [stored(device, dtype, value) for value in given] == [5, 1.5, 1.5, 1.5, -3, 0.25, -np.inf]
    assert np.isnan(stored(device, dtype, float("nan")))
    assert np.signbit(stored(device, dtype, -0.0))
    largest = float(ml_dtypes.finfo(dtype).max)
    assert stored(device, dtype, largest) == largest
    with pytest.raises(kk.ArgumentError, match="out of range"):
        stored(device, dtype, int(largest) * 2)


def test_floats_are_rounded_once(device):
    # Just past a tie, by less than a float32 can hold: rounding in two steps would go down.
    assert stored(device, np.float16, 1 + 2**-11 + 2**-40) == 1 + 2**-10
    assert stored(device, ml_dtypes.bfloat16, 1 + 2**-8 + 2**-40) == 1 + 2**-7
    assert stored(device, np.float32, 2**60 + 2**36 + 1) == 2.0**60 + 2.0**37
    assert stored(device, np.float16, 65519.9) == 65504
    with pytest.raises(kk.ArgumentError, match="out of range"):
        stored(device, np.float16, 65520.0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_float_conversion_agrees_with_numpy(dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    values = random.uniform(-1, 1, 2000) * 2.0 ** random.integers(limits.minexp - 30, limits.maxexp, 2000)
    assert np.array([stored("cpu", dtype, value) for value in values]).tobytes() == values.astype(dtype).tobytes()


def misaligned(count):
    return np.zeros(4 * count + 1, np.uint8)[1:].view(np.float32)


def read_only(array):
    array.flags.writeable = False
    return array


REFUSED_OUTPUTS = {
    "float64": (lambda: np.zeros(4), r"expected float32, got an array of float64"),
    "int32": (lambda: np.zeros(4, np.int32), "int32"),
    "swapped": (lambda: np.zeros(4, ">f4"), "byte order"),
    "transposed": (lambda: np.zeros((2, 2), np.float32).T, "C order"),
    "columns": (lambda: np.zeros((2, 8), np.float32)[:, :4], "C order"),
    "flipped": (lambda: np.zeros(4, np.float32)[::-1], "C order"),
    "broadcast": (lambda: np.broadcast_to(np.float32(0), 1000), "C order"),
    "misaligned": (lambda: misaligned(4), "misaligned"),
    "read-only": (lambda: read_only(np.zeros(4, np.float32)), "read-only"),
    "masked": (lambda: np.ma.zeros(4, np.float32), "mask"),
    "objects": (lambda: np.zeros(4, object), "Python objects"),
    "list": (lambda: [0.0] * 4, "expected an array, got list"),
    "address": (lambda: 0, "kk.Pointer"),
}


@pytest.mark.parametrize("case", REFUSED_OUTPUTS)
def test_a_wrong_array_is_refused_by_name_and_nothing_is_written(device, case):
    make, words = REFUSED_OUTPUTS[case]
    x, y = np.ones(4, np.float32), make()
    saxpy(1, x, x.copy(), 4, threads=4, device=device)
    with pytest.raises(kk.ArgumentError, match=rf"saxpy: argument 'y' \(float\*\).*{words}") as caught:
        saxpy(1, x, y, 4, threads=4, device=device)
    assert isinstance(caught.value, TypeError)
    assert not np.any(y)


def test_the_number_of_arguments_and_keywords(device):
    x = np.ones(4, np.float32)
    with pytest.raises(kk.ArgumentError, match=r"saxpy\(float a, .*takes 4 arguments, got 3; missing n"):
        saxpy(1, x, x, threads=4, device=device)
    with pytest.raises(kk.ArgumentError, match="got 5"):
        saxpy(1, x, x, 4, 4, threads=4, device=device)
    with pytest.raises(kk.ArgumentError, match=r"'n'.*positional"):
        saxpy(1, x, x, n=4, threads=4, device=device)


def test_views_that_only_look_strided_are_accepted(device):
    y = np.zeros((1, 4, 1), np.float32).T
    saxpy(1, np.ones((3, 4), np.float32)[1], y, 4, threads=4, device=device)
    assert y.sum() == 4


def test_null_and_empty(device):
    assert result(device, "is_null", None, dtype=np.int32) == 1
    assert result(device, "is_null", np.ones(1, np.float32), dtype=np.int32) == 0
    empty = np.zeros((0, 3), np.float32)
    saxpy(1, empty, empty.T, 0, threads=1, device=device)
    with pytest.raises(kk.ArgumentError, match="float64"):
        saxpy(1, np.zeros(0), empty, 0, threads=0, device=device)


def test_void_and_byte_pointers_take_any_dtype(device):
    arrays = np.array([5], np.int64), np.array([6], np.int16), np.array([(7, 1.0)], "u1,f4")
    out = np.zeros(3, np.int32)
    pointers["first_byte"](*arrays, out, threads=1, device=device)
    assert out.tolist() == [5, 6, 7]
    with pytest.raises(kk.ArgumentError, match="objects"):
        pointers["first_byte"](np.zeros(1, object), *arrays[1:], out, threads=1, device=device)


def test_vector_pointers(device):
    x = np.arange(12, dtype=np.float32)
    aligned = kk.zeros(12, np.float32, device="cpu").numpy()
    aligned[:] = x
    assert result(device, "sum4", aligned[4:]) == 22
    assert result(device, "sum3", x.reshape(4, 3)) == 12
    assert result(device, "rows", x.reshape(4, 3)) == 5
    assert result(device, "halves", np.array([1, 2], np.float16)) == 2
    for name, array, words in [
        ("sum4", aligned[1:5], "aligned to 16"),
        ("sum4", aligned[:6], "no multiple of the 16"),
        ("rows", x[:8], "no multiple of the 12"),
        ("sum4", aligned.view(np.int32), "expected float32"),
        ("sum4", aligned.view(np.complex64), "complex64"),
    ]:
        with pytest.raises(kk.ArgumentError, match=words):
            result(device, name, array)


def test_complex_pointers(device):
    single, double = np.array([1 + 2j], np.complex64), np.array([3 + 4j])
    assert result(device, "complex_parts", single, double) == 6
    with pytest.raises(kk.ArgumentError, match=r"'a'.*complex128"):
        result(device, "complex_parts", double, double)
    turn = kk.kernel("""
        #include <cuda/std/complex>
        using number = cuda::std::complex<float>;
        __global__ void turn(number* x, number by) { *x *= by; }""")
    turn(single, 1j, threads=1, block=1, device=device)
    assert single[0] == -2 + 1j
    with pytest.raises(kk.ArgumentError, match="expected complex64"):
        turn(single.view(np.float32), 1j, threads=1, device=device)


def test_atomic_pointers_take_their_value_type(device):
    count = kk.kernel("""
        template <class T> class atomic { T value; public: __device__ void add() { atomicAdd(&value, 1); } };
        __global__ void count(atomic<int>* counter) { counter->add(); }""")
    total = np.zeros(1, np.int32)
    count(total, threads=512, device=device)
    assert total[0] == 512
    with pytest.raises(kk.ArgumentError, match="expected int32"):
        count(total.view(np.float32), threads=1, device=device)


def test_strided_waives_only_contiguity(device):
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert result(device, "column", kk.strided(matrix[:, 1]), 4, count=3).tolist() == [1, 5, 9]
    assert result(device, "column", kk.strided(matrix[::-1, 1]), -4, count=3).tolist() == [9, 5, 1]
    with pytest.raises(kk.ArgumentError, match="float64"):
        result(device, "column", kk.strided(matrix.astype(float)[:, 1]), 4, count=3)


def test_readonly_waives_only_constness(device):
    x = read_only(np.array([3, 4, 5], np.float32))
    assert result(device, "careless", kk.readonly(x)) == 3
    assert result(device, "careless", kk.readonly(kk.strided(x[::-2]))) == 5
    with pytest.raises(kk.ArgumentError, match="C order"):
        result(device, "careless", kk.readonly(x[::2]))


def test_pointer_waives_everything(device):
    bits = np.array([0, 0x40400000], np.int32)
    pointer = kk.Pointer(bits.ctypes.data + 4, device="cpu", nbytes=4)
    assert result(device, "careless", pointer) == 3
    assert result("cpu", "careless", kk.Pointer(bits.ctypes.data + 4)) == 3
    assert result(device, "is_null", kk.Pointer(0), dtype=np.int32) == 1
    for address in (-1, 2**64, 1.0, None):
        with pytest.raises(kk.ArgumentError, match="address"):
            kk.Pointer(address)


def test_a_table_of_addresses():
    values = np.array([1, 2], np.float32)
    assert result("cpu", "indirect", values.ctypes.data + np.array([0, 4], np.uint64)) == 2


def test_constant(device):
    values = np.array([1, 2, 3, 4], np.float32)
    weights = kk.constant(values)
    values[:] = 0
    y = kk.zeros(4, np.float32, device=device)
    saxpy(1, weights, y, 4, threads=4)
    before = device.memory().in_use
    saxpy(1, weights, y, 4, threads=4)
    assert y.numpy().tolist() == [2, 4, 6, 8]
    assert device.memory().in_use == before
    with pytest.raises(kk.ArgumentError, match=r"'y'.*read-only"):
        saxpy(1, y, weights, 4, threads=4)
    with pytest.raises(kk.ArgumentError, match="float64"):
        saxpy(1, kk.constant(np.ones(4)), y, 4, threads=4)
    assert result(device, "careless", kk.readonly(weights)) == 1


def test_many_parameters(device):
    names = [f"p{index}" for index in range(100)]
    total = kk.kernel(
        f"__global__ void total(int* out, {', '.join(f'int {n}' for n in names)}) {{ *out = {'+'.join(names)}; }}"
    )
    out = kk.zeros(1, np.int32, device=device)
    for _ in range(2):
        total(out, *range(100), threads=1)
    assert out.numpy()[0] == 4950


def test_a_reference_parameter_is_refused(device):
    with pytest.raises(kk.UnsupportedError, match="reference"):
        kk.kernel("__global__ void f(const int& n) {}")(1, threads=1, device=device)


def test_the_habits_of_other_libraries_get_a_hint():
    kernel, x = kk.kernel("__global__ void f(float* x, float a, int n) {}"), np.ones(8, "f4")
    with pytest.raises(kk.ArgumentError, match=r"kernel\(\*arguments, grid=\.\.\., block="):
        kernel((1,), (8,), (x, 2.0, 8))
    with pytest.raises(kk.ArgumentError, match=r"'shared_mem'.* block, shared, "):
        kernel(x, 2.0, 8, threads=8, shared_mem=16)
    with pytest.raises(kk.ArgumentError, match=r"'-std=c\+\+14'.*C\+\+17 or later"):
        kk.kernel("__global__ void f() {}", flags=["-std=c++14"])
