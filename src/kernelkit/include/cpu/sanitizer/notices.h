// What a kernel tells the sanitizer, besides the loads and stores that the compiler reports. Nothing, if it is off.
#pragma once

#ifdef __KERNELKIT_SANITIZE__

#include "abi.h"

extern "C" {
void __kk_event(__kk::sanitizer::Event, unsigned long = 0, unsigned long = 0, const char* = nullptr);
void __kk_fence(bool reaches_other_blocks);
void __kk_atomic(const volatile void*, unsigned size, __kk::sanitizer::Kind);
void* __tsan_memcpy(void*, const void*, size_t);
void* __tsan_memset(void*, int, size_t);
}

#define __KK_NOTE_TURN(rank) ::__kk::sanitizer::note_turn(rank)
#define __KK_NOTE(event, ...) __kk_event(::__kk::sanitizer::Event::event, ##__VA_ARGS__)
#define __KK_NOTE_FENCE(reaches_other_blocks) __kk_fence(reaches_other_blocks)
#define __KK_NOTE_ATOMIC(address, kind) __kk_atomic(address, sizeof *(address), ::__kk::sanitizer::kind)

namespace __kk::sanitizer {

// In assembly, since a store would be instrumented and a call would cost more than most threads' work.
__attribute__((always_inline)) inline void note_turn(unsigned rank) {
#ifdef __x86_64__
    __asm__ __volatile__("movq %0, (%1)" : : "r"(Mark{rank} << rank_shift), "r"(watch()));
#else
    __asm__ __volatile__("str %0, [%1]" : : "r"(Mark{rank} << rank_shift), "r"(watch()));
#endif
}

// _backends/cpu/watched_source.py puts the rest of these into the source.

__attribute__((always_inline)) constexpr void note_early_return() {
    if (!__builtin_is_constant_evaluated()) __KK_NOTE(return_early);
}

// `&array[index]` touches nothing, so its index is not checked.
template <class _Tp, size_t _Count>
__attribute__((always_inline)) constexpr _Tp* decayed(_Tp (&array)[_Count], int) { return array; }
template <class _Tp>
__attribute__((always_inline)) constexpr _Tp&& decayed(_Tp&& other, long) { return static_cast<_Tp&&>(other); }

// Holds a copy of a local array between two margins, so that an overrun through a pointer lands in those.
template <class _Array>
class Guarded {
    static constexpr bool can_move = __is_trivially_copyable(_Array) && sizeof(_Array) <= 64 << 10;
    alignas(128) char bytes[can_move ? local_margin + sizeof(_Array) + local_margin : 1];

public:
    _Array& array;

    __attribute__((always_inline)) Guarded(_Array& initial, const char* name)
        : array(can_move ? *(_Array*)(bytes + local_margin) : initial) {
        if (!can_move) return;
        __KK_NOTE(open_array, Address(&array), sizeof array, name);
        __builtin_memcpy((void*)&array, (const void*)&initial, sizeof array);
    }
    __attribute__((always_inline)) ~Guarded() {
        if (can_move) __KK_NOTE(close_array);
    }
};

}  // namespace __kk::sanitizer

#ifndef __clang__
#include "subscripts.h"
#endif

// g++ expands most copies after it has instrumented the code. It turns these sizes into a load and a store before.
__attribute__((always_inline)) inline void* __kk_copy(void* to, const void* from, size_t size) {
    const bool is_word = __builtin_constant_p(size) && size <= 8 && !(size & (size - 1));
    return is_word ? __builtin_memcpy(to, from, size) : __tsan_memcpy(to, from, size);
}

__attribute__((always_inline)) inline void* __kk_fill(void* to, int byte, size_t size) {
    return __tsan_memset(to, byte, size);
}

#else

#ifdef __KERNELKIT_REHEARSE__
#include "rehearsal.h"
#define __KK_NOTE_TURN(rank) ::__kk::rehearsal::note_turn(rank)
#define __KK_NOTE_LOOP_END() ::__kk::rehearsal::next_loop()
#else
#define __KK_NOTE_TURN(rank) ((void)0)
#endif
#define __KK_NOTE(...) ((void)0)
#define __KK_NOTE_FENCE(reaches_other_blocks) ((void)0)
#define __KK_NOTE_ATOMIC(address, kind) ((void)0)

#endif

#ifndef __KK_NOTE_LOOP_END
#define __KK_NOTE_LOOP_END() ((void)0)
#endif
