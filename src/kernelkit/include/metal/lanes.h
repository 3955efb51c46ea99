// The active lanes of a SIMD group. _lang/metal/lanes.py makes each branch keep them up to date.
#pragma once

#include "core.h"

// The CPU's scheduler answers __activemask() last, and in source order, so stragglers catch up.
// On a GPU it is the compiler that must not reuse what it read before another lane wrote.
#if defined(__KERNELKIT_SANITIZE__)
#define __KK_LOCKSTEP __syncwarp(__activemask());
#elif defined(__KERNELKIT_CPU__)
#define __KK_LOCKSTEP __activemask();
#else
#define __KK_LOCKSTEP asm volatile("" ::: "memory");
#endif

// The loop between these two is compiled twice. In one copy all lanes are known to be active, so its SIMD functions
// test nothing, and it is unrolled and scheduled as a CUDA programmer's loop would be.
#ifdef __KERNELKIT_CPU__
#define __KK_TWICE(lanes)
#define __KK_WHOLE_OR_NOT(lanes)
#else
#define __KK_TWICE(lanes) { const auto __kk_loop = [&](_Lanes lanes) __attribute__((always_inline)) {
#define __KK_WHOLE_OR_NOT(lanes) }; if (lanes.active == ~0u) __kk_loop(_Lanes::exactly(~0u)); else __kk_loop(lanes); }
#endif

namespace __kk_metal {

struct _Lanes {
    uint active;
    // What warp operations wait for: the active lanes, and perhaps some that have ended. It stays the constant
    // ~0u for as long as it can, since the GPU checks any other mask at run time.
    uint members;

#ifdef __KERNELKIT_CPU__
    static __KK_METAL_FUNCTION uint own() { return ::__kk::fiber->lane; }
    static __KK_METAL_FUNCTION uint& published() {
        static __thread uint __kk_private_lanes[1024];
        return __kk_private_lanes[threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)];
    }
    __KK_METAL_FUNCTION void publish() const { published() = active; }
    static __KK_METAL_FUNCTION _Lanes inherited() { return exactly(published()); }
#else
    static __KK_METAL_FUNCTION uint own() {
        uint lane;
        asm("mov.u32 %0, %%laneid;" : "=r"(lane));
        return lane;
    }
    // Lanes that have just met run on together, and no branch lies between here and the callee's question.
    __KK_METAL_FUNCTION void publish() const { __syncwarp(members); }
    static __KK_METAL_FUNCTION _Lanes inherited() { return exactly(__activemask()); }
#endif

    struct Restorer;
    template <class _Tp> __KK_METAL_FUNCTION _Tp published_again(_Tp&& result) const {
        return publish(), static_cast<_Tp&&>(result);
    }

    static __KK_METAL_FUNCTION _Lanes exactly(uint lanes) { return {lanes, lanes}; }
    static __KK_METAL_FUNCTION _Lanes everyone() { return {vote_among(~0u, true), ~0u}; }

#ifdef __KERNELKIT_CPU__
    // A switch of fibers is long, and inlining each would make branching code slow to compile.
    __attribute__((noinline)) static uint vote_among(uint mask, bool vote) { return __ballot_sync(mask, vote); }
    __KK_METAL_FUNCTION bool takes_constant_mask() const { return false; }
#else
    static __KK_METAL_FUNCTION uint vote_among(uint mask, bool vote) { return __ballot_sync(mask, vote); }
    __KK_METAL_FUNCTION bool takes_constant_mask() const { return members == ~0u; }
#endif
    __KK_METAL_FUNCTION uint ballot(bool vote) const {
        return takes_constant_mask() ? vote_among(~0u, vote) : vote_among(members, vote);
    }

    // Becomes those of `outer` that go this lane's way.
    template <class _Tp> __KK_METAL_FUNCTION auto split(_Lanes outer, const _Tp& condition) {
        return split_by(outer, condition, 0);
    }
    template <class _Tp>
    __KK_METAL_FUNCTION auto split_by(_Lanes outer, const _Tp& condition, int) -> decltype(bool(condition)) {
        const uint ayes = outer.ballot(bool(condition));
        *this = exactly(condition ? ayes : outer.active & ~ayes);
        return bool(condition);
    }
    // `&&` and `||` evaluate both sides when those are vectors.
    template <class _Tp> __KK_METAL_FUNCTION _Tp split_by(_Lanes outer, const _Tp& conditions, long) {
        return *this = outer, conditions;
    }
    template <class _Tp, class _Cases> __KK_METAL_FUNCTION _Tp choose(_Lanes outer, _Tp value, _Cases case_of) {
        return *this = exactly(__match_any_sync(outer.members, case_of(value))), value;
    }

    // At the end of a statement that some lanes jump out of, each of them calls one of these.
    __KK_METAL_FUNCTION void rejoin() { *this = exactly(ballot(true)); }
    __KK_METAL_FUNCTION void leave() const { ballot(false); }
    // The same, where those that left have ended.
    __KK_METAL_FUNCTION void recount() { active = ballot(true); }
};

// A function that publishes other lanes leaves its caller's behind.
struct _Lanes::Restorer {
    _Lanes callers;
    __KK_METAL_FUNCTION ~Restorer() { callers.publish(); }
};

}  // namespace __kk_metal
