// The thread sanitizer's hooks that check nothing, for volatile.cpp and for the sanitizer.
#pragma once

extern "C" {

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}

#define ATOMICS(bits, T)                                                                                       \
    T __tsan_atomic##bits##_load(T* place, int) { return __atomic_load_n(place, __ATOMIC_ACQUIRE); }           \
    void __tsan_atomic##bits##_store(T* place, T value, int) { __atomic_store_n(place, value, __ATOMIC_RELEASE); } \
    T __tsan_atomic##bits##_exchange(T* place, T value, int) {                                                 \
        return __atomic_exchange_n(place, value, __ATOMIC_ACQ_REL);                                            \
    }                                                                                                          \
    T __tsan_atomic##bits##_fetch_add(T* place, T amount, int) {                                               \
        return __atomic_fetch_add(place, amount, __ATOMIC_ACQ_REL);                                            \
    }                                                                                                          \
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
