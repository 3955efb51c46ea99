// Linked into kernels that use `volatile`, which are compiled with the thread sanitizer's instrumentation
// but not its runtime. Each volatile access lets the rest of the block run first: a spinning thread cannot
// starve the one that it waits for, and a warp that counts on moving in step does.

extern "C" {

void __kk_before_volatile();

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_read_range(void*, unsigned long) {}
void __tsan_write_range(void*, unsigned long) {}
void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}
void* __tsan_memcpy(void* to, const void* from, unsigned long size) { return __builtin_memcpy(to, from, size); }
void* __tsan_memmove(void* to, const void* from, unsigned long size) { return __builtin_memmove(to, from, size); }
void* __tsan_memset(void* to, int byte, unsigned long size) { return __builtin_memset(to, byte, size); }
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

#define ACCESS(name)                                                      \
    void __tsan_##name(void*) {}                                          \
    void __tsan_unaligned_##name(void*) {}                                \
    void __tsan_volatile_##name(void*) { __kk_before_volatile(); }        \
    void __tsan_unaligned_volatile_##name(void*) { __kk_before_volatile(); }
#define ACCESSES(bytes) ACCESS(read##bytes) ACCESS(write##bytes)

ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)

#define ATOMICS(bits, T)                                                                                  \
    T __tsan_atomic##bits##_load(T* place, int) { return __atomic_load_n(place, __ATOMIC_ACQUIRE); }      \
    T __tsan_atomic##bits##_fetch_add(T* place, T amount, int) {                                          \
        return __atomic_fetch_add(place, amount, __ATOMIC_ACQ_REL);                                       \
    }                                                                                                     \
    bool __tsan_atomic##bits##_compare_exchange_weak(T* place, T* expected, T value, int, int) {          \
        return __atomic_compare_exchange_n(place, expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE); \
    }                                                                                                     \
    T __tsan_atomic##bits##_compare_exchange_val(T* place, T expected, T value, int, int) {               \
        __tsan_atomic##bits##_compare_exchange_weak(place, &expected, value, 0, 0);                       \
        return expected;                                                                                  \
    }

ATOMICS(16, unsigned short)
ATOMICS(32, unsigned)
ATOMICS(64, unsigned long long)

}
