#include <metal_stdlib>
#include "leaky.h"

template <typename T>
kernel void activate(const device T* x, device T* y, uint i [[thread_position_in_grid]]) {
    y[i] = T(leaky(float(x[i])));
}
