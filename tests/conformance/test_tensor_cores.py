"""<kernelkit/mma.cuh>: every device must give each lane what its documented layout says."""

import ml_dtypes
import numpy as np
import pytest

import kernelkit as kk
from kernelkit.testing import assert_close, assert_exact, pattern

PROGRAM = kk.program("""
#include <kernelkit/mma.cuh>
using namespace kernelkit;

template <class T>
__global__ void product(const unsigned* a, const unsigned* b, float* d) {
    const int lane = threadIdx.x;
    mma_m16n8k16<T>(((float(*)[4])d)[lane], ((const unsigned(*)[4])a)[lane], ((const unsigned(*)[2])b)[lane]);
}

template <int COUNT, bool TRANSPOSES>
__global__ void load(const uint4* rows, const int* order, unsigned* out) {
    __shared__ uint4 staged[32];
    staged[threadIdx.x] = rows[threadIdx.x];
    __syncwarp();
    unsigned matrices[COUNT];
    if (TRANSPOSES) ldmatrix_trans(matrices, staged + order[threadIdx.x]);
    else ldmatrix(matrices, staged + order[threadIdx.x]);
    for (int m = 0; m < COUNT; ++m) out[32 * m + threadIdx.x] = matrices[m];
}

__global__ void transpose(unsigned* matrix) { matrix[threadIdx.x] = movmatrix_trans(matrix[threadIdx.x]); }

template <int BYTES>
__global__ void copy(const char* source, char* out, int waits) {
    __shared__ __align__(16) char staged[2][32][BYTES];
    const int lane = threadIdx.x;
    cp_async<BYTES>(staged[0][lane], source + lane * BYTES);
    cp_async_commit();
    cp_async<BYTES>(staged[1][lane], source + lane * BYTES, lane % (BYTES + 1));
    cp_async_commit();
    cp_async_wait<1>();
    for (int i = 0; i < BYTES; ++i) out[lane * BYTES + i] = staged[0][lane][i];
    if (waits) cp_async_wait<0>();
    for (int i = 0; i < BYTES; ++i) out[(32 + lane) * BYTES + i] = staged[1][lane][i];
}

// The first warp makes rounds of numbers, and the second sums them.
__global__ void pipeline(int* sums, int frees) {
    __shared__ int slot[32];
    const int lane = threadIdx.x % 32;
    for (int round = 0; round < 5; ++round) {
        if (threadIdx.x < 32) {
            if (round) barrier_wait(2, 64);
            slot[lane] = 100 * round + lane;
            barrier_arrive(1, 64);
        } else {
            barrier_wait(1, 64);
            if (round < 4 && !frees) barrier_arrive(2, 64);
            sums[lane] += slot[31 - lane];
            if (round < 4 && frees) barrier_arrive(2, 64);
        }
    }
}""")
WARP = {"grid": 1, "block": 32}


def by_lane(*matrices):
    """Each lane's registers of these 8x8 matrices."""
    return np.stack([np.ascontiguousarray(each).reshape(32, 2) for each in matrices], 1)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("is_whole", [True, False])
def test_a_product(device, dtype, is_whole):
    a, b, c = (
        pattern(shape, "float32", seed=n, low=-9, high=9) for n, shape in enumerate([(16, 16), (16, 8), (16, 8)])
    )
    a, b, c = (np.round(each) if is_whole else each for each in (a, b, c))
    a, b, d = a.astype(dtype), b.astype(dtype), by_lane(c[:8], c[8:])
    factors = by_lane(a[:8, :8], a[8:, :8], a[:8, 8:], a[8:, 8:]), by_lane(b[:8].T, b[8:].T)
    PROGRAM["product"].specialize(T=dtype)(*(each.view("u4") for each in factors), d, **WARP, device=device)
    want = (a.astype(float) @ b.astype(float) + c).astype("f4")
    # A GPU cuts each of 17 terms, all below 128, to 24 bits or so.
    assert_close(d, by_lane(want[:8], want[8:]), atol=0 if is_whole else 17 * 128 * 2**-23)


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("transposes", [False, True])
def test_loading_matrices(device, count, transposes):
    rows, order = np.arange(256, dtype="u2").reshape(32, 8), np.random.default_rng(0).permutation(32).astype("i4")
    out = np.zeros((count, 8, 8), "u2")
    load = PROGRAM["load"].specialize(COUNT=count, TRANSPOSES=transposes)
    load(rows.view("u4"), order, out.view("u4"), **WARP, device=device)
    want = rows[order].reshape(4, 8, 8)[:count]
    assert_exact(out, want.swapaxes(1, 2) if transposes else want)


def test_transposing(device):
    matrix = np.arange(64, dtype="u2").reshape(8, 8)
    PROGRAM["transpose"](matrix.view("u4"), **WARP, device=device)
    assert_exact(matrix, np.arange(64, dtype="u2").reshape(8, 8).T)


@pytest.mark.parametrize("size", [4, 8, 16])
def test_copies_in_groups_and_with_zeros(device, size):
    source, out = kk.asarray(pattern((32, size), "int8", low=1, high=100), device), np.zeros((2, 32, size), "i1")
    PROGRAM["copy"].specialize(BYTES=size)(source, out, 1, **WARP, device=device)
    is_read = np.arange(size) < np.arange(32)[:, None] % (size + 1)
    assert_exact(out, np.stack([source.numpy(), source.numpy() * is_read]))


def test_on_the_cpu_a_missing_wait_shows_and_leaves_nothing_behind():
    source, out = kk.asarray(np.ones((32, 4), "i1")), np.zeros((2, 32, 4), "i1")
    for _ in range(2):
        PROGRAM["copy"].specialize(BYTES=4)(source, out, 0, **WARP)
        assert (out[0] == 1).all() and (out[1] == -1).all()


def test_a_pipeline(device):
    PROGRAM["pipeline"](sums := np.zeros(32, "i4"), 1, grid=1, block=64, device=device)
    assert_exact(sums, 1000 + 5 * np.arange(31, -1, -1, dtype="i4"))


def test_the_sanitizer_follows_a_pipeline():
    with kk.sanitize():
        PROGRAM["pipeline"](np.zeros(32, "i4"), 1, grid=1, block=64)
        with pytest.raises(kk.KernelFault, match=r"(?s)race.*slot"):
            PROGRAM["pipeline"](np.zeros(32, "i4"), 0, grid=1, block=64)


def test_on_the_cpu_a_partial_warp_is_a_fault():
    with pytest.raises(kk.KernelFault, match="all 32 lanes"):
        PROGRAM["transpose"](np.zeros(32, "u4"), grid=1, block=16)
