// What the token-by-token scans share. Each head has a state matrix, which stays in registers from the first token to
// the last. A token scales it, adds an outer product to it, and multiplies it by a vector, so its rows are independent.
//
// A team of LANES threads holds ROWS rows. Each lane has runs of RUN adjacent columns, dealt out in turn:
//
//     columns    0..3    4..7    ...    60..63    64..67    ...        (LANES = 16, RUN = 4)
//     lane       0       1       ...    15        0         ...
//
// Teams never talk to each other, so there are no barriers. With one lane there are no SIMD calls either, which is the
// form for the CPU. _scans.py defines the macros.
#pragma once
#include <metal_stdlib>

#include "sequences.h"

#ifndef HEADS
#define HEADS 32    // a sequence's state is this many matrices
#define HEIGHT 128  // of this many rows
#define WIDTH 128   // and columns
#define SHARING 2   // consecutive heads that read the same two vectors
#define LANES 16
#define ROWS 4
#define RUN 4
#define TEAMS 4  // in a threadgroup, all of one head
#define DENSE 0  // whether every array is in C order from its axis of heads on
#endif

enum {
    COLUMNS = (WIDTH ? (WIDTH + LANES * RUN - 1) / (LANES * RUN) : 1) * RUN,  // of one lane
    GROUPS_PER_HEAD = (HEIGHT + TEAMS * ROWS - 1) / (TEAMS * ROWS),
    PARTIAL_SUMS = LANES == 1 ? RUN : 1,  // a CPU adds a whole run at once
};

// Of an array [batch, token, head, element], in elements. An axis that the array lacks has 0.
struct Strides {
    long batch;
    long token;
#if DENSE
    long head(long size) const constant { return size; }
    long element() const constant { return 1; }
#else
    long of_head;
    long of_element;
    long head(long) const constant { return of_head; }
    long element() const constant { return of_element; }
#endif

    // Where a head's `size` elements start.
    long offset(uint b, long t, uint h, long size) const constant { return b * batch + t * token + h * head(size); }
};

struct Across { float at[COLUMNS]; };  // a value for each column of this lane, and 0 past the last
struct Down { float at[ROWS]; };       // a value for each row of this team

// This lane's part of a dot product.
inline float partial_dot(const thread Across& a, const thread Across& b) {
    float sums[PARTIAL_SUMS] = {};
    // Counted in runs, so that a sanitized build can prove the indices and still vectorise.
    for (int run = 0; run < COLUMNS / PARTIAL_SUMS; ++run) {
        const int c = run * PARTIAL_SUMS;
        for (int i = 0; i < PARTIAL_SUMS; ++i) sums[i] = metal::fma(a.at[c + i], b.at[c + i], sums[i]);
    }
    for (int left = PARTIAL_SUMS / 2; left > 0; left /= 2) {
        for (int i = 0; i < left; ++i) sums[i] += sums[i + left];
    }
    return sums[0];
}

// Gives every lane of a team the same totals. Several at once, so that the shuffles' latencies overlap.
template <int COUNT>
void sum_over_team(thread float (&values)[COUNT]) {
#if LANES > 1
    for (ushort apart = LANES / 2; apart > 0; apart /= 2) {
        for (int i = 0; i < COUNT; ++i) values[i] += metal::simd_shuffle_xor(values[i], apart);
    }
#endif
}

inline float4 read_run(const device float* first) { return *(const device float4*)first; }

// Of half or bfloat. Read as words, a bfloat takes one instruction to widen, not two.
template <typename T>
float4 read_run(const device T* first) {
    const uint2 words = *(const device uint2*)first;
    return float4(float(as_type<T>(ushort(words.x))), float(as_type<T>(ushort(words.x >> 16))),
                  float(as_type<T>(ushort(words.y))), float(as_type<T>(ushort(words.y >> 16))));
}

// One thread's part of a sequence's state. With VECTORS, each run is aligned and moves in one access.
template <bool VECTORS>
struct Tile {
    uint head;
    uint first_row;
    uint lane;
    Across rows[ROWS];

    long row(int r) const { return long(first_row) + r; }
    long column(int c) const { return LANES == 1 ? c : long(lane * RUN) + (c / RUN * LANES * RUN + c % RUN); }

    // Where the sizes divide evenly, the compiler drops these tests.
    bool has_row(int r) const { return HEIGHT % (TEAMS * ROWS) == 0 || row(r) < HEIGHT; }
    bool has_column(int c) const { return WIDTH == LANES * COLUMNS || column(c) < WIDTH; }

    template <typename T>
    void read_columns(thread Across& own, const device T* first, long stride) const {
        if (VECTORS) {
            for (int c = 0; c < COLUMNS; c += 4) {
                float4 run = 0.0f;
                if (has_column(c)) run = read_run(first + column(c));
                for (int i = 0; i < 4; ++i) own.at[c + i] = run[i];
            }
        } else {
            for (int c = 0; c < COLUMNS; ++c) own.at[c] = has_column(c) ? float(first[column(c) * stride]) : 0.0f;
        }
    }

    void write_columns(const thread Across& own, device float* first, long stride) const {
        if (VECTORS) {
            for (int c = 0; c < COLUMNS; c += 4) {
                const float4 run(own.at[c], own.at[c + 1], own.at[c + 2], own.at[c + 3]);
                if (has_column(c)) ((device float4*)first)[c / 4 * LANES + long(lane)] = run;
            }
        } else {
            for (int c = 0; c < COLUMNS; ++c) {
                if (has_column(c)) first[column(c) * stride] = own.at[c];
            }
        }
    }

