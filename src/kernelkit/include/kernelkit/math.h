// Activation functions for Metal and CUDA source. They neither overflow nor lose small results, and NaN gives NaN.
// Every divisor is between 1 and 2, where the quick division is good to 2 ULPs and needs no branch.
#pragma once

#ifdef __METAL_VERSION__
#include <metal_stdlib>
#define KERNELKIT_FUNCTION inline
#define KERNELKIT_MATH(name) metal::name
#define KERNELKIT_DIVIDE metal::fast::divide
#else
#define KERNELKIT_FUNCTION __device__ inline
#define KERNELKIT_MATH(name) ::name##f
#define KERNELKIT_DIVIDE __fdividef
#endif

namespace kernelkit {

// 1 / (1 + exp(-x))
KERNELKIT_FUNCTION float sigmoid(float x) {
    float small = KERNELKIT_MATH(exp)(-KERNELKIT_MATH(fabs)(x));
    return KERNELKIT_DIVIDE(x < 0.0f ? small : 1.0f, 1.0f + small);
}

// log(1 + exp(x))
KERNELKIT_FUNCTION float softplus(float x) {
    // Metal has no log1p. With s = small / (2 + small), which is at most 1/3, log(1 + small) is 2 atanh(s), and the
    // series of that keeps its precision however small s is.
    float small = KERNELKIT_MATH(exp)(-KERNELKIT_MATH(fabs)(x));
    float twice_s = KERNELKIT_DIVIDE(small, 1.0f + 0.5f * small);
    float z = 0.25f * twice_s * twice_s;
    float tail = z * (1.0f / 3 + z * (1.0f / 5 + z * (1.0f / 7 + z * (1.0f / 9 + z * (1.0f / 11 + z * (1.0f / 13))))));
    return (x > 0.0f ? x : 0.0f) + (twice_s + twice_s * tail);
}

// x * sigmoid(x)
KERNELKIT_FUNCTION float silu(float x) {
    // The result is 0 long before this bound, which keeps minus infinity from multiplying that 0.
    return (x < -128.0f ? -128.0f : x) * sigmoid(x);
}

}  // namespace kernelkit

#undef KERNELKIT_FUNCTION
#undef KERNELKIT_MATH
#undef KERNELKIT_DIVIDE
