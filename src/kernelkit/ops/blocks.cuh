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
struct Left;

struct alignas(16) Right {
    unsigned quarters[4];

    __device__ inline Left as_left() const;
};

struct Left {
    unsigned quarters[4];

    __device__ Right as_right() const { return {quarters[0], quarters[2], quarters[1], quarters[3]}; }
};

__device__ inline Left Right::as_left() const { return {quarters[0], quarters[2], quarters[1], quarters[3]}; }

template <int PITCH>
__device__ Left load_left(const bfloat16 (*rows)[PITCH], int row_block, int column_block) {
    Left left;
    kernelkit::ldmatrix(left.quarters,
                        &rows[16 * row_block + own_lane() % 16][16 * column_block + own_lane() / 16 * 8]);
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

// These two are for the transpose of the 16 rows from `first` on.
__device__ inline Left load_left_transposed(const bfloat16* first, int pitch) {
    Left left;
    kernelkit::ldmatrix_trans(left.quarters, first + (own_lane() % 8 + own_lane() / 16 * 8) * pitch + (own_lane() & 8));
    return left;
}

__device__ inline void store_transposed(bfloat16* first, int pitch, const Left& left) {
    const unsigned* quarters = left.quarters;
#if __CUDA_ARCH__ >= 900 && !defined(__KERNELKIT_CPU__)
    const unsigned row =
        __cvta_generic_to_shared(first + (own_lane() % 8 + own_lane() / 16 * 8) * pitch + (own_lane() & 8));
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                 : : "r"(row), "r"(quarters[0]), "r"(quarters[1]), "r"(quarters[2]), "r"(quarters[3]) : "memory");
#else
#pragma unroll
    for (int n = 0; n < 4; ++n)
        *reinterpret_cast<unsigned*>(first + (n / 2 * 8 + own_lane() / 4) * pitch + n % 2 * 8 + own_lane() % 4 * 2) =
            kernelkit::movmatrix_trans(quarters[n]);
#endif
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

// A block in two parts, as a right factor that each lane keeps in shared memory for the same lane of other warps.
struct PreciseRight {
    Right parts[2][32];

    __device__ void store(const Block& block) {
        parts[0][own_lane()] = block.rounded().as_right();
        parts[1][own_lane()] = block.remainder().rounded().as_right();
    }

    // `sum += (left + remainder) * this^T`, without the product of the two small parts.
    __device__ void multiply_into(Block& sum, const Left& left, const Left* remainder) const {
        const Right rounded = parts[0][own_lane()], rest = parts[1][own_lane()];
        sum.add_product(left, rounded);
        sum.add_product(left, rest);
        if (remainder) sum.add_product(*remainder, rounded);
    }
};
