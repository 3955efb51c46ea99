// Multiplies a float32 array of any strides by a number.
#include <metal_stdlib>

#include "scale.h"

template <int RANK>
kernel void scale(const device float* x, device float* out, constant Axes<RANK, 2>& axes, constant long& packs,
                  constant float& power_of_two, constant float& factor, uint start [[thread_position_in_grid]],
                  uint threads [[threads_per_grid]]) {
    for (long index = start; index < packs; index += threads)
        scale_pack<float, RANK>(x, out, axes, index, power_of_two, factor);
}
