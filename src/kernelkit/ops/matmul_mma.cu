// The matmul of 16-bit floats on the tensor cores of sm_80 and later, for operands with one contiguous axis.
//
// A block computes SIDE x SIDE sums, and each warp WARP_ROWS x 64 of them. STAGES slices of the operands, 64 deep, are in
// shared memory or on their way there.
#include <kernelkit/mma.cuh>

#include "slabs.cuh"

#ifndef SIDE
#define SIDE 128
#define WARP_ROWS 32
#define STAGES 3
#endif

constexpr int SLABS = SIDE / SLAB, THREADS = 32 * SLABS * SIDE / WARP_ROWS, OPERAND_BYTES = SLABS * SLAB_BYTES;

// The 16 bytes that start `shift` bytes into 32, for an even shift.
__device__ inline uint4 shifted(uint4 low, uint4 high, unsigned shift) {
    unsigned words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    for (int i = 0; i < 6; ++i) words[i] = shift & 8 ? words[i + 2] : words[i];
    for (int i = 0; i < 5; ++i) words[i] = shift & 4 ? words[i + 1] : words[i];
    for (int i = 0; i < 4; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], shift % 4 * 8);
    return {words[0], words[1], words[2], words[3]};
}

// Brings slices of one operand into shared memory, with zeros past its edges. A thread always has the same piece of
// rows that are THREADS / 8 apart.
template <typename T, bool ALONG_INNER, bool ALIGNED>
struct Operand {
    static constexpr int APART = THREADS / 8, ROUNDS = SLAB / APART;

    const T* matrix;
    int64_t first_line, pitch, height, width;  // the last three as it lies in memory

    __device__ Operand(const T* matrix, Lines lines, int64_t inner, int64_t first_line)
        : matrix(matrix), first_line(first_line), pitch(ALONG_INNER ? lines.stride : lines.inner_stride),
          height(ALONG_INNER ? lines.count : inner), width(ALONG_INNER ? inner : lines.count) {}

    __device__ void fill(char* slabs, int64_t depth) const {
        const int own_row = threadIdx.x / 8, piece = threadIdx.x % 8;
#pragma unroll
        for (int slab = 0; slab < SLABS; ++slab) {
            const int64_t line = first_line + slab * SLAB;
            const int64_t row = (ALONG_INNER ? line : depth) + own_row, column = (ALONG_INNER ? depth : line) + 8 * piece;
            const int rows = at_most(SLAB, height - row), length = at_most(8, width - column);
            const T* source = matrix + row * pitch + column;
            char* target = slabs + slab * SLAB_BYTES + place_of(own_row, piece);
            if (ALIGNED) copy(target, source, rows, length);
            else if (column >= 8 && column + 16 <= width) copy_shifted(target, source, rows);
            else copy_singly(target, source, rows, length);
        }
    }

    __device__ void copy(char* target, const T* source, int rows, int length) const {
#pragma unroll
        for (int row = 0; row < SLAB; row += APART) {
            const bool is_there = row < rows && length > 0;
            kernelkit::cp_async<16>(target + row * 2 * SLAB, is_there ? source + row * pitch : matrix, is_there ? 2 * length : 0);
        }
    }

