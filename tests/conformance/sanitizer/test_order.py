"""What orders two accesses, beyond the planted bugs."""

import numpy as np
import pytest

import kernelkit as kk

HEAD = """#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void run(int* y, int* flags) {
    __shared__ __align__(8) int s[128], one;
    const int t = threadIdx.x, lane = t % 32, i = blockIdx.x * 128 + t;
"""
LAST_BLOCK = """
    __shared__ bool is_last;
    y[i] = 1; %s
    if (t == 0) is_last = atomicAdd(flags, 1) == gridDim.x - 1;
    __syncthreads();
    if (is_last) for (int k = t; k < 128 * gridDim.x; k += 128) atomicAdd(flags + 1, y[k]);"""
CHAIN = """
    volatile int* ready = flags;
    if (t) return;
    while (*ready < blockIdx.x) {}
    y[blockIdx.x + 1] = y[blockIdx.x] + y[0] + 1; %s
    *ready = blockIdx.x + 1;"""

FREE_OF_RACES = {
    "identical stores": "one = 5; y[0] = 9; y[1 + i] = one;",
    "a flag that some raise": "if (i % 3 == 0) flags[0] = 1;",
    "a loop around atomicCAS": "int old = *y, seen; do old = atomicCAS(y, seen = old, old + 2); while (old != seen);",
    "volatile lanes in step": "s[t] = t; __syncthreads(); volatile int* v = s; if (t < 32) v[t] += v[t + 1];",
    "reads before a shuffle": """s[t] = t; __syncthreads();
        if (t < 32) { int sum = s[t ^ 1]; sum += __shfl_xor_sync(~0u, sum, 1); s[t] = sum; }""",
    "warp barriers in a chain": """s[t] = t;
        if (lane < 2) __syncwarp(3);
        if (lane == 1 || lane == 2) __syncwarp(6);
        if (lane == 2) y[i] = s[t - 2];""",
    "a tile's barrier": "s[t] = t; cg::tiled_partition<8>(cg::this_thread_block()).sync(); y[i] = s[t ^ 7];",
    "a barrier for two warps": "s[t] = t; __barrier_sync_count(1 + t / 64, 64); y[i] = s[t ^ 32];",
    "threads that return": "if (t >= 100) return; s[t] = t; __syncthreads(); y[i] = s[99 - t];",
    "a barrier that counts": "s[t] = t; if (__syncthreads_or(t == 3)) y[i] = s[127 - t];",
    "neighbouring bytes": "char* bytes = (char*)s; bytes[t] = t; ((short*)y)[i] = bytes[t];",
    "words, then bytes": "s[t] = t; __syncthreads(); ((char*)s)[t] += 1; __syncthreads(); y[i] = s[t];",
    "a flag in shared memory": """if (t == 0) one = 0; __syncthreads();
        if (t == 100) s[0] = 4, __threadfence_block(), atomicExch(&one, 1);
        if (t == 0) { while (!atomicAdd(&one, 0)) {} y[i] = s[0]; }""",
    "all fence, then a barrier": LAST_BLOCK % "__threadfence(); __syncthreads();",
    "a barrier, then one fences": LAST_BLOCK % "__syncthreads(); if (t == 0) __threadfence();",
    "the last ticket resets its counter": "if (t == 0 && atomicAdd(flags, 1) == gridDim.x - 1) *flags = 0;",
    "an object with virtual functions": """struct One { __device__ virtual int get() { return 1; } };
        __shared__ One* volatile object;
        if (t == 0) object = new (s) One;
        __syncthreads();
        y[i] = object->get();""",
    "a chain of blocks": CHAIN % "__threadfence();",
}
RACES = {
    "a read that comes before the write": "s[t] = t; y[i] = s[127 - t];",
    "identical stores, and a reader": "if (t < 32) one = 5; y[i] = one;",
    "identical stores, then another": "one = 5; if (t == 127) one = 6;",
    "a shuffle publishes no write": "s[t] = t; y[i] = __shfl_sync(~0u, t, 0); y[i] += s[t ^ 1];",
    "a read after the warp's barrier": "s[t] = t; __syncwarp(); y[i] = s[t ^ 1]; s[t] = 0;",
    "one reader in another warp": """if (t == 0) one = 1; __syncthreads();
        if (t < 8 || t >= 96) y[i] = one;
        __syncwarp(); __nanosleep(1);
        if (t == 0) one = 2;""",
    "a barrier for two other warps": "s[t] = t; __barrier_sync_count(1 + t / 64, 64); y[i] = s[t ^ 64];",
    "a byte of a word": "if (t == 0) y[blockIdx.x] = -1; if (t == 1) ((char*)y)[4 * blockIdx.x + 2] = 1;",
    "a volatile and a plain access": "if (t == 0) *(volatile int*)y = 1; if (t == 1) flags[blockIdx.x] = *y;",
    "one fences, then a barrier": LAST_BLOCK % "if (t == 0) __threadfence(); __syncthreads();",
    "all fence, with no barrier": LAST_BLOCK % "__threadfence();",
    "the first ticket resets its counter": "if (t == 0 && atomicAdd(flags, 1) == 0) *flags = 0;",
    "a chain without fences": CHAIN % "",
    "many read, and the first writes": "flags[1] = y[0]; __syncthreads(); if (i == 128 * gridDim.x - 1) y[0] = 1;",
}


def launch(body, blocks):
    y, flags = np.zeros(128 * blocks + 1, "i4"), np.zeros(blocks + 1, "i4")
    kk.kernel(f"{HEAD}{body}\n}}")(y, flags, grid=blocks, block=128)
    return y, flags


@pytest.mark.parametrize("name", FREE_OF_RACES)
def test_no_false_alarm(name):
    for blocks in (3, 120):  # enough for several workers, too
        with kk.sanitize():
            got = launch(FREE_OF_RACES[name], blocks)
        np.testing.assert_equal(got, launch(FREE_OF_RACES[name], blocks))


@pytest.mark.parametrize("name", RACES)
def test_a_race(name):
    with kk.sanitize(), pytest.raises(kk.KernelFault) as caught:
        launch(RACES[name], blocks=3)
    assert caught.value.kind == "race", caught.value


def test_workers_that_store_the_same_values_at_the_same_time():
    source = "__global__ void k(int* y, int n) { for (int i = threadIdx.x; i < n; i += 32) *(y + i) = i + 1; }"
    for _ in range(5):
        y = np.zeros(1 << 18, "i4")
        with kk.sanitize():
            kk.kernel(source)(y, y.size, grid=8, block=32)
        assert (y == np.arange(1, y.size + 1)).all()


def test_a_warp_operation_that_waits_for_lanes_at_a_barrier():
    with kk.sanitize(), pytest.raises(kk.KernelFault, match="can never end") as caught:
        launch("if (lane < 16) __syncwarp();\n __syncthreads();", blocks=1)
    assert (caught.value.kind, caught.value.line) == ("divergent-barrier", 6)
