"""Shared memory, barriers, warp operations, atomics and waiting."""

import numpy as np
import pytest

import kernelkit as kk

program = kk.program("""
#define FULL 0xffffffffu
#define DYNAMIC extern __shared__
extern __shared__ int outer_view[];

template <class T> __device__ T* scratch() { DYNAMIC __align__(16) unsigned char raw[]; return (T*)raw; }

__global__ void reverse(int* x) {
    static __shared__ int fixed[1024], spare[2];
    extern __shared__ int first[], second[];
    const int t = threadIdx.x, last = blockDim.x - 1;
    x += blockIdx.x * blockDim.x;
    fixed[t] = x[t];
    __syncthreads();
    first[t] = fixed[last - t];
    __syncthreads();
    x[t] = second[t] + outer_view[t] + scratch<int>()[t];
}

__global__ void count(int* out, int leave_from) {
    if (threadIdx.x >= leave_from) return;
    const int multiples = __syncthreads_count(threadIdx.x % 3 == 0);
    const int any = __syncthreads_or(threadIdx.x == 40), none = __syncthreads_or(0);
    const int all = __syncthreads_and(1), most = __syncthreads_and(threadIdx.x != 40);
    if (threadIdx.x == 1) out[0] = multiples, out[1] = !!any, out[2] = none, out[3] = !!all, out[4] = most;
}

__global__ void shuffles(long long* out, int amount, int width) {
    const int t = threadIdx.x;
    out += 4 * t;
    out[0] = __shfl_sync(FULL, t, amount, width);
    out[1] = __shfl_up_sync(FULL, (float)t, amount, width);
    out[2] = __shfl_down_sync(FULL, (double)t, amount, width);
    out[3] = __shfl_xor_sync(FULL, (long long)t << 40, amount, width) >> 40;
}

__global__ void collectives(const int* x, unsigned* out) {
    const int v = x[threadIdx.x];
    int same, differs;
    out += 13 * threadIdx.x;
    out[0] = __ballot_sync(FULL, v > 0);
    out[1] = __any_sync(FULL, v == 3), out[2] = __all_sync(FULL, v > -3);
    out[3] = __match_any_sync(FULL, v);
    out[4] = __match_all_sync(FULL, 1.5, &same), out[5] = __match_all_sync(FULL, v, &differs);
    out[6] = 2 * same + differs;
    out[7] = __reduce_add_sync(FULL, v), out[8] = __reduce_min_sync(FULL, v);
    out[9] = __reduce_max_sync(FULL, (unsigned)v), out[10] = __reduce_and_sync(FULL, v | 8);
    out[11] = __reduce_or_sync(FULL, v & 7), out[12] = __reduce_xor_sync(FULL, v);
}

__global__ void divergent(int* out) {
    const int lane = threadIdx.x % 32;
    int v = threadIdx.x;
    if (lane % 2) {
        for (int i = 0; i < 3; ++i) v += __shfl_xor_sync(0xaaaaaaaa, v, 2);
    } else {
        v = __reduce_add_sync(0x55555555, v);
    }
    // Two calls meet if their masks agree, wherever they stand.
    if (lane < 16) v = __shfl_xor_sync(FULL, v, 16); else v = 1000000 + __shfl_xor_sync(FULL, v, 16);
    out[threadIdx.x] = v;
}

__global__ void active(unsigned* out, int n) {
    if (threadIdx.x >= n) return;
    out[threadIdx.x] = __ballot_sync(__activemask(), 1);
}

__global__ void warp_exchange(int* x) {
    __shared__ int slots[64];
    slots[threadIdx.x] = x[threadIdx.x];
    __syncwarp();
    x[threadIdx.x] = slots[threadIdx.x ^ 31];
}

__global__ void named_barrier(int* out) {
    __shared__ int slots[128];
    if (threadIdx.x >= 64) return;
    slots[threadIdx.x] = threadIdx.x;
    __barrier_sync_count(1, 64);
    out[threadIdx.x] = slots[63 - threadIdx.x];
}

__global__ void atomics(int* i, unsigned* u, unsigned long long* l, float* f, double* d) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(i, t), atomicSub(i + 1, 1), atomicMin(i + 2, 5 - t), atomicMin(i + 3, t + 1);
    atomicMax(i + 4, t), atomicOr(u, 1u << t % 20), atomicAnd(u + 1, ~(1u << t % 20)), atomicXor(u + 2, t * 7);
    atomicInc(u + 3, 98), atomicDec(u + 4, 98), atomicAdd_system(l, 1ull << 33);
    atomicMax(l + 1, (unsigned long long)t << 40);
    atomicAdd(f, 0.5f), atomicAdd(d, 0.25);
    for (int old = i[5], seen; (seen = atomicCAS(i + 5, old, old + 2)) != old;) old = seen;
}

__global__ void histogram(const unsigned char* x, int n, unsigned* out) {
    __shared__ unsigned bins[256];
    bins[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) atomicAdd(&bins[x[i]], 1);
    __syncthreads();
    atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}

__global__ void tickets(int* counter, int* out) { out[atomicAdd(counter, 1)] += 1; }

__global__ void subnormals(float* global, float tiny) {
    __shared__ float shared;
    shared = 0;
    atomicAdd(global, tiny), atomicAdd(&shared, tiny);
    global[1] = shared;
}

// Each thread waits for the next one, which a loop in index order would never reach.
__global__ void relay_atomic(int* turn, int* out) {
    const int place = blockDim.x - 1 - threadIdx.x;
    while (atomicAdd(turn, 0) != place) {}
    out[threadIdx.x] = place;
    atomicExch(turn, place + 1);
}

__global__ void locked(int* lock, int* total) {
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    const int old = atomicAdd(total, 0);
    atomicExch(total, old + 1);
    __threadfence();
    atomicExch(lock, 0);
}
""")

