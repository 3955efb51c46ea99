// elementwise.metal for float64.

__device__ inline double exp_of(double x) { return exp(x); }
__device__ inline double tanh_of(double x) { return tanh(x); }

__device__ inline double sigmoid_of(double x) {
    const double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

// Both are 0 long before their bounds, which keep minus infinity from multiplying that 0.
__device__ inline double silu_of(double x) { return (x < -1000 ? -1000 : x) * sigmoid_of(x); }
__device__ inline double gelu_of(double x) { return (x < -50 ? -25 : x / 2) * erfc(-0.70710678118654752 * x); }

#include "elementwise.h"

template <typename Op, typename A, typename B, typename Wide, typename Out, int RANK, int LANES, bool SPREAD>
__global__ void elementwise(const A* a, const B* b, Out* out, Layout<RANK> layout, Wide number) {
    for (int64_t index = blockIdx.x * blockDim.x + threadIdx.x; index < layout.packs; index += gridDim.x * blockDim.x)
        map_pack<Op, A, B, Wide, Out, RANK, LANES, SPREAD>(a, b, out, layout, number, index);
}
