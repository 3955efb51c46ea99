"""Cooperative groups."""

import numpy as np
import pytest

import kernelkit as kk

program = kk.program("""
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;

template <int SIZE>
__device__ void use_tile(const float* x, float* out) {
    auto block = cg::this_thread_block();
    auto tile = cg::tiled_partition<SIZE>(block);
    const float v = x[block.thread_rank()];
    out += 9 * block.thread_rank();
    out[0] = tile.thread_rank(), out[1] = tile.meta_group_rank(), out[2] = tile.meta_group_size();
    out[3] = cg::reduce(tile, v, cg::plus<float>());
    out[4] = cg::reduce(tile, v, cg::greater<float>());
    out[5] = cg::inclusive_scan(tile, v);
    out[6] = cg::exclusive_scan(tile, v, cg::plus<float>());
    tile.sync();
    out[7] = tile.shfl(v, SIZE - 1);
    out[8] = tile.any(block.thread_rank() == 70) + 2 * tile.all(block.thread_rank() != 70);
}
__global__ void tiles(const float* x, float* out) {
    use_tile<4>(x, out), use_tile<32>(x, out + 9 * 256), use_tile<128>(x, out + 18 * 256);
}

struct Wide { double a, b, c; };
__global__ void lanes(int* out) {
    const int t = threadIdx.x;
    cg::thread_block_tile<8> tile = cg::tiled_partition<8>(cg::this_thread_block());
    out += 10 * t;
    out[0] = tile.shfl_down(t, 3), out[1] = tile.shfl_up(t, 3), out[2] = tile.shfl_xor(Wide{0, 0, double(t)}, 5).c;
    out[3] = tile.ballot(t % 3 == 0), out[4] = tile.match_any(t / 4);
    auto part = cg::labeled_partition(tile, t % 3);
    out[5] = part.size(), out[6] = part.thread_rank(), out[7] = cg::reduce(part, t, cg::plus<int>());
    out[8] = cg::inclusive_scan(cg::binary_partition(tile, t % 2), 1);
    cg::thread_group quad = cg::tiled_partition(cg::this_thread_block(), 4);
    quad.sync();
    out[9] = 10 * quad.size() + quad.thread_rank();
}

__global__ void aggregated(int* counter, int* out) {
    if (threadIdx.x % 3) return;
    auto group = cg::coalesced_threads();
    int first = 0;
    if (group.thread_rank() == 0) first = atomicAdd(counter, group.size());
    out[group.shfl(first, 0) + group.thread_rank()] += 1;
}

__device__ int total(cg::thread_group group, int* scratch, int v) {
    for (int half = group.size() / 2; half; half /= 2) {
        scratch[group.thread_rank()] = v;
        group.sync();
        if (group.thread_rank() < half) v += scratch[group.thread_rank() + half];
        cg::sync(group);
    }
    return v;
}
__global__ void blocks(const int* x, int* out) {
    __shared__ int copy[64], scratch[64];
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, copy, x + 64 * block.group_index().x, sizeof copy);
    cg::wait(block);
    const int sum = total(block, scratch, copy[63 - block.thread_rank()]);
    if (block.thread_rank() == 0) out[cg::this_grid().thread_rank() / block.size()] = sum;
}

__global__ void whole_grid(int* out) { cg::this_grid().sync(); *out = 1; }
""")


def run_tiles(device, x):
    out = np.zeros((3, 256, 9), np.float32)
    program["tiles"](x, out, grid=1, block=(32, 4, 2), device=device)
    return out


def test_tiles(device):
    x = np.random.default_rng(0).integers(-99, 99, 256).astype(np.float32)
    t = np.arange(256)
    for size, out in zip((4, 32, 128), run_tiles(device, x), strict=True):
        rows = x.reshape(-1, size)
        scan = rows.cumsum(1).ravel()
        expected = [
            t % size,
            t // size,
            np.full(256, 256 // size),
            rows.sum(1)[t // size],
            rows.max(1)[t // size],
        ]
        expected += [scan, scan - x, rows[:, -1][t // size], np.where(t // size == 70 // size, 1, 2)]
        np.testing.assert_array_equal(out.T, expected)


@pytest.mark.gpu
def test_sums_round_as_on_the_gpu():
    x = np.random.default_rng(0).standard_normal(256, np.float32)
    np.testing.assert_array_equal(run_tiles("cpu", x), run_tiles("cuda", x))


def test_groups_of_lanes(device):
    out = np.zeros((64, 10), np.int32)
    program["lanes"](out, grid=1, block=64, device=device)
    for t, row in enumerate(out.tolist()):
        tile, rank = range(t - t % 8, t - t % 8 + 8), t % 8
        part = [other for other in tile if other % 3 == t % 3]
        ballot = sum(1 << other % 8 for other in tile if other % 3 == 0)
        expected = [t + 3 * (rank < 5), t - 3 * (rank >= 3), t ^ 5, ballot, 15 << rank // 4 * 4]
        assert row == [*expected, len(part), part.index(t), sum(part), rank // 2 + 1, 40 + t % 4]


def test_coalesced_threads(device):
    counter, out = np.zeros(1, np.int32), np.zeros(4 * 34, np.int32)
    program["aggregated"](counter, out, grid=4, block=100, device=device)
    assert (out == 1).all()


def test_blocks_as_groups(device):
    x, out = np.arange(256, dtype=np.int32), np.zeros(4, np.int32)
    program["blocks"](x, out, grid=4, block=64, device=device)
    np.testing.assert_array_equal(out, x.reshape(4, 64).sum(1))


def test_a_grid_wide_sync_is_refused(device):
    with pytest.raises(kk.UnsupportedError, match="grid-wide sync"):
        program["whole_grid"](np.zeros(1, np.int32), threads=1, device=device)