volatiles = kk.program("""
__global__ void relay_volatile(volatile int* turn, int* out) {
    const int place = blockDim.x - 1 - threadIdx.x;
    for (;;) if (*turn == place) break;
    out[threadIdx.x] = place;
    __threadfence();
    *turn = place + 1;
}

__global__ void chained_blocks(volatile int* sums) {
    if (threadIdx.x) return;
    int before = 0;
    while (blockIdx.x && !(before = sums[blockIdx.x - 1])) {}
    sums[blockIdx.x] = before + blockIdx.x + 1;
}

// The classic reduction, whose last warp counts on moving in step.
__global__ void in_step(const int* x, int* out) {
    __shared__ int s[64];
    s[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    if (threadIdx.x < 32) {
        volatile int* v = s + threadIdx.x;
        v[0] += v[32]; v[0] += v[16]; v[0] += v[8]; v[0] += v[4]; v[0] += v[2]; v[0] += v[1];
    }
    if (threadIdx.x == 0) *out = s[0];
}
""")


@pytest.mark.parametrize("block", [1, 33, 256, 1024])
def test_static_and_dynamic_shared_memory(device, block):
    x = np.arange(50 * block, dtype=np.int32).reshape(50, block)
    expected = 3 * x[:, ::-1]
    program["reverse"](x, grid=50, block=block, shared=4 * block, device=device)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("present", [100, 64])
def test_counting_barriers_ignore_threads_that_left(device, present):
    out = np.zeros(5, np.int32)
    program["count"](out, present, grid=3, block=100, device=device)
    assert out.tolist() == [len(range(0, present, 3)), 1, 0, 1, 0]


@pytest.mark.parametrize("width", [32, 8, 2])
@pytest.mark.parametrize("amount", [0, 1, 5, 12, 31, 35])
def test_shuffles(device, amount, width):
    out = np.zeros((64, 4), np.int64)
    program["shuffles"](out, amount, width, grid=1, block=64, device=device)
    t = np.arange(64)
    first, step = t - t % width, amount % 32
    up, down, across = t - step, t + step, t ^ step
    expected = [
        first + amount % width,
        np.where(up >= first, up, t),
        np.where(down < first + width, down, t),
        np.where(across < first + width, across, t),
    ]
    np.testing.assert_array_equal(out.T, expected)


