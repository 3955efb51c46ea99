// How slices, 64 deep, reach the tensor cores in the matmuls for Hopper.
//
// A block stays on its multiprocessor and takes tile after tile. Producers have the copy engine fill a ring of stages,
// and the other warps multiply each slice and hand its stage back:
//
//     producers --- full[stage] ---> consumers --- empty[stage] ---> producers of the cluster
//
// So the next tile's slices arrive while this one is stored.
#pragma once
#include "hopper.cuh"

// A place in the ring, which lies at the start of shared memory. Its barriers follow it, and then the staging room.
template <int STAGE_BYTES, int STAGE_COUNT, int BLOCKS>
struct SliceRing {
    static constexpr int BYTES = STAGE_COUNT * STAGE_BYTES + 128;
    unsigned start, stage = 0, lap = 0;

    // For the whole cluster to call.
    __device__ static SliceRing open(char* shared, int consumer_warps) {
        const unsigned start = __cvta_generic_to_shared(shared);
        if (start % 1024) __trap();  // the swizzle follows the address
        if (threadIdx.x < STAGE_COUNT) {
            const SliceRing own = {start, threadIdx.x};
            own.full().init(1);
            own.empty().init(BLOCKS * consumer_warps);
            publish_barriers();
        }
        sync_cluster();
        return {start};
    }

    // No block may leave while another can still signal its barriers.
    __device__ void close() const { sync_cluster(); }

    __device__ unsigned offset() const { return stage * STAGE_BYTES; }
    __device__ unsigned slabs() const { return start + offset(); }
    __device__ Barrier full() const { return {start + STAGE_COUNT * STAGE_BYTES + 16 * stage}; }
    __device__ Barrier empty() const { return {full().address + 8}; }

    // Where several threads fill a stage, one of them announces all the bytes.
    __device__ void begin_filling(bool announces = true) const {
        empty().wait(lap ^ 1);
        if (announces) full().arrive_expecting(STAGE_BYTES);
    }

    __device__ void await_slice() const { full().wait(lap); }

    // For a whole warp to call.
    __device__ void hand_back() const {
        if (threadIdx.x % 32 < BLOCKS) empty().arrive_in(threadIdx.x % 32);
    }

    __device__ void advance() {
        if (++stage == STAGE_COUNT) stage = 0, lap ^= 1;
    }
};

// Through a shuffle, so that the compiler knows it to be the same in all lanes.
__device__ inline int warp_number() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }
