// The matmul of 16-bit floats on the tensor cores of sm_80 and later, for operands with one contiguous axis.
//
// A block computes SIDE x SIDE sums, and each warp WARP_ROWS x 64 of them. STAGES slices of the operands, 64 deep, are
// in shared memory or on their way there.
#include "slab_loader.cuh"

#ifndef SIDE
#define SIDE 128
#define WARP_ROWS 32
#define STAGES 3
#endif

constexpr int SLABS = SIDE / SLAB, THREADS = 32 * SLABS * SIDE / WARP_ROWS, OPERAND_BYTES = SLABS * SLAB_BYTES;

template <typename T, bool ALONG_INNER, int ALIGNMENT>
__device__ void fill(char* slabs, const Loader<T, THREADS, ALONG_INNER, ALIGNMENT>& loader, int64_t depth) {
    if constexpr (ALIGNMENT >= 4) {
        for (int slab = 0; slab < SLABS; ++slab) loader.copy_async(slabs + slab * SLAB_BYTES, slab, depth);
    } else if (!loader.is_inside(SLABS, depth)) {
        loader.copy_anywhere(slabs, SLABS, depth);
    } else {
        decltype(loader.start_inside(0, 0)) pending[SLABS];
#pragma unroll
        for (int slab = 0; slab < SLABS; ++slab) pending[slab] = loader.start_inside(slab, depth);
#pragma unroll
        for (int slab = 0; slab < SLABS; ++slab) loader.finish(slabs + slab * SLAB_BYTES, pending[slab]);
    }
}

// 16 lines by 16 of the depth, as four matrices whose rows are lines. LINES_FIRST orders them as mma takes its a.
template <bool ALONG_INNER, bool LINES_FIRST>
__device__ void read(unsigned (&matrices)[4], const char* slabs, int line, int depth) {
    const int lane = threadIdx.x % 32, first = lane / 8 % 2 * 8, second = lane / 16 * 8;
    const char* slab = slabs + line / SLAB * SLAB_BYTES;
    line = line % SLAB + (LINES_FIRST ? first : second), depth += LINES_FIRST ? second : first;
    if (ALONG_INNER) kernelkit::ldmatrix(matrices, slab + place_of(line + lane % 8, depth / 8));
    else kernelkit::ldmatrix_trans(matrices, slab + place_of(depth + lane % 8, line / 8));
}

template <typename T, bool A_ALONG_INNER, bool B_ALONG_INNER, int A_ALIGNMENT, int B_ALIGNMENT, int RANK>
__global__ void __launch_bounds__(THREADS, 2)
    matmul(const T* __restrict__ a, const T* __restrict__ b, T* out, Product<RANK> product) {
    extern __shared__ __align__(128) char stages[];
    const int warp = threadIdx.x / 32, top = warp / SLABS * WARP_ROWS, left = warp % SLABS * SLAB;

    for (int64_t index = blockIdx.x; index < product.tiles; index += gridDim.x) {
        const Tile tile = tile_at<SIDE, SIDE>(product, index);
        const Runs<3> starts = locate<1, false>(product.batch, tile.matrix);
        const Loader<T, THREADS, A_ALONG_INNER, A_ALIGNMENT> first(a + starts.of[0].offset, product.a, product.inner,
                                                                 tile.row, threadIdx.x);
        const Loader<T, THREADS, B_ALONG_INNER, B_ALIGNMENT> second(b + starts.of[1].offset, product.b, product.inner,
                                                                  tile.column, threadIdx.x);
        float sums[WARP_ROWS / 16][8][4] = {};

        // A turn fills one stage, and multiplies the next, which was filled STAGES - 1 turns ago.
        int filling = 0;
        for (int64_t depth = 0; depth < product.inner + (STAGES - 1) * SLAB; depth += SLAB) {
            kernelkit::cp_async_wait<STAGES - 2>();
            __syncthreads();
            if (depth < product.inner) {
                fill(stages + filling * 2 * OPERAND_BYTES, first, depth);
                fill(stages + (filling * 2 + 1) * OPERAND_BYTES, second, depth);
            }
            kernelkit::cp_async_commit();
            filling = filling == STAGES - 1 ? 0 : filling + 1;
            if (depth < (STAGES - 1) * SLAB) continue;

            const char* ready = stages + filling * 2 * OPERAND_BYTES;
#pragma unroll
            for (int k = 0; k < SLAB; k += 16) {
                unsigned rows[WARP_ROWS / 16][4];
                for (int r = 0; r < WARP_ROWS / 16; ++r) read<A_ALONG_INNER, true>(rows[r], ready, top + 16 * r, k);
#pragma unroll
                for (int c = 0; c < 8; c += 2) {
                    unsigned columns[4];
                    read<B_ALONG_INNER, false>(columns, ready + OPERAND_BYTES, left + 8 * c, k);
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
