// The matmul of 16-bit floats on Hopper. One thread has the copy engine fill the ring of slice_ring.cuh.
//
// The CLUSTER blocks of a cluster take tiles below each other, and each loads its share of b for all of them.
#include "slice_ring.cuh"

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
        ring.empty().wait(ring.lap ^ 1);
        ring.full().arrive_expecting(STAGE_BYTES);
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

template <typename T, bool A_ALONG_INNER, bool B_ALONG_INNER>
__global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(32 * CONSUMER_WARPS + 32, 1)
    matmul(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, T* out,
           const __grid_constant__ Product<2> product) {
    extern __shared__ __align__(1024) char shared[];
    Ring ring = open_ring(shared, 1);
    const int warp = warp_number();
    for (int64_t index = blockIdx.x / CLUSTER; index < product.tiles; index += gridDim.x / CLUSTER) {
        Tile tile = tile_at<CLUSTER * ROWS, COLUMNS>(product, index);
        tile.row += blockIdx.x % CLUSTER * ROWS;
        if (warp < CONSUMER_WARPS) consume<A_ALONG_INNER, B_ALONG_INNER>(ring, warp, shared, out, product, tile);
        else if (threadIdx.x % 32 == 0) produce<A_ALONG_INNER, B_ALONG_INNER>(ring, a, b, product, tile);
    }
    // No block may leave while another can still signal its barriers.
    sync_cluster();
}