def test_votes_match_and_reduce(device):
    x = np.random.default_rng(0).integers(-2, 3, 64, np.int32)
    x[40], x[50] = 3, -3
    out = np.zeros((64, 13), np.uint32)
    program["collectives"](x, out, grid=1, block=64, device=device)
    for thread, row in enumerate(out):
        warp = x[thread // 32 * 32 :][:32]
        lanes = [sum(1 << int(lane) for lane in np.flatnonzero(chosen)) for chosen in (warp > 0, warp == x[thread])]
        expected = [
            lanes[0],
            (warp == 3).any(),
            (warp > -3).all(),
            lanes[1],
            2**32 - 1,
            0,
            2,
            warp.sum(),
            warp.min(),
        ]
        expected += [
            warp.view(np.uint32).max(),
            np.bitwise_and.reduce(warp | 8),
            np.bitwise_or.reduce(warp & 7),
        ]
        assert row.tolist() == [int(value) % 2**32 for value in [*expected, np.bitwise_xor.reduce(warp)]]


def test_divergent_lanes_meet_by_mask(device):
    out = np.zeros(64, np.int32)
    program["divergent"](out, grid=1, block=64, device=device)
    t = np.arange(64)
    values = np.where(t % 2, 4 * (t + (t ^ 2)), t.reshape(2, 32)[:, ::2].sum(1).repeat(32))
    np.testing.assert_array_equal(out, values[t ^ 16] + 1000000 * (t % 32 >= 16))


def test_active_lanes(device):
    out = np.zeros(64, np.uint32)
    program["active"](out, 37, grid=1, block=48, device=device)
    assert out.tolist() == [2**32 - 1] * 32 + [31] * 5 + [0] * 27


def test_warp_and_named_barriers(device):
    x = np.arange(64, dtype=np.int32)
    program["warp_exchange"](x, grid=1, block=64, device=device)
    np.testing.assert_array_equal(x, np.arange(64) ^ 31)
    program["named_barrier"](x, grid=2, block=128, device=device)
    np.testing.assert_array_equal(x, np.arange(64)[::-1])


def test_atomics_across_blocks(device):
    n = 64 * 250
    i, u = np.zeros(6, np.int32), np.array([0, 2**32 - 1, 0, 7, 7], np.uint32)
    wide, single, double = np.zeros(2, np.uint64), np.zeros(1, np.float32), np.zeros(1)
    program["atomics"](i, u, wide, single, double, grid=250, block=64, device=device)
    assert i.tolist() == [n * (n - 1) // 2, -n, 6 - n, 0, n - 1, 2 * n]
    assert u.tolist() == [2**20 - 1, 2**32 - 2**20, np.bitwise_xor.reduce(np.arange(n) * 7), (7 + n) % 99, (7 - n) % 99]
    assert (wide.tolist(), single[0], double[0]) == ([n << 33, (n - 1) << 40], n / 2, n / 4)


def test_shared_atomics(device):
    x, out = np.random.default_rng(0).integers(0, 256, 300_000, np.uint8), np.zeros(256, np.uint32)
    program["histogram"](x, x.size, out, grid=40, block=256, device=device)
    np.testing.assert_array_equal(out, np.bincount(x))


def test_every_ticket_is_given_once(device):
    counter, out = np.zeros(1, np.int32), np.zeros(256 * 200, np.int32)
    program["tickets"](counter, out, threads=out.size, device=device)
    assert (out == 1).all()


def test_float_atomics_flush_subnormals_only_in_global_memory(device):
    out = np.zeros(2, np.float32)
    program["subnormals"](out, 1e-40, grid=1, block=1, device=device)
    assert out.tolist() == [0, np.float32(1e-40)]


@pytest.mark.parametrize("kernel", [program["relay_atomic"], volatiles["relay_volatile"]], ids=["atomic", "volatile"])
def test_a_spinning_thread_lets_its_block_run(device, kernel):
    turn, out = np.zeros(1, np.int32), np.zeros(96, np.int32)
    kernel(turn, out, grid=1, block=96, device=device)
    assert (turn[0], out.tolist()) == (96, list(range(96))[::-1])


def test_a_lock(device):
    lock, total = np.zeros(1, np.int32), np.zeros(1, np.int32)
    program["locked"](lock, total, grid=8, block=64, device=device)
    assert total[0] == 512


def test_a_block_can_wait_for_the_one_before(device):
    sums = np.zeros(500, np.int32)
    volatiles["chained_blocks"](sums, grid=500, block=32, device=device)
    np.testing.assert_array_equal(sums, np.cumsum(np.arange(1, 501)))


def test_a_warp_that_uses_volatile_moves_in_step(device):
    x, out = np.arange(64, dtype=np.int32) ** 2, np.zeros(1, np.int32)
    volatiles["in_step"](x, out, grid=1, block=64, device=device)
    assert out[0] == x.sum()
