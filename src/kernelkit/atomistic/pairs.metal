// Checks a pair list in float32, one pair for each thread.
#include <metal_stdlib>
using namespace metal;

#include "pairs.h"

template <typename Index, typename Shift>
kernel void check_pairs(const device Index* pairs, const device Shift* shifts, const device float* vectors,
                        const device float* positions, const device float* cell, constant PairLayout& layout,
                        constant float& tolerance, constant long& start, device atomic_uint* findings,
                        constant uint& slot, uint row [[thread_position_in_grid]]) {
    if (!is_consistent<float>(pairs, shifts, vectors, positions, cell, layout, start + row, tolerance))
        report(findings + slot, row);
}
