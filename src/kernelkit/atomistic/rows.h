// What the checks share: strided tables, and the way to report a bad row. Both Metal and CUDA source include this.
#pragma once

#include "../ops/portable.h"

struct Strides {
    int64_t row, column;
};

// `Pointer` carries Metal's address space, which CUDA has no word for.
template <typename Pointer>
PORTABLE Pointer entry(Pointer table, Strides strides, int64_t row, int column) {
    return table + row * strides.row + column * strides.column;
}

// Threads finish in any order, and a slot starts at 0. The maximum of the complements gives the lowest row regardless.
#ifdef __METAL_VERSION__
inline void report(device metal::atomic_uint* slot, uint row) {
    metal::atomic_fetch_max_explicit(slot, ~row, metal::memory_order_relaxed);
}
#else
__device__ inline void report(unsigned* slot, unsigned row) { atomicMax(slot, ~row); }
#endif
