// Block barriers and memory fences.
#pragma once

// The sanitizer tells barriers apart by their lines, since the compiler may copy one or merge two. 0 matches any.
__KK_INLINE void __syncthreads([[maybe_unused]] int __line = __builtin_LINE()) {
    __KK_MARK(barriers);
    __KK_NOTE(arrive, __line);
    __kk::suspend();
}

__KK_INLINE int __syncthreads_count(int __predicate, int __line = __builtin_LINE()) {
    __kk::worker->votes += __predicate != 0;
    __syncthreads(__line);
    return __kk::worker->tally;
}

__KK_INLINE int __syncthreads_or(int __predicate, int __line = __builtin_LINE()) {
    return __syncthreads_count(__predicate, __line) != 0;
}

__KK_INLINE int __syncthreads_and(int __predicate, int __line = __builtin_LINE()) {
    return __syncthreads_count(!__predicate, __line) == 0;
}

// A block runs on one operating-system thread, so within it only the compiler needs a fence.
__KK_INLINE void __threadfence_block() {
    __KK_NOTE_FENCE(false);
    __asm__ __volatile__("" ::: "memory");
}

__KK_INLINE void __threadfence() {
    __KK_NOTE_FENCE(true);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

__KK_INLINE void __threadfence_system() { __threadfence(); }

namespace __kk {

// A barrier for a part of the block. The scheduler knows nothing of these: their threads spin.
static inline void arrive_at_counted_barrier(unsigned index, unsigned threads) {
    CountedBarrier& barrier = worker->counted_barriers[index];
    __KK_NOTE_FENCE(false);
    __KK_NOTE_ATOMIC(&barrier.arrived, update);
    if (++barrier.arrived == threads) barrier = {0, barrier.generation + 1};
}

static inline void counted_barrier(unsigned index, unsigned threads) {
    const CountedBarrier& barrier = worker->counted_barriers[index];
    const unsigned generation = barrier.generation;
    arrive_at_counted_barrier(index, threads);
    do yield_while_waiting();
    while (barrier.generation == generation);
    __KK_NOTE_ATOMIC(&barrier.arrived, peek);
}

}  // namespace __kk

__KK_INLINE void __barrier_sync(unsigned) { __syncthreads(0); }
__KK_INLINE void __barrier_sync_count(unsigned __id, unsigned __threads) {
    __kk::counted_barrier(__id % 16, __threads);
}
