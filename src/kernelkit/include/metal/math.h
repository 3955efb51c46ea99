// Exponentials, logarithms, powers and roots.
// Declares: divide exp exp10 exp2 log log10 log2 pow powr rsqrt sqrt tanh
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {

namespace __detail {
// One instruction, where keeping a subnormal result takes four.
__KK_METAL_FUNCTION float __flushing_exp2(float x) {
#ifdef __KERNELKIT_CPU__
    return x < -126.0f ? 0.0f : ::exp2f(x);
#else
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#endif
}
}  // namespace __detail

// Each of these intrinsics is within the error that Metal allows the fast function.
__KK_METAL_MATH_AND_FAST(divide, 2, x / y, ::__fdividef(x, y))
__KK_METAL_MATH_AND_FAST(exp, 1, ::expf(x), ::__expf(x))
__KK_METAL_MATH_AND_FAST(exp2, 1, ::exp2f(x), __detail::__flushing_exp2(x))
__KK_METAL_MATH_AND_FAST(log, 1, ::logf(x), ::__logf(x))
__KK_METAL_MATH_AND_FAST(log2, 1, ::log2f(x), ::__log2f(x))

__KK_METAL_MATH(exp10, 1, ::exp10f(x))
__KK_METAL_MATH(log10, 1, ::log10f(x))
__KK_METAL_MATH(pow, 2, ::powf(x, y))
__KK_METAL_MATH(powr, 2, x < 0 ? __builtin_bit_cast(float, 0x7fffffff) : ::powf(::fabsf(x), y))
__KK_METAL_MATH(sqrt, 1, ::sqrtf(x))
__KK_METAL_MATH(tanh, 1, ::tanhf(x))

// Metal's precise rsqrt is correctly rounded, and CUDA's rsqrtf is not.
__KK_METAL_THROUGH_FLOAT(rsqrt, 1, ::rsqrtf(x))
__KK_METAL_ALSO_IN(fast, rsqrt)
namespace precise {
__KK_METAL_THROUGH_FLOAT(rsqrt, 1, ::__frsqrt_rn(x))
}

}  // namespace __kk_metal::metal