    // These four reach token t of batch row b. SHARING heads have each vector across in common.
    template <typename T>
    Across read_across(const device T* input, constant Strides& strides, uint b, long t) const {
        Across own;
        read_columns(own, input + strides.offset(b, t, head / SHARING, WIDTH), strides.element());
        return own;
    }

    template <typename T>
    Down read_down(const device T* input, constant Strides& strides, uint b, long t) const {
        const device T* first = input + strides.offset(b, t, head, HEIGHT);
        Down own;
        for (int r = 0; r < ROWS; ++r) own.at[r] = has_row(r) ? float(first[row(r) * strides.element()]) : 0.0f;
        return own;
    }

    template <typename T>
    float read_scalar(const device T* input, constant Strides& strides, uint b, long t) const {
        return float(input[strides.offset(b, t, head, 1)]);
    }

    template <typename T>
    void write_down(const thread Down& own, device T* out, constant Strides& strides, uint b, long t) const {
        device T* first = out + strides.offset(b, t, head, HEIGHT);
        for (int r = 0; r < ROWS; ++r) {
            if (lane == 0 && has_row(r)) first[row(r) * strides.element()] = T(own.at[r]);
        }
    }

    // These reach one sequence's state. `strides` are those of its head, row and column; a dense state has none.
    long row_offset(int r, constant long* strides) const {
        return DENSE ? (long(head) * HEIGHT + row(r)) * WIDTH : head * strides[0] + row(r) * strides[1];
    }

    void load(const device float* state, constant long* strides, bool resumes) {
        for (int r = 0; r < ROWS; ++r) {
            if (resumes && has_row(r)) read_columns(rows[r], state + row_offset(r, strides), DENSE ? 1 : strides[2]);
            else rows[r] = Across{};
        }
    }

    void store(device float* state, constant long* strides) const {
        for (int r = 0; r < ROWS; ++r) {
            if (has_row(r)) write_columns(rows[r], state + row_offset(r, strides), DENSE ? 1 : strides[2]);
        }
    }

    // state * vector
    Down times(const thread Across& vector) const {
        Down product;
        for (int r = 0; r < ROWS; ++r) product.at[r] = partial_dot(rows[r], vector);
        sum_over_team(product.at);
        return product;
    }

    // state = decay * state + down * across^T
    void update(float decay, const thread Down& down, const thread Across& across) {
        for (int r = 0; r < ROWS; ++r) {
            for (int c = 0; c < COLUMNS; ++c) {
                if (has_column(c)) rows[r].at[c] = metal::fma(down.at[r], across.at[c], decay * rows[r].at[c]);
            }
        }
    }
};

// What a rule's `advance` gives once it has updated the state. The token's result is scale * state * query + added.
struct Readout {
    Across query;
    float scale;
    Down added;
};

// A kernel's arguments that are the same for every rule.
template <typename Y>
struct Scan {
    device Y* out;
    constant Strides* out_strides;
    const device float* state;
    device float* state_out;
    device float* all_states;
    const device bool* mask;
    const device uchar* cu_seqlens;
    const device uchar* state_indices;
    const device bool* has_state;
    constant SequenceLayout* sequences;
};

template <bool VECTORS, typename Rule, typename Y>
void walk_tokens(const thread Rule& rule, const thread Scan<Y>& scan, uint group, uint member) {
    constant SequenceLayout& layout = *scan.sequences;
    const uint number = group / (HEADS * GROUPS_PER_HEAD);
    const Sequence sequence = find_sequence(number, layout, scan.cu_seqlens, scan.state_indices, scan.has_state);
    device float* last_state = sequence.last_state(layout, scan.state_out);

    Tile<VECTORS> S;
    S.head = group / GROUPS_PER_HEAD % HEADS;
    S.first_row = (group % GROUPS_PER_HEAD * TEAMS + member / LANES) * ROWS;
    S.lane = member % LANES;
    S.load(sequence.first_state(layout, scan.state, scan.state_out), layout.state + 1, sequence.resumes);
    if (sequence.live && sequence.begin == sequence.end) S.store(last_state, layout.state_out + 1);

    for (long t = sequence.begin; t < sequence.end; ++t) {
        const bool is_real = sequence.is_real(layout, scan.mask, t);
        Readout readout = {};
        if (is_real) readout = rule.advance(S, sequence.batch, t);

        // The state leaves before the result is worked out, so that the two overlap. That is a tenth of a decode step.
        if (sequence.live && t + 1 == sequence.end) S.store(last_state, layout.state_out + 1);
#if SEQUENCE_OPTIONS
        if (layout.keeps_all_states) S.store(sequence.state_after(layout, scan.all_states, t), layout.all_states + 2);
#endif
        Down y = S.times(readout.query);
        for (int r = 0; r < ROWS; ++r) {
            y.at[r] = is_real ? metal::fma(readout.scale, y.at[r], readout.added.at[r]) : 0.0f;
        }
        S.write_down(y, scan.out, *scan.out_strides, sequence.batch, t);
    }
}

template <typename T>
bool is_aligned(const device T* address) {
    return reinterpret_cast<ulong>(address) % (4 * sizeof(T)) == 0;
}

// `may_use_vectors` is about the rule's two vectors across, and about every stride. That it is decided here, and not
// when compiling, spares an oddly placed slice a compile of its own.
template <typename Rule, typename Y>
void run_scan(const thread Rule& rule, const thread Scan<Y>& scan, bool may_use_vectors, uint group, uint member) {
#if DENSE && RUN == 4 && WIDTH % 4 == 0
    if (may_use_vectors && is_aligned(scan.state) && is_aligned<float>(scan.state_out)) {
        walk_tokens<true>(rule, scan, group, member);
    } else {
        walk_tokens<false>(rule, scan, group, member);
    }
#else
    walk_tokens<false>(rule, scan, group, member);
#endif
}
