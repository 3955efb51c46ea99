// The instructions of sm_90a that the matmuls use. Shared memory goes by its 32-bit addresses.
#pragma once
#include <cuda.h>

#include "slabs.cuh"

// A barrier in shared memory. A phase ends once `count` arrivals and all the expected bytes are in.
struct Barrier {
    unsigned address;

    __device__ void init(unsigned count) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(count) : "memory");
    }

    __device__ void arrive_expecting(unsigned bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
    }

    // At its twin in a block of the cluster.
    __device__ void arrive_in(unsigned block) const {
        asm volatile("{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
                     "  mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(address), "r"(block) : "memory");
    }

    // For the end of the phase of this parity. A new barrier counts as past a phase of parity 1.
    __device__ void wait(unsigned parity) const {
        asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1;"
                     "  @!over bra again; }" ::"r"(address), "r"(parity) : "memory");
    }
};

__device__ inline void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
__device__ inline void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// wgmma sees a thread's ordinary stores only after this.
__device__ inline void publish_stores() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Four warps together give up registers, or take what others gave up.
template <int COUNT>
__device__ inline void shrink_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
__device__ inline void grow_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// Starts the copy of a box to the same place in the first BLOCKS blocks of the cluster, or with 1 to this block alone.
// The coordinates go from the last axis to the first.
template <int BLOCKS>
__device__ inline void load_box(unsigned target, const CUtensorMap& map, int4 at, Barrier landed) {
#define LOAD_BOX(modifier, mask)                                                                                  \
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes" modifier           \
                 " [%0], [%1, {%2, %3, %4, %5}], [%6]" mask ";" ::"r"(target), "l"(&map), "r"(at.x), "r"(at.y),   \
                 "r"(at.z), "r"(at.w), "r"(landed.address), "h"(uint16_t((1 << BLOCKS) - 1)) : "memory")
    if constexpr (BLOCKS == 1) LOAD_BOX("", "");
    else LOAD_BOX(".multicast::cluster", ", %7");
#undef LOAD_BOX
}

// Tells wgmma of swizzled slabs: their address, the bytes to the next slab, and those to the next eight rows.
__device__ inline uint64_t describe(unsigned slabs) {
    return (slabs & 0x3ffff) >> 4 | uint64_t(SLAB_BYTES >> 4) << 16 | uint64_t(8 * 2 * SLAB >> 4) << 32 | 1ull << 62;
}

// A description counts its address in pieces of 16 bytes.
template <bool ALONG_INNER>
__device__ inline uint64_t deeper(uint64_t description, int depth) {
    return description + (ALONG_INNER ? depth / 8 : depth * 8);
}

__device__ inline void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
__device__ inline void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The compiler does not know that wgmma writes its registers later. This keeps it from moving their uses.
template <int PIECES>
__device__ inline void pin(float (&sums)[PIECES][4]) {
#pragma unroll
    for (int i = 0; i < 4 * PIECES; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

// Two 16-bit elements as an operand. It is volatile so that it stays after the wait for the wgmma before: ptxas takes a
// mere copy of a register for the register itself, and then lets it be overwritten while wgmma still reads it.
__device__ inline unsigned paired(unsigned low, unsigned high) {
    unsigned pair;
    asm volatile("prmt.b32 %0, %1, %2, 0x5410;" : "=r"(pair) : "r"(low), "r"(high));
    return pair;
}

// The instruction names each of its registers.
#define SUMS_64 \
    "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, " \
    "%24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define SUMS_128 SUMS_64 ", " \
    "%34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, " \
    "%55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define SUMS_256 SUMS_128 ", " \
    "%66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, " \
    "%87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, " \
    "%106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, " \
    "%123, %124, %125, %126, %127, %128, %129"
#define OF_8(p) "+f"(sums[p][0]), "+f"(sums[p][1]), "+f"(sums[p][2]), "+f"(sums[p][3])
#define OF_32(p) OF_8(p), OF_8(p + 1), OF_8(p + 2), OF_8(p + 3)
#define OF_64(p) OF_32(p), OF_32(p + 4)
#define OF_128(p) OF_64(p), OF_64(p + 8)
#define OF_256(p) OF_128(p), OF_128(p + 16)
#define WGMMA(columns, type, a_turned, b_turned)                                                         \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type                   \
                 " {" SUMS_##columns "}, %0, %1, 1, 1, 1, %" #a_turned ", %" #b_turned ";"               \
                 : "+l"(a), "+l"(b), OF_##columns(0) : "n"(int(!A_ALONG)), "n"(int(!B_ALONG)))
#define WGMMA_OF(type)                                               \
    if constexpr (PIECES == 8) WGMMA(64, type, 34, 35);              \
    else if constexpr (PIECES == 16) WGMMA(128, type, 66, 67);       \
    else WGMMA(256, type, 130, 131)

// Four warps start sums += a b, for a of 64 x 16 and b of 16 x 8 PIECES. Each holds 16 rows, as mma.sync would.
template <bool A_ALONG, bool B_ALONG, int PIECES>
__device__ inline void wgmma(const Half*, float (&sums)[PIECES][4], uint64_t a, uint64_t b) {
    WGMMA_OF("f16");
}

template <bool A_ALONG, bool B_ALONG, int PIECES>
__device__ inline void wgmma(const Bfloat*, float (&sums)[PIECES][4], uint64_t a, uint64_t b) {
    WGMMA_OF("bf16");
}

// The same for 64 columns, with `a` in registers as mma.sync takes it. %0 only keeps the numbers of the sums.
#define WGMMA_FROM_REGISTERS(type)                                                                          \
    uint64_t unused = 0;                                                                                    \
    asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                                \
                 " {" SUMS_64 "}, {%34, %35, %36, %37}, %1, 1, 1, 1, %38;"                                  \
                 : "+l"(unused), "+l"(b), OF_64(0)                                                          \
                 : "r"(a[0][0]), "r"(a[0][1]), "r"(a[1][0]), "r"(a[1][1]), "n"(int(!B_ALONG)))

template <bool B_ALONG>
__device__ inline void wgmma_from_registers(const Half*, float (*sums)[4], const unsigned (*a)[2], uint64_t b) {
    WGMMA_FROM_REGISTERS("f16");
}

template <bool B_ALONG>
__device__ inline void wgmma_from_registers(const Bfloat*, float (*sums)[4], const unsigned (*a)[2], uint64_t b) {
    WGMMA_FROM_REGISTERS("bf16");
}
