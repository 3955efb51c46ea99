// Linked into kernels that use `volatile`, which are compiled with the thread sanitizer's instrumentation
// but not its runtime. Each volatile access lets the rest of the block run first: a spinning thread cannot
// starve the one that it waits for, and a warp that counts on moving in step does.

#include "unchecked_hooks.h"

extern "C" {

void __kk_before_volatile();

void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}
void __tsan_read_range(void*, unsigned long) {}
void __tsan_write_range(void*, unsigned long) {}
void* __tsan_memcpy(void* to, const void* from, unsigned long size) { return __builtin_memcpy(to, from, size); }
void* __tsan_memmove(void* to, const void* from, unsigned long size) { return __builtin_memmove(to, from, size); }
void* __tsan_memset(void* to, int byte, unsigned long size) { return __builtin_memset(to, byte, size); }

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

}
