// The matmul of 16-bit floats on Hopper, in tiles of ROWS x COLUMNS. Four warps multiply each 64 rows.
//
// The CLUSTER blocks of a cluster take tiles below each other, and each loads its share of b for all of them.
#include "slice_ring.cuh"

#ifndef ROWS
#define ROWS 128
#define COLUMNS 256
#define STAGES 4
#define CLUSTER 2
#endif

constexpr int A_SLABS = ROWS / SLAB, B_SLABS = COLUMNS / SLAB, CONSUMER_WARPS = 4 * A_SLABS;
typedef SliceRing<(A_SLABS + B_SLABS) * SLAB_BYTES, STAGES, CLUSTER> Ring;

// Where a slab of operand 0 or 1 is in its tensor map. The map has one matrix along an axis that is broadcast.
template <bool ALONG_INNER>
__device__ int4 corner(const Product<2>& product, int operand, int2 matrix, int line, int depth) {
    const int outer = product.batch.axis[0].stride[operand] ? matrix.x : 0;
    const int inner = product.batch.axis[1].stride[operand] ? matrix.y : 0;
    return {ALONG_INNER ? depth : line, ALONG_INNER ? line : depth, inner, outer};
}

template <bool A_ALONG_INNER, bool B_ALONG_INNER>
__device__ void produce(Ring& ring, const CUtensorMap& a, const CUtensorMap& b, const Product<2>& product, Tile tile) {
    const int2 matrix = {int(tile.matrix / product.batch.axis[1].extent),
                         int(tile.matrix % product.batch.axis[1].extent)};
    for (int depth = 0; depth < product.inner; depth += SLAB, ring.advance()) {
        ring.begin_filling();
        for (int slab = 0; slab < A_SLABS; ++slab) {
            const int4 at = corner<A_ALONG_INNER>(product, 0, matrix, tile.row + slab * SLAB, depth);
            load_box<1>(ring.slabs() + slab * SLAB_BYTES, a, at, ring.full());
        }
        for (int turn = 0; turn < B_SLABS; turn += CLUSTER) {
            const int slab = turn + blockIdx.x % CLUSTER;
            const int4 at = corner<B_ALONG_INNER>(product, 1, matrix, tile.column + slab * SLAB, depth);
            load_box<CLUSTER>(ring.slabs() + (A_SLABS + slab) * SLAB_BYTES, b, at, ring.full());
        }
    }
}

template <bool A_ALONG_INNER, bool B_ALONG_INNER, typename T>
__device__ void consume(Ring& ring, int warp, char* shared, T* out, const Product<2>& product, Tile tile) {
    float sums[COLUMNS / 8][4] = {};
    Ring before = ring;
    pin(sums);
    for (int depth = 0; depth < product.inner; depth += SLAB, before = ring, ring.advance()) {
        ring.await_slice();
        const uint64_t a = describe(ring.slabs() + warp / 4 * SLAB_BYTES),
                       b = describe(ring.slabs() + A_SLABS * SLAB_BYTES);
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < SLAB; k += 16)
            wgmma<A_ALONG_INNER, B_ALONG_INNER>(out, sums, deeper<A_ALONG_INNER>(a, k), deeper<B_ALONG_INNER>(b, k));
        wgmma_commit();
        // This slice keeps the tensor cores busy while the one before goes back.
        wgmma_wait<1>();
        if (depth) before.hand_back();
    }
    wgmma_wait<0>();
    pin(sums);
    before.hand_back();

    char* staging = shared + Ring::BYTES + warp * STAGING_BYTES;
    T* matrix = out + locate<1, false>(product.batch, tile.matrix).of[2].offset;
#pragma unroll
    for (int slab = 0; slab < B_SLABS; ++slab)
        store_sums(sums + 8 * slab, staging, matrix, product, tile.row + 16 * warp, tile.column + slab * SLAB);
}

template <typename T, bool A_ALONG_INNER, bool B_ALONG_INNER>
__global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(32 * CONSUMER_WARPS + 32, 1)
    matmul(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, T* out,
           const __grid_constant__ Product<2> product) {
    extern __shared__ __align__(1024) char shared[];
    Ring ring = Ring::open(shared, CONSUMER_WARPS);
    const int warp = warp_number();
    for (int64_t index = blockIdx.x / CLUSTER; index < product.tiles; index += gridDim.x / CLUSTER) {
        Tile tile = tile_at<CLUSTER * ROWS, COLUMNS>(product, index);
        tile.row += blockIdx.x % CLUSTER * ROWS;
        if (warp < CONSUMER_WARPS) consume<A_ALONG_INNER, B_ALONG_INNER>(ring, warp, shared, out, product, tile);
        else if (threadIdx.x % 32 == 0) produce<A_ALONG_INNER, B_ALONG_INNER>(ring, a, b, product, tile);
    }
    ring.close();
}
