// The rule for one pair, for float32 in Metal and float64 in CUDA.
#pragma once

#include "rows.h"

struct PairLayout {
    Strides pairs, shifts, vectors, positions, cell;
    uint64_t atoms;  // at least 1
};

// Whether both atoms exist, and the vector is positions[second] - positions[first] + shift @ cell.
// Every multiply-add is spelled out, so that all devices round alike and agree on a pair at the edge of the tolerance.
template <typename Real, typename Indices, typename Shifts, typename Reals>
PORTABLE bool is_consistent(Indices pairs, Shifts shifts, Reals vectors, Reals positions, Reals cell,
                                 PairLayout layout, int64_t pair, Real tolerance) {
    int64_t first = *entry(pairs, layout.pairs, pair, 0), second = *entry(pairs, layout.pairs, pair, 1);
    const bool exist = uint64_t(first) < layout.atoms && uint64_t(second) < layout.atoms;
    // With an early return, a GPU would have to wait for the indices before it could ask for the rest of the row.
    if (!exist) first = second = 0;
    Real squared_error = 0;
    for (int xyz = 0; xyz < 3; ++xyz) {
        const Real start = *entry(positions, layout.positions, first, xyz);
        Real expected = *entry(positions, layout.positions, second, xyz) - start;
        for (int abc = 0; abc < 3; ++abc) {
            const Real shift = Real(*entry(shifts, layout.shifts, pair, abc));
            expected = fma(shift, *entry(cell, layout.cell, abc, xyz), expected);
        }
        const Real error = *entry(vectors, layout.vectors, pair, xyz) - expected;
        squared_error = fma(error, error, squared_error);
    }
    return exist & (squared_error <= tolerance * tolerance);  // false for a NaN
}
