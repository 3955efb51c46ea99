// Finds a cell vector that is not zero although its direction is not periodic, with one thread for each.
// It looks at bytes. So it serves float64 too, and a subnormal is not zero even on a GPU that flushes them.
#include <metal_stdlib>
using namespace metal;

#include "rows.h"

// The strides are in bytes.
kernel void check_cell(const device uchar* cell, const device uchar* pbc, constant Strides& strides,
                       constant long& pbc_stride, constant int& itemsize, device atomic_uint* findings,
                       constant uint& slot, uint row [[thread_position_in_grid]]) {
    uint bits = 0;
    for (int xyz = 0; xyz < 3; ++xyz) {
        const device uchar* number = entry(cell, strides, row, xyz);
        for (int i = 0; i < itemsize - 1; ++i) bits |= number[i];
        bits |= number[itemsize - 1] & 0x7f;  // without the sign, since -0 is zero
    }
    if (!pbc[row * pbc_stride] && bits) report(findings + slot, row);
}
