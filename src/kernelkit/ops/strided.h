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

// A pack as whole registers. A GPU's compiler would give each narrow lane a register of its own as soon as it is loaded,
// and so wait for one load before it starts the next.
template <typename T, int LANES, bool AS_WORDS = !ON_CPU && (sizeof(T) < 4) && LANES * sizeof(T) % 4 == 0>
struct Held {
    Pack<T, LANES> bits;

    static PORTABLE Held of(Pack<T, LANES> pack) { return Held{pack}; }
    PORTABLE Pack<T, LANES> unpacked() const { return bits; }
};

template <typename T, int LANES>
struct Held<T, LANES, true> {
    typedef Pack<uint32_t, LANES * sizeof(T) / 4> Words;
    union FromLanes { Pack<T, LANES> lanes; Words words; };
    union FromWords { Words words; Pack<T, LANES> lanes; };
    Words bits;

    static PORTABLE Held of(Pack<T, LANES> pack) { return Held{FromLanes{pack}.words}; }
    PORTABLE Pack<T, LANES> unpacked() const { return FromWords{bits}.lanes; }
};

// Lanes past the end of the run are the filler.
template <int LANES, typename T>
PORTABLE Held<T, LANES> fetch(const GLOBAL T* array, Run run, T filler = T()) {
    if (is_one_access<LANES>(array, run)) return *reinterpret_cast<const GLOBAL Held<T, LANES>*>(array + run.offset);
    if (run.length == LANES && run.stride == 0) return Held<T, LANES>::of(repeated<LANES>(array[run.offset]));
    Pack<T, LANES> pack;
    const GLOBAL T* next = array + run.offset;
    if (run.length == LANES) {
        for (int i = 0; i < LANES; ++i, next += run.stride) pack.lane[i] = *next;
    } else {
        for (int i = 0; i < LANES; ++i, next += run.stride) pack.lane[i] = i < run.length ? *next : filler;
    }
    return Held<T, LANES>::of(pack);
}

template <int LANES, typename T>
PORTABLE Pack<T, LANES> load(const GLOBAL T* array, Run run, T filler = T()) {
    return fetch<LANES>(array, run, filler).unpacked();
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
