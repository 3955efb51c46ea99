// The tensor cores' side of the matmuls for Hopper.
//
// A block stays on its multiprocessor and takes tile after tile, of ROWS x COLUMNS. Producers fill a ring of STAGES
// slices, 64 deep. For each 64 rows, four warps multiply the slices and hand them back:
//
//     producers --- full[stage] ---> consumers --- empty[stage] ---> producers
//
// So the next tile's slices arrive while this one is stored.
#pragma once
#include "hopper.cuh"

#ifndef ROWS
#define ROWS 128
#define COLUMNS 256
#define STAGES 4
#define CLUSTER 2
#endif

#ifndef AT_ONCE
#define AT_ONCE COLUMNS  // that one instruction multiplies
#endif

constexpr int A_SLABS = ROWS / SLAB, B_SLABS = COLUMNS / SLAB, CONSUMER_WARPS = 4 * A_SLABS;
constexpr int STAGE_BYTES = (A_SLABS + B_SLABS) * SLAB_BYTES;

// A place in the ring, which lies at the start of shared memory. The staging room and the barriers follow it.
struct Ring {
    unsigned start, stage = 0, lap = 0;

    __device__ unsigned slabs() const { return start + stage * STAGE_BYTES; }
    __device__ Barrier full() const {
        return {start + STAGES * STAGE_BYTES + CONSUMER_WARPS * STAGING_BYTES + 16 * stage};
    }
    __device__ Barrier empty() const { return {full().address + 8}; }

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, lap ^= 1;
    }
};

// For the whole cluster to call. A slice is full after so many arrivals.
__device__ inline Ring open_ring(char* shared, unsigned arrivals) {
    const unsigned start = __cvta_generic_to_shared(shared);
    if (start % 1024) __trap();  // the swizzle follows the address
    if (threadIdx.x < STAGES) {
        const Ring own = {start, threadIdx.x};
        own.full().init(arrivals);
        own.empty().init(CLUSTER * CONSUMER_WARPS);
        publish_barriers();
    }
    sync_cluster();
    return {start};
}

// Through a shuffle, so that the compiler knows it to be the same in all lanes.
__device__ inline int warp_number() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

template <bool A_ALONG_INNER, bool B_ALONG_INNER, typename T, int RANK>
__device__ void consume(Ring& ring, int warp, char* shared, T* out, const Product<RANK>& product, Tile tile) {
    const int lane = threadIdx.x % 32;
    float sums[COLUMNS / 8][4] = {};
    Barrier done_with{};
    pin(sums);
    for (int depth = 0; depth < product.inner; depth += SLAB, ring.advance()) {
        ring.full().wait(ring.lap);
        const uint64_t a = describe(ring.slabs() + warp / 4 * SLAB_BYTES),
                       b = describe(ring.slabs() + A_SLABS * SLAB_BYTES);
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < SLAB; k += 16) {
            // A description counts its address in pieces of 16 bytes.
            const int along = k / 8, down = k * 8;
#pragma unroll
            for (int left = 0; left < COLUMNS; left += AT_ONCE) {
                const uint64_t columns = b + (B_ALONG_INNER ? along : down) + left / SLAB * SLAB_BYTES / 16;
                wgmma<A_ALONG_INNER, B_ALONG_INNER, AT_ONCE / 8>(out, sums + left / 8,
                                                                 a + (A_ALONG_INNER ? along : down), columns);
            }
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

    char* staging = shared + STAGES * STAGE_BYTES + warp * STAGING_BYTES;
    T* matrix = out + locate<1, false>(product.batch, tile.matrix).of[2].offset;
#pragma unroll
    for (int slab = 0; slab < B_SLABS; ++slab)
        store_sums(sums + 8 * slab, staging, matrix, product, tile.row + 16 * warp, tile.column + slab * SLAB);
}
