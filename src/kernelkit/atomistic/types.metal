// Finds an atom whose type is not in a sorted list, with one thread for each atom.
#include <metal_stdlib>
using namespace metal;

#include "rows.h"

kernel void check_types(const device int* types, constant long& stride, const device int* allowed, constant uint& count,
                        constant long& start, device atomic_uint* findings, constant uint& slot,
                        uint row [[thread_position_in_grid]]) {
    const int type = types[(start + row) * stride];
    uint low = 0, high = count;
    while (low < high) {
        const uint middle = low + (high - low) / 2;
        if (allowed[middle] < type) low = middle + 1;
        else high = middle;
    }
    if (low == count || allowed[low] != type) report(findings + slot, row);
}
