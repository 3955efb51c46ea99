// How a team of threads holds a row of an array: in chunks, of PACKS packs for each member, dealt out in turn.
//
//     packs     0  1  2  3  4  5  6  7 | 8  9 ...        (4 members, PACKS = 2)
//     member    0  1  2  3  0  1  2  3 | 0  1 ...
//
// A team is part of a SIMD group or else a whole threadgroup. On the CPU it is one thread. _rows.py defines the macros.
#pragma once
#include <metal_stdlib>

#include "numbers.h"

#ifndef PACK_LANES
#define PACK_LANES 8    // of a pack
#define PACKS 4
#define MEMBERS 0  // up to 32, or 0 for a whole threadgroup
#define ADJACENT 0  // whether the elements of a row are, in every array
#define TIDY 0     // whether they are also whole, aligned packs
#define LONG_ROWS 0  // whether a row has several chunks
#define Column int
#endif

// A maximum that may drop a NaN, which is quicker.
struct Larger {
    static float of(float a, float b) { return ON_CPU ? (a > b ? a : b) : metal::fmax(a, b); }
};

struct Team {
    uint member, members;
    threadgroup float* exchange;  // for each SIMD group

    // Gives every member the same result.
    template <typename Join>
    float join(float value, float identity) const {
#if MEMBERS != 1
        for (ushort apart = (MEMBERS ? MEMBERS : 32) / 2; apart > 0; apart /= 2)
            value = Join::of(value, metal::simd_shuffle_xor(value, apart));
#endif
#if MEMBERS == 0
        if (member % 32 == 0) exchange[member / 32] = value;
        BARRIER();
        value = member % 32 < members / 32 ? exchange[member % 32] : identity;
        BARRIER();
        for (ushort apart = 16; apart > 0; apart /= 2) value = Join::of(value, metal::simd_shuffle_xor(value, apart));
#endif
        return value;
    }
};

template <typename T>
struct Chunk {
    Held<T, PACK_LANES> packs[PACKS];
};

// One member's view of the columns of a row.
struct Columns {
    Column width, chunks;
    Column first;  // of its first pack. It is negative where the row starts within an aligned pack
    Column step;   // to its next pack

    Column of(Column chunk, int pack) const { return first + (chunk * PACKS + pack) * step; }
    bool has(Column column) const { return column >= 0 && column < width; }
    bool has_pack(Column column) const { return (TIDY || column >= 0) && column + PACK_LANES <= width; }

    template <typename T>
    static bool is_one_access(const device T* first) {
        return TIDY || (ADJACENT && ::is_one_access<PACK_LANES>(first, Run{0, 1, PACK_LANES}));
    }

    template <bool MAY_SHIFT, typename T>
    Held<T, PACK_LANES> read(const device T* row, long stride, Column column, T filler) const {
        const long step = ADJACENT ? 1 : stride;
        const device T* first = row + column * step;
        if (has_pack(column) && is_one_access(first)) return *(const device Held<T, PACK_LANES>*)first;
        // A weight is not aligned with a row that starts within a pack.
        const bool can_shift = MAY_SHIFT && ADJACENT && !TIDY && !ON_CPU && sizeof(T) * PACK_LANES == 16;
        if (can_shift && column >= PACK_LANES && has_pack(column + PACK_LANES)) {
            const uint shift = reinterpret_cast<ulong>(first) % 16;
            const device Granule* aligned = (const device Granule*)(first - shift / sizeof(T));
            const union { Granule words; Held<T, PACK_LANES> held; } both = {shifted(aligned[0], aligned[1], shift)};
            return both.held;
        }
        Pack<T, PACK_LANES> pack = repeated<PACK_LANES>(filler);
        if (!TIDY && column < width)
            for (int i = 0; i < PACK_LANES; ++i)
                if (has(column + i)) pack.lane[i] = first[i * step];
        return Held<T, PACK_LANES>::of(pack);
    }

    template <typename T>
    Chunk<T> read_chunk(const device T* row, long stride, Column chunk, T filler) const {
        Chunk<T> held;
#pragma unroll
        for (int pack = 0; pack < PACKS; ++pack) held.packs[pack] = read<false>(row, stride, of(chunk, pack), filler);
        return held;
    }

    template <typename T>
    void write(device T* row, long stride, Column column, Pack<T, PACK_LANES> pack) const {
        const long step = ADJACENT ? 1 : stride;
        device T* first = row + column * step;
        if (TIDY || (has_pack(column) && is_one_access(first))) {
            *(device Pack<T, PACK_LANES>*)first = pack;
            return;
        }
        for (int i = 0; i < PACK_LANES; ++i)
            if (has(column + i)) first[i * step] = pack.lane[i];
    }
};

// Room in threadgroup memory for a row's first chunks. Each member reads only what it wrote, so there is no barrier.
template <typename T>
struct Stash {
    threadgroup Held<T, PACK_LANES>* own;
    uint members;
    Column chunks;

    void put(Column chunk, const thread Chunk<T>& held) const {
        for (int pack = 0; pack < PACKS; ++pack) own[(chunk * PACKS + pack) * members] = held.packs[pack];
    }

    Chunk<T> take(Column chunk) const {
        Chunk<T> held;
        for (int pack = 0; pack < PACKS; ++pack) held.packs[pack] = own[(chunk * PACKS + pack) * members];
        return held;
    }
};
