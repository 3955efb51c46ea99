// What the tensor-core matmuls share: how a tile lies in shared memory, and how its sums get out.
//
// A slab is 64 rows of 64 elements, with its rows along the operand's axis that is contiguous in memory. A row is eight
// pieces of 16 bytes, and piece p of row r lies in place p ^ (r % 8). So eight rows of a column are in different banks.
// The bulk tensor copy engine and wgmma know this order as the 128-byte swizzle.
#pragma once

#include "product.h"

constexpr int SLAB = 64, SLAB_BYTES = 2 * SLAB * SLAB, STAGING_BYTES = 16 * 2 * SLAB;

__device__ inline int place_of(int row, int piece) { return row * 2 * SLAB + (piece ^ (row % 8)) * 16; }

// From one row of an operand to the next, as it lies in memory.
template <bool ALONG_INNER>
__device__ inline int64_t pitch_of(Lines lines) {
    return ALONG_INNER ? lines.stride : lines.inner_stride;
}

// A warp stores 16 x 64 sums, which it holds as the tensor cores leave them. They pass through its own STAGING_BYTES of
// shared memory, so that each lane writes 16 bytes and each row is one request.
template <typename T, int RANK>
__device__ inline void store_sums(const float (*sums)[4], char* staging, T* matrix, const Product<RANK>& product,
                                  int64_t top, int64_t left) {
    if (top >= product.a.count || left >= product.b.count) return;
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int piece = 0; piece < 8; ++piece) {
        for (int lower = 0; lower < 2; ++lower) {
            const Pack<T, 2> pair = {{T(sums[piece][2 * lower]), T(sums[piece][2 * lower + 1])}};
            *reinterpret_cast<Pack<T, 2>*>(staging + place_of(lane / 4 + 8 * lower, piece) + lane % 4 * 4) = pair;
        }
    }
    __syncwarp();
    matrix += top * product.row_stride + left * product.column_stride;
    const int rows = at_most(16, product.a.count - top), columns = at_most(SLAB, product.b.count - left);
    const bool is_aligned = (reinterpret_cast<uint64_t>(matrix) / 2 | product.row_stride | columns) % 8 == 0;
    if (product.column_stride == 1 && is_aligned) {
        const int piece = lane % 8;
#pragma unroll 1
        for (int row = lane / 8; row < rows && 8 * piece < columns; row += 4)
            reinterpret_cast<Granule*>(matrix + row * product.row_stride)[piece] =
                *reinterpret_cast<const Granule*>(staging + place_of(row, piece));
    } else {
        // Elements go one by one, and so neighbouring lanes take neighbours.
#pragma unroll 1
        for (int column = lane; column < columns; column += 32) {
            T* target = matrix + column * product.column_stride;
            T held[16];
            for (int row = 0; row < 16; ++row)
                held[row] = reinterpret_cast<const T*>(staging + place_of(row, column / 8))[column % 8];
            for (int row = 0; row < 16; ++row, target += product.row_stride)
                if (row < rows) *target = held[row];
        }
    }
    __syncwarp();
}
