// Multiplies one pack of an array, for float32 in Metal and float64 in CUDA.
#pragma once

#include "../ops/strided.h"

// A factor beyond the range of Real comes in two parts. Otherwise `power_of_two` is 1.
template <typename Real, int RANK>
PORTABLE void scale_pack(const GLOBAL Real* x, GLOBAL Real* out, Axes<RANK, 2> axes, int64_t index, Real power_of_two,
                         Real factor) {
    constexpr int LANES = 16 / sizeof(Real);
    const Runs<2> runs = locate<LANES, false>(axes, index);
    Pack<Real, LANES> pack = load<LANES>(x, runs.of[0]);
    for (int i = 0; i < LANES; ++i) pack.lane[i] = pack.lane[i] * power_of_two * factor;
    store(out, runs.of[1], pack);
}
