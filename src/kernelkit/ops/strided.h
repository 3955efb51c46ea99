// Walks arrays of one shape and any strides, a pack of elements at a time. _strided.py plans the walk.
#pragma once

#include "portable.h"

template <int ARRAYS>
struct Axis {
    int64_t extent;
    int64_t stride[ARRAYS];  // in elements
};

template <int RANK, int ARRAYS>
struct Axes {
    Axis<ARRAYS> axis[RANK];
};

// One thread's elements of the last axis. It is aligned so that a GPU moves up to 16 bytes in one instruction.
template <typename T, int LANES>
struct alignas(ON_CPU ? sizeof(T) : LANES * sizeof(T) < 16 ? LANES * sizeof(T) : 16) Pack {
    T lane[LANES];
};

// Where one array's share of a pack lies. The last pack of a row may be short.
struct Run {
    int64_t offset, stride;
    int length;
};

template <int ARRAYS>
struct Runs {
    Run of[ARRAYS];
};

PORTABLE int at_most(int limit, int64_t count) { return count < limit ? int(count) : limit; }

// Finds a pack by its index in C order. What is left of the index belongs to the first axis, so rank 1 never divides.
//
// A pack is neighbours, unless it is SPREAD evenly over its row. That is for elements which cannot move together:
// neighbouring threads then touch neighbouring addresses with each access.
template <int LANES, bool SPREAD, int RANK, int ARRAYS>
PORTABLE Runs<ARRAYS> locate(Axes<RANK, ARRAYS> axes, int64_t index) {
    const Axis<ARRAYS> last = axes.axis[RANK - 1];
    const int64_t packs_in_row = uint64_t(last.extent + LANES - 1) / LANES;
    const int64_t column = (RANK > 1 ? index % packs_in_row : index) * (SPREAD ? 1 : LANES);
    const int64_t step = SPREAD ? packs_in_row : 1;
    int length = at_most(LANES, last.extent - column);
    while (SPREAD && column + (length - 1) * step >= last.extent) --length;

    Runs<ARRAYS> runs;
    for (int i = 0; i < ARRAYS; ++i) runs.of[i] = Run{column * last.stride[i], step * last.stride[i], length};
    int64_t rest = index / packs_in_row;
    for (int number = RANK - 2; number >= 0; --number) {
        const Axis<ARRAYS> axis = axes.axis[number];
        const int64_t position = number > 0 ? rest % axis.extent : rest;
        rest /= axis.extent;
        for (int i = 0; i < ARRAYS; ++i) runs.of[i].offset += position * axis.stride[i];
    }
    return runs;
}

template <int LANES, typename T>
PORTABLE bool is_one_access(const GLOBAL T* array, Run run) {
    const bool is_aligned = ON_CPU || reinterpret_cast<uint64_t>(array + run.offset) % alignof(Pack<T, LANES>) == 0;
    return LANES > 1 && run.length == LANES && run.stride == 1 && is_aligned;
}

template <int LANES, typename T>
PORTABLE Pack<T, LANES> repeated(T value) {
    Pack<T, LANES> pack;
    for (int i = 0; i < LANES; ++i) pack.lane[i] = value;
    return pack;
}

// A pack that is on its way from memory. A thread waits for a load at its first use, and moving a narrow lane into or
// out of a shared register is a use. So lanes that come in one access stay together as words, and others stay apart.
template <typename T, int LANES, bool APART = false,
          bool AS_WORDS = !APART && !ON_CPU && (sizeof(T) < 4) && LANES * sizeof(T) % 4 == 0>
struct Held {
    Pack<T, LANES> bits;

    static PORTABLE Held of(Pack<T, LANES> pack) { return Held{pack}; }
    PORTABLE Pack<T, LANES> unpacked() const { return bits; }
};

template <typename T, int LANES>
struct Held<T, LANES, false, true> {
    typedef Pack<uint32_t, LANES * sizeof(T) / 4> Words;
    union FromLanes { Pack<T, LANES> lanes; Words words; };
    union FromWords { Words words; Pack<T, LANES> lanes; };
    Words bits;

    static PORTABLE Held of(Pack<T, LANES> pack) { return Held{FromLanes{pack}.words}; }
    PORTABLE Pack<T, LANES> unpacked() const { return FromWords{bits}.lanes; }
};

// Lanes past the end of the run are the filler.
template <int LANES, bool SPREAD, typename T>
PORTABLE Held<T, LANES, SPREAD> fetch(const GLOBAL T* array, Run run, T filler = T()) {
    typedef Held<T, LANES, SPREAD> Result;
    const GLOBAL T* next = array + run.offset;
    if (!SPREAD && is_one_access<LANES>(array, run)) return *reinterpret_cast<const GLOBAL Result*>(next);
    if (!SPREAD && run.length == LANES && run.stride == 0) return Result::of(repeated<LANES>(*next));
    Pack<T, LANES> pack = repeated<LANES>(filler);
    if (run.length == LANES) {
        for (int i = 0; i < LANES; ++i, next += run.stride) pack.lane[i] = *next;
    } else if (run.length > 0) {
        for (int i = 0; i < LANES; ++i, next += run.stride)
            if (i < run.length) pack.lane[i] = *next;
    }
    return Result::of(pack);
}

template <int LANES, typename T>
PORTABLE Pack<T, LANES> load(const GLOBAL T* array, Run run, T filler = T()) {
    return fetch<LANES, false>(array, run, filler).unpacked();
}

typedef Pack<uint32_t, 4> Granule;

// The 16 bytes that start `shift` bytes into 32. So two aligned loads give a pack that is not aligned.
PORTABLE Granule shifted(Granule low, Granule high, uint32_t shift) {
    uint32_t words[8];
    for (int i = 0; i < 4; ++i) words[i] = low.lane[i], words[i + 4] = high.lane[i];
    for (int i = 0; i < 6; ++i) words[i] = shift & 8 ? words[i + 2] : words[i];
    for (int i = 0; i < 5; ++i) words[i] = shift & 4 ? words[i + 1] : words[i];
    for (int i = 0; i < 4; ++i) low.lane[i] = uint32_t((uint64_t(words[i + 1]) << 32 | words[i]) >> shift % 4 * 8);
    return low;
}

template <int LANES, typename T>
PORTABLE void store(GLOBAL T* array, Run run, Pack<T, LANES> pack) {
    if (is_one_access<LANES>(array, run)) {
        *reinterpret_cast<GLOBAL Pack<T, LANES>*>(array + run.offset) = pack;
        return;
    }
    GLOBAL T* next = array + run.offset;
    for (int i = 0; i < LANES; ++i, next += run.stride)
        if (i < run.length) *next = pack.lane[i];
}
