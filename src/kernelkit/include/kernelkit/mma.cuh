// Tensor-core products and what feeds them, for sm_80 and later, and lane for lane on the CPU.
// All 32 lanes of a warp must call those that have "warp" in their comment together. With g = lane / 4 and
// t = lane % 4, a register of an 8x8 matrix of 16-bit numbers holds the columns 2t (low half) and 2t + 1 of row g.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#ifdef __KERNELKIT_CPU__
#include <tensor_cores.h>
#else

#if __CUDA_ARCH__ < 800
#error "<kernelkit/mma.cuh> needs sm_80 or later"
#endif

namespace kernelkit {

namespace detail {
__device__ inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }
template <class T> constexpr bool is_half = false;
template <> constexpr bool is_half<__half> = true;
template <class T> constexpr bool is_bfloat16 = false;
template <> constexpr bool is_bfloat16<__nv_bfloat16> = true;
}  // namespace detail

// A warp's d += a b, where a is 16x16 and b 16x8 of __half or __nv_bfloat16.
// a is the matrices at (0, 0), (8, 0), (0, 8) and (8, 8); b is its two halves, each transposed.
// d[0] and d[1] are the columns 2t and 2t + 1 of row g, and d[2] and d[3] those of row g + 8.
template <class T>
__device__ inline void mma_m16n8k16(float (&d)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    static_assert(detail::is_half<T> || detail::is_bfloat16<T>, "the type must be __half or __nv_bfloat16");
#define KERNELKIT_MMA(type)                                                                                     \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                                 \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                              \
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                               \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
    if constexpr (detail::is_half<T>) KERNELKIT_MMA("f16");
    else KERNELKIT_MMA("bf16");
#undef KERNELKIT_MMA
}

// A warp loads 1, 2 or 4 8x8 matrices from shared memory. Lane 8m + r gives row r of matrix m, aligned to 16 bytes.
#define KERNELKIT_LDMATRIX(name, modifier)                                                                       \
    template <int COUNT>                                                                                         \
    __device__ inline void name(unsigned (&matrices)[COUNT], const void* row) {                                  \
        static_assert(COUNT == 1 || COUNT == 2 || COUNT == 4, "it loads 1, 2 or 4 matrices");                    \
        const unsigned address = detail::shared_address(row);                                                    \
        if constexpr (COUNT == 1)                                                                                \
            asm volatile("ldmatrix.sync.aligned.m8n8.x1" modifier ".shared.b16 {%0}, [%1];"                      \
                         : "=r"(matrices[0]) : "r"(address) : "memory");                                         \
        else if constexpr (COUNT == 2)                                                                           \
            asm volatile("ldmatrix.sync.aligned.m8n8.x2" modifier ".shared.b16 {%0, %1}, [%2];"                  \
                         : "=r"(matrices[0]), "=r"(matrices[1]) : "r"(address) : "memory");                      \
        else                                                                                                     \
            asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];"          \
                         : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])            \
                         : "r"(address) : "memory");                                                             \
    }
KERNELKIT_LDMATRIX(ldmatrix, "")
KERNELKIT_LDMATRIX(ldmatrix_trans, ".trans")
#undef KERNELKIT_LDMATRIX

// A warp transposes an 8x8 matrix.
__device__ inline unsigned movmatrix_trans(unsigned matrix) {
    unsigned transposed;
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(transposed) : "r"(matrix));
    return transposed;
}

// Starts a copy of 4, 8 or 16 aligned bytes from global to shared memory. Only `source_bytes` of them are read, and the
// rest become 0.
template <int BYTES>
__device__ inline void cp_async(void* target, const void* source, unsigned source_bytes = BYTES) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16, "it copies 4, 8 or 16 bytes");
    const unsigned address = detail::shared_address(target);
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     : : "r"(address), "l"(source), "r"(source_bytes) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                     : : "r"(address), "l"(source), "n"(BYTES), "r"(source_bytes) : "memory");
}

// Makes a group of the copies that this thread has started since the last.
__device__ inline void cp_async_commit() { asm volatile("cp.async.commit_group;" : : : "memory"); }

// Waits for all this thread's groups but the newest PENDING. Other threads need a barrier after it to see the bytes.
template <int PENDING>
__device__ inline void cp_async_wait() {
    asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}

// Barriers 1 to 15, for some warps of a block. Each opens once `threads`, a multiple of 32, have come to it.
__device__ inline void barrier_wait(unsigned barrier, unsigned threads) {
    asm volatile("bar.sync %0, %1;" : : "r"(barrier), "r"(threads) : "memory");
}

__device__ inline void barrier_arrive(unsigned barrier, unsigned threads) {
    asm volatile("bar.arrive %0, %1;" : : "r"(barrier), "r"(threads) : "memory");
}

}  // namespace kernelkit

#endif
