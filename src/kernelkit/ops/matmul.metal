// The matmul for any GPU, types and strides, in true float32.
//
// A threadgroup computes a tile of SIDE x SIDE. Its 16 x 16 threads each keep squares of 4 x 4, which lie 64 apart. The
// operands pass through threadgroup memory in slices of DEPTH; the next slice is loaded while this one is multiplied.
#include <metal_stdlib>

#include "product.h"

using namespace metal;

#ifndef SIDE
#define SIDE 128
#define DEPTH 8
#endif

enum { THREADS = 256, SQUARES = SIDE / 64, ROUNDS = SIDE * DEPTH / 4 / THREADS, PITCH = SIDE + 4 };

// A thread's share of a slice of one operand. Its packs follow the axis that is closer in memory.
template <typename T, bool ALONG_INNER>
struct Loader {
    enum { PACKS_IN_ROW = (ALONG_INNER ? DEPTH : SIDE) / 4, ROWS_IN_ROUND = THREADS / PACKS_IN_ROW };

    const device T* next;
    Lines lines;
    int line, depth, lines_left;
    Pack<T, 4> packs[ROUNDS];

    Loader(const device T* matrix, Lines of_matrix, long first_line, uint self) : lines(of_matrix) {
        const int along = self % PACKS_IN_ROW * 4, row = self / PACKS_IN_ROW;
        line = ALONG_INNER ? row : along, depth = ALONG_INNER ? along : row;
        lines_left = at_most(SIDE, lines.count - first_line) - line;
        next = matrix + (first_line + line) * lines.stride + depth * lines.inner_stride;
    }

    // For a slice that is all there, in an operand that is tidy.
    void load_whole() {
        const long pitch = ALONG_INNER ? lines.stride : lines.inner_stride;
        for (int round = 0; round < ROUNDS; ++round)
            packs[round] = *(const device Pack<T, 4>*)(next + round * ROWS_IN_ROUND * pitch);
        next += ALONG_INNER ? DEPTH : DEPTH * pitch;
    }

    void load_any(int inner_left) {
        for (int round = 0; round < ROUNDS; ++round) {
            const int row = round * ROWS_IN_ROUND, depth_left = inner_left - depth;
            const Run run = ALONG_INNER
                                ? Run{row * lines.stride, lines.inner_stride, row < lines_left ? depth_left : 0}
                                : Run{row * lines.inner_stride, lines.stride, row < depth_left ? lines_left : 0};
            for (int i = 0; i < 4; ++i)
                packs[round].lane[i] = i < run.length ? next[run.offset + i * run.stride] : T(0);
        }
        next += DEPTH * lines.inner_stride;
    }

    void put(threadgroup float* slice) const {
        for (int round = 0; round < ROUNDS; ++round) {
            const Pack<float, 4> values = convert_each<float>(packs[round]);
            const int row = round * ROWS_IN_ROUND;
            if (!ALONG_INNER) *(threadgroup Pack<float, 4>*)(slice + (depth + row) * PITCH + line) = values;
            if (ALONG_INNER)
                for (int i = 0; i < 4; ++i) slice[(depth + i) * PITCH + line + row] = values.lane[i];
        }
    }
};

// TIDY says that every pack of both operands is adjacent and aligned.
template <typename A, typename B, typename Out, bool A_ALONG_INNER, bool B_ALONG_INNER, bool TIDY, int RANK>
[[max_total_threads_per_threadgroup(2 * THREADS)]]  // limits the registers, so that two groups are resident
kernel void matmul(const device A* a, const device B* b, device Out* out, constant Product<RANK>& product,
                   uint group [[threadgroup_position_in_grid]], uint groups [[threadgroups_per_grid]],
                   uint self [[thread_index_in_threadgroup]]) {
    threadgroup Pack<float, 4> slices[2][2][DEPTH * PITCH / 4];  // two turns of two operands
    // A SIMD group is 4 x 8 threads, which reads threadgroup memory in the fewest accesses.
    const int down = self / 64 * 4 + self % 32 / 8, across = self / 32 % 2 * 8 + self % 8;

    for (long index = group; index < product.tiles; index += groups) {
        const Tile tile = tile_at<SIDE, SIDE>(product, index);
        const Runs<3> starts = locate<1, false>(product.batch, tile.matrix);
        Loader<A, A_ALONG_INNER> left(a + starts.of[0].offset, product.a, tile.row, self);
        Loader<B, B_ALONG_INNER> right(b + starts.of[1].offset, product.b, tile.column, self);
        const bool is_whole = TIDY && tile.row + SIDE <= product.a.count && tile.column + SIDE <= product.b.count;
        Pack<float, 4> sums[4 * SQUARES][SQUARES] = {};

        int turn = 0;
        for (long inner_left = product.inner; inner_left > -DEPTH; inner_left -= DEPTH, turn ^= 1) {
            if (is_whole && inner_left >= DEPTH) left.load_whole(), right.load_whole();
            else left.load_any(at_most(DEPTH, inner_left)), right.load_any(at_most(DEPTH, inner_left));
            if (inner_left < product.inner) {
#pragma unroll
                for (int k = 0; k < DEPTH; ++k) {
                    Pack<float, 4> rows[SQUARES], columns[SQUARES];
                    for (int s = 0; s < SQUARES; ++s) {
                        rows[s] = slices[turn ^ 1][0][k * PITCH / 4 + 16 * s + down];
                        columns[s] = slices[turn ^ 1][1][k * PITCH / 4 + 16 * s + across];
                    }
                    for (int r = 0; r < 4 * SQUARES; ++r)
                        for (int c = 0; c < 4 * SQUARES; ++c)
                            sums[r][c / 4].lane[c % 4] += rows[r / 4].lane[r % 4] * columns[c / 4].lane[c % 4];
                }
            }
            left.put((threadgroup float*)slices[turn][0]);
            right.put((threadgroup float*)slices[turn][1]);
            BARRIER();
        }

#pragma unroll
        for (int r = 0; r < 4 * SQUARES; ++r) {
            const long row = tile.row + r / 4 * 64 + 4 * down + r % 4;
            for (int s = 0; s < SQUARES; ++s) {
                const long column = tile.column + 64 * s + 4 * across;
                const long offset = starts.of[2].offset + row * product.row_stride + column * product.column_stride;
                const int length = row < product.a.count ? at_most(4, product.b.count - column) : 0;
                store(out, Run{offset, product.column_stride, length}, convert_each<Out>(sums[r][s]));
            }
        }
    }
}
