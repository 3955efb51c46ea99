// How a team of threads holds a row of an array: in chunks, of PACKS packs for each member, dealt out in turn.
//
//     pack      0  1  2  3  4  5  6  7 | 8  9 ...        (4 members, PACKS = 2)
//     member    0  1  2  3  0  1  2  3 | 0  1 ...
//
// Packs are whole and aligned. The few elements before the first and after the last are the row's edges, which members
// take one by one. A team is part of a SIMD group or else a whole threadgroup.
#pragma once
#include <metal_stdlib>

#include "numbers.h"

// _row_teams.py defines these.
#ifndef PACK_LANES
#define PACK_LANES 8  // 1 unless the elements of a row are adjacent in every array
#define PACKS 4
#define MEMBERS 0     // up to 32, or 0 for a whole threadgroup
#define EDGES 1       // whether a row may have any
#define MARGIN 0      // that each edge has at least, so that loads of parameters may reach past a pack
#define STASHES 1     // whether it may have chunks in threadgroup memory
#define Column int
#endif

struct Team {
    uint member, members;
    threadgroup float* exchange;  // for each SIMD group

    // Gives every member the same result.
    template <typename Join>
    float join(Join, float value, float identity) const {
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

// One member's view of a row of x.
template <typename T>
struct Row {
    const device T* elements;
    long stride;
    Column width;
    Column chunks;      // If the compiler knew this to be 1, it would unpack once for both passes, and spill
    Column begin, end;  // of the packs
    Column own, step;   // its first pack, and from there to its next

    Row(const device T* elements, long stride, Column width, Column chunks, Team team)
        : elements(elements), stride(PACK_LANES > 1 ? 1 : stride), width(width), chunks(chunks) {
        const int to_aligned = int((0 - reinterpret_cast<ulong>(elements) / sizeof(T)) % PACK_LANES);
        begin = EDGES ? at_most(to_aligned + MARGIN, width) : 0;
        end = EDGES ? metal::max(width - MARGIN - (width - begin) % PACK_LANES, begin) : width;
        own = begin + Column(team.member * PACK_LANES), step = Column(team.members * PACK_LANES);
    }

    Column column(Column chunk, int pack) const { return own + (chunk * PACKS + pack) * step; }
    int edges() const { return int(begin + width - end); }
    Column edge(int number) const { return number < begin ? number : end + number - begin; }

    Held<T, PACK_LANES> pack_at(Column column) const {
        return *(const device Held<T, PACK_LANES>*)(elements + column * stride);
    }

    Chunk<T> read(Column chunk) const {
        Chunk<T> held = {};
#pragma unroll
        for (int pack = 0; pack < PACKS; ++pack) {
            const Column first = column(chunk, pack);
            if (first < end) held.packs[pack] = pack_at(first);
        }
        return held;
    }
};

// The pack at a column of a weight or a bias. With a MARGIN it need not be aligned where x is. There is no branch, so
// the loads of both are under way together.
template <int LANES, typename T>
Held<T, LANES> parameter_at(const device T* vector, long stride, Column column) {
    const device T* first = vector + column * (PACK_LANES > 1 ? 1 : stride);
    if (!MARGIN || LANES == 1) return *(const device Held<T, LANES>*)first;
    if (sizeof(T) * LANES != 16) return Held<T, LANES>::of(fetch<LANES, true>(first, Run{0, 1, LANES}).unpacked());
    const uint shift = reinterpret_cast<ulong>(first) % 16;
    const device Granule* aligned = (const device Granule*)(first - shift / sizeof(T));
    const union { Granule words; Held<T, LANES> held; } both = {shifted(aligned[0], aligned[1], shift)};
    return both.held;
}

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
