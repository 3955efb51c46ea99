// The matmul of 16-bit floats on Hopper.
//
// A block stays on its multiprocessor and takes tile after tile, of ROWS x COLUMNS. One thread, the producer, has the
// copy engine fill a ring of STAGES slices, 64 deep. For each 64 rows, four warps multiply the slices and hand them back:
//
//     producer --- full[stage] ---> consumers --- empty[stage] ---> producer
//
// So the next tile's slices arrive while this one is stored. The CLUSTER blocks of a cluster take tiles below each other,
// and each loads its share of b for all of them.
#include "hopper.cuh"

#ifndef ROWS
#define ROWS 128
#define COLUMNS 256
#define STAGES 4
#define CLUSTER 2
#endif

constexpr int A_SLABS = ROWS / SLAB, B_SLABS = COLUMNS / SLAB, CONSUMER_WARPS = 4 * A_SLABS;
constexpr int STAGE_BYTES = (A_SLABS + B_SLABS) * SLAB_BYTES;

// A place in the ring, which lies at the start of shared memory. The staging room and the barriers follow it.
struct Ring {
    unsigned start, stage = 0, lap = 0;

    __device__ unsigned slabs() const { return start + stage * STAGE_BYTES; }
    __device__ Barrier full() const { return {start + STAGES * STAGE_BYTES + CONSUMER_WARPS * STAGING_BYTES + 16 * stage}; }
    __device__ Barrier empty() const { return {full().address + 8}; }

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, lap ^= 1;
    }
};

// Where a slab of operand 0 or 1 is in its tensor map. The map has one matrix along an axis that is broadcast.
template <bool ALONG_INNER>
__device__ int4 corner(const Product<2>& product, int operand, int2 matrix, int line, int depth) {
    const int outer = product.batch.axis[0].stride[operand] ? matrix.x : 0;
    const int inner = product.batch.axis[1].stride[operand] ? matrix.y : 0;
    return {ALONG_INNER ? depth : line, ALONG_INNER ? line : depth, inner, outer};
}

template <bool A_ALONG_INNER, bool B_ALONG_INNER>
__device__ void produce(Ring& ring, const CUtensorMap& a, const CUtensorMap& b, const Product<2>& product, Tile tile) {
    const int2 matrix = {int(tile.matrix / product.batch.axis[1].extent), int(tile.matrix % product.batch.axis[1].extent)};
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

template <bool A_ALONG_INNER, bool B_ALONG_INNER, typename T>
__device__ void consume(Ring& ring, int warp, char* staging, T* out, const Product<2>& product, Tile tile) {
    const int lane = threadIdx.x % 32;
    float sums[COLUMNS / 8][4] = {};
    Barrier done_with{};
    pin(sums);
    for (int depth = 0; depth < product.inner; depth += SLAB, ring.advance()) {
        ring.full().wait(ring.lap);
        const uint64_t a = describe(ring.slabs() + warp / 4 * SLAB_BYTES), b = describe(ring.slabs() + A_SLABS * SLAB_BYTES);
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < SLAB; k += 16) {
            // A description counts its address in pieces of 16 bytes.
            const int along = k / 8, down = k * 8;
            wgmma<A_ALONG_INNER, B_ALONG_INNER>(out, sums, a + (A_ALONG_INNER ? along : down), b + (B_ALONG_INNER ? along : down));
        }
        wgmma_commit();
        // This slice keeps the tensor cores busy while the one before goes back to every producer that fills it.
        wgmma_wait<1>();
        if (depth && lane < CLUSTER) done_with.arrive_in(lane);
        done_with = ring.empty();
    }
    wgmma_wait<0>();
    pin(sums);
    if (lane < CLUSTER) done_with.arrive_in(lane);

    T* matrix = out + locate<1, false>(product.batch, tile.matrix).of[2].offset;
#pragma unroll
    for (int slab = 0; slab < B_SLABS; ++slab)
        store_sums(sums + 8 * slab, staging, matrix, product, tile.row + 16 * warp, tile.column + slab * SLAB);
}

template <typename T, bool A_ALONG_INNER, bool B_ALONG_INNER>
__global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(32 * CONSUMER_WARPS + 32, 1)
    matmul(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, T* out,
           const __grid_constant__ Product<2> product) {
    extern __shared__ __align__(1024) char shared[];  // the swizzle follows the address
    Ring ring = {unsigned(__cvta_generic_to_shared(shared))};
    if (ring.start % 1024) __trap();
    if (threadIdx.x < STAGES) {
        const Ring own = {ring.start, threadIdx.x};
        own.full().init(1);
        own.empty().init(CLUSTER * CONSUMER_WARPS);
        publish_barriers();
    }
    sync_cluster();

    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // so that the compiler knows it to be uniform
    for (int64_t index = blockIdx.x / CLUSTER; index < product.tiles; index += gridDim.x / CLUSTER) {
        Tile tile = tile_at<CLUSTER * ROWS, COLUMNS>(product, index);
        tile.row += blockIdx.x % CLUSTER * ROWS;
        if (warp < CONSUMER_WARPS)
            consume<A_ALONG_INNER, B_ALONG_INNER>(ring, warp, shared + STAGES * STAGE_BYTES + warp * STAGING_BYTES, out, product, tile);
        else if (threadIdx.x % 32 == 0)
            produce<A_ALONG_INNER, B_ALONG_INNER>(ring, a, b, product, tile);
    }
    // No block may leave while another can still signal its barriers.
    sync_cluster();
}
