"""simdgroup_matrix: loads, stores, products and the elements of each lane."""

import numpy as np
import pytest
from metal_kernels import PRELUDE
from ml_dtypes import bfloat16

import kernelkit as kk

TYPES = [np.float32, np.float16, bfloat16]

program = kk.program(
    PRELUDE
    + """
template <typename T>
kernel void constructors(device T* out) {
    simdgroup_store(simdgroup_matrix<T, 8, 8>(T(3)), out);
    simdgroup_store(make_filled_simdgroup_matrix<T, 8>(T(5)), out + 64);
}

struct Window { uint offset, stride, x, y, transpose; };

template <typename T>
kernel void copy(device const T* source, device T* target, constant Window& from, constant Window& to) {
    simdgroup_matrix<T, 8, 8> m;
    simdgroup_load(m, source + from.offset, from.stride, ulong2(from.x, from.y), from.transpose);
    simdgroup_store(m, target + to.offset, to.stride, ulong2(to.x, to.y), to.transpose);
}

template <typename A, typename B, typename C>
kernel void product(device const A* a, device const B* b, device C* c, uint group [[simdgroup_index_in_threadgroup]]) {
    simdgroup_matrix<A, 8, 8> left;
    simdgroup_matrix<B, 8, 8> right;
    simdgroup_matrix<C, 8, 8> sum;
    simdgroup_load(left, a + 64 * group);
    simdgroup_load(right, b + 64 * group);
    simdgroup_load(sum, c + 64 * group);
    simdgroup_multiply_accumulate(sum, left, right, sum);
    simdgroup_store(sum, c + 64 * group);
}

template <typename T>
kernel void in_place(device T* x) {
    simdgroup_matrix<T, 8, 8> a, b;
    simdgroup_load(a, x);
    simdgroup_load(b, x + 64);
    simdgroup_store(a * b, x + 128);
    simdgroup_multiply(a, a, b);
    simdgroup_multiply_accumulate(b, a, b, b);
    simdgroup_store(a, x);
    simdgroup_store(b, x + 64);
}

kernel void lockstep(device float* out, uint lane [[thread_index_in_simdgroup]]) {
    threadgroup float tile[64];
    simdgroup_float8x8 m;
    tile[lane] = lane, tile[32 + lane] = 32 + lane;
    simdgroup_load(m, tile);
    tile[lane] = tile[32 + lane] = -1;
    simdgroup_store(m, tile, 8, 0, true);
    out[lane] = tile[lane], out[32 + lane] = tile[32 + lane];
}
"""
)

# Apart from the rest, since a kernel that can reach `thread_elements` holds its matrices in another layout.
by_elements = kk.kernel(
    PRELUDE
    + """
template <typename T>
kernel void by_elements(device const T* a, device const vec<T, 2>* b, device float2* out, device T* stored,
                        uint lane [[thread_index_in_simdgroup]]) {
    simdgroup_matrix<T, 8, 8> left, right;
    simdgroup_float8x8 sum(1.0f);
    simdgroup_load(left, a);
    reinterpret_cast<thread vec<T, 2>&>(right.thread_elements()) = b[lane];
    simdgroup_store(right, stored);
    simdgroup_multiply_accumulate(sum, left, right, sum);
    if (lane % 3) out[lane] = float2(sum.thread_elements()[0], sum.thread_elements()[1]);
}"""
)


def whole_numbers(shape, dtype, seed=0, most=4):
    """Small enough that products are exact in every type."""
    return np.random.default_rng(seed).integers(-most, most + 1, shape).astype(dtype)


def wide(x):
    return x.astype(np.float64)


def view(array, offset, stride, x, y, transpose):
    tile = array[offset : offset + 16 * stride].reshape(16, stride)[y : y + 8, x : x + 8]
    return tile.T if transpose else tile


@pytest.mark.parametrize("dtype", TYPES)
def test_constructors(device, dtype):
    out = np.ones((2, 8, 8), dtype)
    program["constructors"](out, threads=32, device=device)
    np.testing.assert_array_equal(wide(out), [3 * np.eye(8), np.full((8, 8), 5)])


