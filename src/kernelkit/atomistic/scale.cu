// scale.metal for float64, which Metal lacks.
#include "scale.h"

template <int RANK>
__global__ void scale(const double* x, double* out, Axes<RANK, 2> axes, int64_t packs, double power_of_two,
                      double factor) {
    for (int64_t index = blockIdx.x * blockDim.x + threadIdx.x; index < packs; index += gridDim.x * blockDim.x)
        scale_pack<double, RANK>(x, out, axes, index, power_of_two, factor);
}
