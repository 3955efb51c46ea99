// The thread sanitizer's hooks that check nothing, for volatile.cpp and for the sanitizer.
#pragma once

extern "C" {

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}

// clang turns an addition of some constants into another of these.
#define FETCH(bits, T, operation)                                         \
    T __tsan_atomic##bits##_fetch_##operation(T* place, T operand, int) { \
        return __atomic_fetch_##operation(place, operand, __ATOMIC_ACQ_REL); \
    }
#define ATOMICS(bits, T)                                                                                       \
    T __tsan_atomic##bits##_load(T* place, int) { return __atomic_load_n(place, __ATOMIC_ACQUIRE); }           \
    void __tsan_atomic##bits##_store(T* place, T value, int) { __atomic_store_n(place, value, __ATOMIC_RELEASE); } \
    T __tsan_atomic##bits##_exchange(T* place, T value, int) {                                                 \
        return __atomic_exchange_n(place, value, __ATOMIC_ACQ_REL);                                            \
    }                                                                                                          \
    FETCH(bits, T, add) FETCH(bits, T, sub) FETCH(bits, T, or) FETCH(bits, T, and) FETCH(bits, T, xor)         \
    bool __tsan_atomic##bits##_compare_exchange_weak(T* place, T* expected, T value, int, int) {               \
        return __atomic_compare_exchange_n(place, expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE); \
    }                                                                                                          \
    T __tsan_atomic##bits##_compare_exchange_val(T* place, T expected, T value, int, int) {                    \
        __tsan_atomic##bits##_compare_exchange_weak(place, &expected, value, 0, 0);                            \
        return expected;                                                                                       \
    }

ATOMICS(8, unsigned char)
ATOMICS(16, unsigned short)
ATOMICS(32, unsigned)
ATOMICS(64, unsigned long long)

}
