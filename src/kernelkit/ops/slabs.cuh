// What the tensor-core matmuls share: how a tile lies in shared memory, and how its sums get out.
//
// A slab is 64 rows of 64 elements, with its rows along the operand's axis that is contiguous in memory. A row is eight
// pieces of 16 bytes, and piece p of row r lies in place p ^ (r % 8). So eight rows of a column are in different banks.
// The bulk tensor copy engine and wgmma know this order as the 128-byte swizzle.
#pragma once

#include "product.h"

constexpr int SLAB = 64, SLAB_BYTES = 2 * SLAB * SLAB, STAGING_BYTES = 16 * 2 * SLAB;

__device__ inline int place_of(int row, int piece) { return row * 2 * SLAB + (piece ^ (row % 8)) * 16; }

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
    const int64_t column = left + lane % 8 * 8;
    const int length = at_most(8, product.b.count - column);
#pragma unroll 1
    for (int row = lane / 8; row < at_most(16, product.a.count - top); row += 4) {
        const Run run = {(top + row) * product.row_stride + column * product.column_stride, product.column_stride,
                         length};
        store(matrix, run, *reinterpret_cast<const Pack<T, 8>*>(staging + place_of(row, lane % 8)));
    }
    __syncwarp();
}
