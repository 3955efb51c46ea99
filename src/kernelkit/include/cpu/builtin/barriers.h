// Block barriers and memory fences.
#pragma once

__KK_INLINE void __syncthreads() {
    __KK_MARK(barriers);
    __kk::suspend();
}

__KK_INLINE int __syncthreads_count(int __predicate) {
    __kk::worker->votes += __predicate != 0;
    __syncthreads();
    return __kk::worker->tally;
}

__KK_INLINE int __syncthreads_or(int __predicate) { return __syncthreads_count(__predicate) != 0; }
__KK_INLINE int __syncthreads_and(int __predicate) { return __syncthreads_count(!__predicate) == 0; }

namespace __kk {

// A barrier for a part of the block. The scheduler knows nothing of these: their threads spin.
static inline void counted_barrier(unsigned index, unsigned threads) {
    CountedBarrier& barrier = worker->counted_barriers[index];
    const unsigned generation = barrier.generation;
    if (++barrier.arrived == threads) barrier = {0, generation + 1};
    do yield_while_waiting();
    while (barrier.generation == generation);
}

}  // namespace __kk

__KK_INLINE void __barrier_sync(unsigned) { __syncthreads(); }
__KK_INLINE void __barrier_sync_count(unsigned __id, unsigned __threads) {
    __kk::counted_barrier(__id % 16, __threads);
}

// A block runs on one operating-system thread, so within it only the compiler needs a fence.
__KK_INLINE void __threadfence_block() { __asm__ __volatile__("" ::: "memory"); }
__KK_INLINE void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
__KK_INLINE void __threadfence_system() { __threadfence(); }
