// Carries 16 rows of a state through a prepared chunk. chunked_scan.cu has the formulas.
// It works on the transposes of U and Y, so that every product's result is the next one's left factor.
#pragma once

#include "chunk_slot.cuh"

using State = Block[WIDTH_BLOCKS];

__device__ inline void add_to_state(State& state, const Slot& slot, int half, const Left& update) {
#pragma unroll
    for (int block = 0; block < WIDTH_BLOCKS; ++block)
        state[block].add_product(update, load_right_transposed(slot.keys, half, block));
}

// What `advance` does to a state of Mamba-2, and nothing else.
__device__ inline void carry(State& state, const Slot& slot, const bfloat16* values, int pitch) {
    const float decay = slot.decay;
#pragma unroll
    for (int block = 0; block < WIDTH_BLOCKS; ++block)
#pragma unroll
        for (int element = 0; element < 8; ++element) state[block][element] *= decay;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const Block given = Block::widened(load_left_transposed(values + 16 * half * pitch, pitch));
        add_to_state(state, slot, half, given.times_columns(slot.write_scale + 16 * half).rounded());
    }
}

// Replaces its rows' values by their results.
// Only near a sequence's end does the state get U's remainder too: where that error is large, later chunks correct it.
__device__ inline void advance(State& state, const Slot& slot, bfloat16* values, int pitch, float skip,
                               bool is_near_end) {
    Left rounded_updates[2] = {load_left_transposed(values, pitch), load_left_transposed(values + 16 * pitch, pitch)};
    Block recalled[2] = {}, results[2] = {}, updates[2] = {};
    Left remainders[2];
    const float decay = slot.decay;
#pragma unroll
    for (int block = 0; block < WIDTH_BLOCKS; ++block) {
        const Left rounded = state[block].rounded();
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            if (DELTA) recalled[half].add_product(rounded, load_right(slot.keys, half, block));
            results[half].add_product(rounded, load_right(slot.queries, half, block));
        }
#pragma unroll
        for (int element = 0; element < 8; ++element) state[block][element] *= decay;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) results[half] = results[half].times_columns(slot.read_scale + 16 * half);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const Block given = Block::widened(rounded_updates[half]);
#if DELTA
        Block missing = given - recalled[half].times_columns(slot.recall_scale + 16 * half);
        if (half) slot.coupling.multiply_into(missing, rounded_updates[0], &remainders[0]);
        updates[half].add_product(missing.rounded(), load_right(slot.inverse[0], half, 0));
        updates[half].add_product(missing.rounded(), load_right(slot.inverse[1], half, 0));
        rounded_updates[half] = updates[half].rounded(), remainders[half] = updates[half].remainder().rounded();
#else
        updates[half] = given;
#pragma unroll
        for (int element = 0; element < 8; ++element) results[half][element] += skip * given[element];
#endif
        updates[half] = updates[half].times_columns(slot.write_scale + 16 * half);
#pragma unroll
        for (int later = half; later < 2; ++later)
            slot.mixing[half + later].multiply_into(results[later], rounded_updates[half],
                                                    DELTA ? &remainders[half] : nullptr);
        add_to_state(state, slot, half, updates[half].rounded());
    }
    // Last, since no load from shared memory may move above a store to it.
#pragma unroll
    for (int half = 0; half < 2; ++half) store_transposed(values + 16 * half * pitch, pitch, results[half].rounded());
    if (__builtin_expect(is_near_end, false)) {
#pragma unroll
        for (int half = 0; half < 2; ++half) add_to_state(state, slot, half, updates[half].remainder().rounded());
    }
}
