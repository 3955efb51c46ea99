// Lets the copy engine load from rows of any length, though it starts only at multiples of 16 bytes.
//
// Whatever their pitch, rows of 16-bit elements that are eight apart are equally far from such a multiple. They are of
// one phase. So a tensor map takes eight rows as one, and a box holds rows of one phase, from a little too far left:
//
//     the map's row 0    | row 0     | row 1     | row 2  ...
//     the map's row 1    | row 8     | row 9     | row 10 ...
//                                  [..box..]                    two elements before rows 1, 9, 17 ...
//
// Around a row, a box has elements of other rows. They may be NaN, so multiplying them by 0 will not do.
#pragma once
#include "hopper.cuh"

struct Box {
    const CUtensorMap* map;
    int x, y;
    int shift;  // the elements before the one that was asked for
};

// All matrices of an operand, as rows in memory. An even pitch needs fewer than eight phases.
template <int COUNT>
struct Phases {
    // The last rows may not fill one of the map's. Their phases have a map that is taller, and the others a wider one.
    const CUtensorMap &tall, &wide;
    int pitch, last_phase;

    // Both may be a little below 0.
    __device__ Box box_at(int row, int column) const {
        const int phase = row & (COUNT - 1), x = phase * pitch + column;
        return {phase <= last_phase ? &tall : &wide, x & ~7, (row - phase) / COUNT, x & 7};
    }

    template <int BLOCKS, bool ALONG_INNER>
    __device__ static void load(unsigned target, Box box, int further, Barrier landed) {
        const int4 at = {box.x + (ALONG_INNER ? further : 0), box.y + (ALONG_INNER ? 0 : further / COUNT), 0, 0};
        load_box<BLOCKS>(target, *box.map, at, landed);
    }
};
