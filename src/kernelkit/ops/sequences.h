// How the tokens of a call form sequences, and where each sequence keeps its state. _sequences.py fills it in.
//
// A kernel's parameters end with these, where Y is the type of its result and S that of its state:
//
//     device Y* out, const device S* state, device S* state_out, device S* all_states, const device bool* mask,
//     const device uchar* cu_seqlens, const device uchar* state_indices, const device bool* has_state,
//     constant SequenceLayout& sequences
//
// Options are decided at run time, and the integers' width too, so none of them costs a compile. A kernel of a few
// microseconds pays for every 64 bytes of arguments that it reads, though, so Sequences.trim can leave some out.
#pragma once

#include "portable.h"

#ifndef SEQUENCE_OPTIONS
#define SEQUENCE_OPTIONS 1  // 0 for a call with no mask, cu_seqlens, state_indices, has_state or all_states
#define STATE_STRIDES 4     // 1 where each state is in C order, so that only the stride between them is needed
#endif

// An optional array with one axis.
struct Column {
    long stride;
    long bytes;  // of an element; 0 if the array was left out
};

// Strides are in elements, and 0 for axes that a state lacks.
struct SequenceLayout {
    long tokens;
    long state[STATE_STRIDES];
    long state_out[STATE_STRIDES];
    bool state_given;
    bool in_place;  // then `state` is null, and `state_out` is read
#if SEQUENCE_OPTIONS
    bool masked;
    bool keeps_all_states;
    long count;
    long state_rows;
    long all_states[5];  // token, batch row, then the axes of one state
    long mask[2];
    Column cu_seqlens;
    Column state_indices;
    Column has_state;
#endif
};

#if SEQUENCE_OPTIONS
PORTABLE long integer_at(const GLOBAL unsigned char* integers, CONSTANT Column& column, long index) {
    long offset = index * column.stride;
    return column.bytes == 8 ? ((const GLOBAL long*)integers)[offset] : long(((const GLOBAL int*)integers)[offset]);
}

// Where packed sequence `number` begins. Whatever cu_seqlens holds, this is within the tokens or at their end.
PORTABLE long boundary(CONSTANT SequenceLayout& layout, const GLOBAL unsigned char* cu_seqlens, long number) {
    const long given = integer_at(cu_seqlens, layout.cu_seqlens, number);
    return given < 0 ? 0 : given > layout.tokens ? layout.tokens : given;
}
#endif

struct Sequence {
    long batch;  // its row of the inputs and of the result
    long begin;  // its tokens there
    long end;
    long row;      // its row of `state` and `state_out`, if it is live
    bool live;     // if not, its results and its part of `all_states` are zeros, and it touches no state
    bool resumes;  // if not, it starts from zeros

    // Whether a token counts. One that does not gives 0 and leaves the state alone, and its inputs may hold anything.
    PORTABLE bool is_real(CONSTANT SequenceLayout& layout, const GLOBAL bool* mask, long token) const {
#if SEQUENCE_OPTIONS
        return live && (!layout.masked || mask[batch * layout.mask[0] + token * layout.mask[1]]);
#else
        return true;
#endif
    }

    // The state to start from, if it resumes. Its strides are layout.state[1], and so on.
    template <typename S>
    PORTABLE const GLOBAL S* first_state(CONSTANT SequenceLayout& layout, const GLOBAL S* state,
                                         GLOBAL S* state_out) const {
        return (layout.in_place ? (const GLOBAL S*)state_out : state) + row * layout.state[0];
    }

    // Where the last state goes, if it is live. Its strides are layout.state_out[1], and so on.
    template <typename S>
    PORTABLE GLOBAL S* last_state(CONSTANT SequenceLayout& layout, GLOBAL S* state_out) const {
        return state_out + row * layout.state_out[0];
    }

#if SEQUENCE_OPTIONS
    // Where the state after a token goes, if all are kept. Its strides are layout.all_states[2], and so on.
    template <typename S>
    PORTABLE GLOBAL S* state_after(CONSTANT SequenceLayout& layout, GLOBAL S* all_states, long token) const {
        return all_states + token * layout.all_states[0] + batch * layout.all_states[1];
    }
#endif
};

// `number` is below Sequences.launched. When sequences are packed, the two after the last are not live: they hold the
// tokens before the first boundary and after the last, so that every result is written.
PORTABLE Sequence find_sequence(long number, CONSTANT SequenceLayout& layout, const GLOBAL unsigned char* cu_seqlens,
                                const GLOBAL unsigned char* state_indices, const GLOBAL bool* has_state) {
    Sequence sequence = {number, 0, layout.tokens, number, true, layout.state_given};
#if SEQUENCE_OPTIONS
    sequence.live = number < layout.count;
    if (layout.cu_seqlens.bytes) {
        sequence.batch = 0;
        if (number <= layout.count) sequence.begin = boundary(layout, cu_seqlens, number);
        if (number != layout.count) {
            sequence.end = boundary(layout, cu_seqlens, sequence.live ? number + 1 : 0);
            if (sequence.end < sequence.begin) sequence.end = sequence.begin;
        }
    }
    if (sequence.live && layout.state_indices.bytes) {
        sequence.row = integer_at(state_indices, layout.state_indices, number);
        sequence.live = sequence.row >= 0 && sequence.row < layout.state_rows;
    }
    if (!sequence.live) sequence.row = 0;
    sequence.resumes = sequence.live && layout.state_given &&
                       (!layout.has_state.bytes || has_state[number * layout.has_state.stride]);
#endif
    return sequence;
}