    // Rows of an odd size start anywhere. Two aligned loads cover a piece, and reach only into its neighbours.
    __device__ void copy_shifted(char* target, const T* source, int rows) const {
        const unsigned shift = reinterpret_cast<uint64_t>(source) % 16;  // APART rows further it is the same
        uint4 low[ROUNDS] = {}, high[ROUNDS] = {};
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            const uint4* aligned = reinterpret_cast<const uint4*>(source + round * APART * pitch - shift / 2);
            if (round * APART < rows) low[round] = aligned[0], high[round] = aligned[1];
        }
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round)
            *reinterpret_cast<uint4*>(target + round * APART * 2 * SLAB) = shifted(low[round], high[round], shift);
    }

    __device__ void copy_singly(char* target, const T* source, int rows, int length) const {
#pragma unroll 2
        for (int row = 0; row < SLAB; row += APART) {
            const Run run = {row * pitch, 1, row < rows ? length : 0};
            *reinterpret_cast<Pack<T, 8>*>(target + row * 2 * SLAB) = load<8>(source, run, T(0.0f));
        }
    }

    // 16 lines by 16 of the depth, as four matrices whose rows are lines. LINES_FIRST orders them as mma takes its a.
    template <bool LINES_FIRST>
    __device__ static void read(unsigned (&matrices)[4], const char* slabs, int line, int depth) {
        const int lane = threadIdx.x % 32, first = lane / 8 % 2 * 8, second = lane / 16 * 8;
        const char* slab = slabs + line / SLAB * SLAB_BYTES;
        line = line % SLAB + (LINES_FIRST ? first : second), depth += LINES_FIRST ? second : first;
        if (ALONG_INNER) kernelkit::ldmatrix(matrices, slab + place_of(line + lane % 8, depth / 8));
        else kernelkit::ldmatrix_trans(matrices, slab + place_of(depth + lane % 8, line / 8));
    }
};

template <typename T, bool A_ALONG_INNER, bool B_ALONG_INNER, bool A_ALIGNED, bool B_ALIGNED, int RANK>
__global__ void __launch_bounds__(THREADS, 2)
    matmul(const T* __restrict__ a, const T* __restrict__ b, T* out, Product<RANK> product) {
    extern __shared__ __align__(128) char stages[];
    const int warp = threadIdx.x / 32, top = warp / SLABS * WARP_ROWS, left = warp % SLABS * SLAB;

    for (int64_t index = blockIdx.x; index < product.tiles; index += gridDim.x) {
        const Tile tile = tile_at<SIDE, SIDE>(product, index);
        const Runs<3> starts = locate<1, false>(product.batch, tile.matrix);
        const Operand<T, A_ALONG_INNER, A_ALIGNED> first(a + starts.of[0].offset, product.a, product.inner, tile.row);
        const Operand<T, B_ALONG_INNER, B_ALIGNED> second(b + starts.of[1].offset, product.b, product.inner, tile.column);
        float sums[WARP_ROWS / 16][8][4] = {};

        // A turn fills one stage, and multiplies the next, which was filled STAGES - 1 turns ago.
        int filling = 0;
        for (int64_t depth = 0; depth < product.inner + (STAGES - 1) * SLAB; depth += SLAB) {
            kernelkit::cp_async_wait<STAGES - 2>();
            __syncthreads();
            if (depth < product.inner) {
                first.fill(stages + filling * 2 * OPERAND_BYTES, depth);
                second.fill(stages + (filling * 2 + 1) * OPERAND_BYTES, depth);
            }
            kernelkit::cp_async_commit();
            filling = filling == STAGES - 1 ? 0 : filling + 1;
            if (depth < (STAGES - 1) * SLAB) continue;

            const char* ready = stages + filling * 2 * OPERAND_BYTES;
#pragma unroll
            for (int k = 0; k < SLAB; k += 16) {
                unsigned rows[WARP_ROWS / 16][4];
                for (int r = 0; r < WARP_ROWS / 16; ++r) first.template read<true>(rows[r], ready, top + 16 * r, k);
#pragma unroll
                for (int c = 0; c < 8; c += 2) {
                    unsigned columns[4];
                    second.template read<false>(columns, ready + OPERAND_BYTES, left + 8 * c, k);
                    for (int r = 0; r < WARP_ROWS / 16; ++r) {
                        kernelkit::mma_m16n8k16<T>(sums[r][c], rows[r], {columns[0], columns[1]});
                        kernelkit::mma_m16n8k16<T>(sums[r][c + 1], rows[r], {columns[2], columns[3]});
                    }
                }
            }
        }

        __syncthreads();
#pragma unroll
        for (int r = 0; r < WARP_ROWS / 16; ++r)
            store_sums(sums[r], stages + warp * STAGING_BYTES, out + starts.of[2].offset, product,
                       tile.row + top + 16 * r, tile.column + left);
    }
}
