// 16x16 blocks of a matrix, spread over a warp's registers as the tensor cores want them.
#pragma once

#include <kernelkit/mma.cuh>

using bfloat16 = __nv_bfloat16;

__device__ inline int own_lane() { return threadIdx.x % 32; }

__device__ inline unsigned packed(float low, float high) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const unsigned&>(pair);
}

__device__ inline float low_half(unsigned pair) { return __uint_as_float(pair << 16); }
__device__ inline float high_half(unsigned pair) { return __uint_as_float(pair & 0xffff0000); }

// The factors of left * right^T, in bfloat16. The two kinds order their four quarters differently.
struct alignas(16) Right {
    unsigned quarters[4];
};

struct Left {
    unsigned quarters[4];

    __device__ Right as_right() const { return {quarters[0], quarters[2], quarters[1], quarters[3]}; }
};

template <int PITCH>
__device__ Left load_left(const bfloat16 (*rows)[PITCH], int row_block, int column_block) {
    Left left;
    kernelkit::ldmatrix(left.quarters, &rows[16 * row_block + own_lane() % 16][16 * column_block + own_lane() / 16 * 8]);
    return left;
}

template <int PITCH>
__device__ Right load_right(const bfloat16 (*rows)[PITCH], int row_block, int column_block) {
    const int row = own_lane() % 8 + own_lane() / 16 * 8, column = own_lane() & 8;
    Right right;
    kernelkit::ldmatrix(right.quarters, &rows[16 * row_block + row][16 * column_block + column]);
    return right;
}

template <int PITCH>
__device__ Right load_right_transposed(const bfloat16 (*rows)[PITCH], int row_block, int column_block) {
    Right right;
    kernelkit::ldmatrix_trans(right.quarters,
                              &rows[16 * row_block + own_lane() % 16][16 * column_block + own_lane() / 16 * 8]);
    return right;
}

// In float32. A lane has eight of its elements.
struct Block {
    float halves[2][4];

    __device__ float& operator[](int element) { return halves[element / 4][element % 4]; }
    __device__ float operator[](int element) const { return halves[element / 4][element % 4]; }
    __device__ static int row(int element) { return own_lane() / 4 + element / 2 % 2 * 8; }
    __device__ static int column(int element) { return own_lane() % 4 * 2 + element % 2 + element / 4 * 8; }

    __device__ void add_product(const Left& left, const Right& right) {
        kernelkit::mma_m16n8k16<bfloat16>(halves[0], left.quarters, {right.quarters[0], right.quarters[1]});
        kernelkit::mma_m16n8k16<bfloat16>(halves[1], left.quarters, {right.quarters[2], right.quarters[3]});
    }

    __device__ static Block widened(const Left& left) {
        Block block;
#pragma unroll
        for (int pair = 0; pair < 4; ++pair)
            block[2 * pair] = low_half(left.quarters[pair]), block[2 * pair + 1] = high_half(left.quarters[pair]);
        return block;
    }

    __device__ Left rounded() const {
        Left left;
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) left.quarters[pair] = packed((*this)[2 * pair], (*this)[2 * pair + 1]);
        return left;
    }

    // What rounding loses. A second product with that brings the precision from 8 bits to 16.
    __device__ Block remainder() const { return *this - widened(rounded()); }

    __device__ Block operator-(const Block& other) const {
        Block difference;
#pragma unroll
        for (int element = 0; element < 8; ++element) difference[element] = (*this)[element] - other[element];
        return difference;
    }

    // `factors` has one for each column, and is aligned to 8 bytes.
    __device__ Block times_columns(const float* factors) const {
        Block product;
#pragma unroll
        for (int element = 0; element < 8; element += 2) {
            const float2 pair = *reinterpret_cast<const float2*>(factors + column(element));
            product[element] = (*this)[element] * pair.x, product[element + 1] = (*this)[element + 1] * pair.y;
        }
        return product;
    }
};