@pytest.mark.parametrize("dtype", TYPES)
def test_strides_origins_transposes_and_odd_addresses(device, dtype):
    windows = [(0, 8, 0, 0, 0), (1, 12, 0, 0, 0), (0, 11, 2, 3, 0), (2, 14, 3, 1, 0), (0, 13, 4, 1, 1)]
    source = np.arange(256).astype(dtype)
    for origin in windows:
        for destination in windows:
            target, expected = np.zeros(256, dtype), np.zeros(256, dtype)
            program["copy"](source, target, origin, destination, threads=32, device=device)
            view(expected, *destination)[:] = view(source, *origin)
            np.testing.assert_array_equal(wide(target), wide(expected), f"{origin} to {destination}")


@pytest.mark.parametrize(
    "types",
    [
        *((each, each, each) for each in TYPES),
        (np.float16, np.float16, np.float32),
        (bfloat16, bfloat16, np.float32),
        (np.float32, np.float16, np.float32),
        (bfloat16, np.float32, np.float32),
    ],
)
def test_products(device, types):
    a, b, c = (whole_numbers((4, 8, 8), dtype, seed) for seed, dtype in enumerate(types))
    expected = wide(a) @ wide(b) + wide(c)
    program["product"](a, b, c, grid=1, block=(16, 8), device=device)
    np.testing.assert_array_equal(wide(c), expected)


def test_float_products_keep_every_bit(device):
    x = np.random.default_rng(0).standard_normal((8, 8), np.float32)
    identity = np.eye(8, dtype=np.float32)
    out = np.zeros((2, 8, 8), np.float32)
    program["product"](np.stack([x, identity]), np.stack([identity, x]), out, threads=64, device=device)
    np.testing.assert_array_equal(out, [x, x])


@pytest.mark.parametrize("dtype", TYPES)
def test_the_result_may_be_an_operand(device, dtype):
    x = whole_numbers((3, 8, 8), dtype, most=1)
    a, b, _ = wide(x)
    program["in_place"](x, threads=32, device=device)
    np.testing.assert_array_equal(wide(x), [a @ b, a @ b @ b + b, a @ b])


def test_loads_and_stores_need_no_barrier_within_a_group(device):
    out = np.zeros((8, 8), np.float32)
    program["lockstep"](out, threads=32, device=device)
    np.testing.assert_array_equal(out, np.arange(64).reshape(8, 8).T)


@pytest.mark.parametrize("dtype", TYPES)
def test_thread_elements_have_apples_layout(device, dtype):
    lane = np.arange(32)[:, None]
    b0, b1, b2, b3, b4 = (lane >> bit & 1 for bit in range(5))
    held = 4 * b4 + 2 * b2 + b1, 4 * b3 + 2 * b0 + np.arange(2)
    a, b = whole_numbers((2, 8, 8), dtype)
    out, stored = np.zeros((32, 2), np.float32), np.zeros((8, 8), dtype)
    by_elements(a, b[held], out, stored, threads=32, device=device)
    np.testing.assert_array_equal(wide(stored), wide(b))
    np.testing.assert_array_equal(out, np.where(lane % 3, (wide(a) @ wide(b) + np.eye(8))[held], 0))


@pytest.mark.parametrize(
    ("element", "target", "has_tensor_cores"),
    [("half", "sm_75", True), ("bfloat", "sm_75", False), ("bfloat", "sm_80", True), ("float", "sm_90", False)],
)
def test_which_products_use_tensor_cores(element, target, has_tensor_cores):
    kernel = program["product"].specialize(A=element, B=element, C="float")
    assert ("mma.sync" in kernel.compile(target).ptx) == has_tensor_cores


def test_other_sizes_are_refused(device):
    with pytest.raises(kk.CompileError, match="8 columns and 8 rows"):
        kk.kernel(PRELUDE + "kernel void f() { simdgroup_matrix<float, 16, 16> m; }").compile(device)
