// Multiplies one pack of an array, for float32 in Metal and float64 in CUDA.
#pragma once

#include "../ops/strided.h"

// A factor beyond the range of Real comes in two parts. Otherwise `power_of_two` is 1.
template <typename Real, int RANK>
STRIDED_FUNCTION void scale_pack(const STRIDED_GLOBAL Real* x, STRIDED_GLOBAL Real* out, Axes<RANK> axes, int64_t index,
                                 Real power_of_two, Real factor) {
    const Runs runs = locate<Real, RANK>(axes, index);
    Pack<Real> pack = load<Real>(x, runs.first);
    for (int i = 0; i < Pack<Real>::LANES; ++i) pack.lane[i] = pack.lane[i] * power_of_two * factor;
    store<Real>(out, runs.second, pack);
}
