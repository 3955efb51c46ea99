// The Metal kernels of `kernelkit demo`.
#include <metal_stdlib>
using namespace metal;

// Exactly as many threads run as were asked for, so there is no bound to check.
kernel void silu(device const float4* x, device float4* y, uint i [[thread_position_in_grid]]) {
    y[i] = x[i] / (1 + exp(-x[i]));
}

// One SIMD group for each row. Its lanes leave the first loop at different times, and meet again for the sum.
template <typename T>
kernel void rms_norm(device const T* x, device float* y, constant uint& width,
                     uint row [[threadgroup_position_in_grid]], uint lane [[thread_index_in_simdgroup]]) {
    x += row * width;
    y += row * width;
    float squares = 0;
    for (uint i = lane; i < width; i += 32) squares += float(x[i]) * x[i];
    const float scale = rsqrt(simd_sum(squares) / width);
    for (uint i = lane; i < width; i += 32) y[i] = x[i] * scale;
}
