// Inverse trigonometric functions, and the hyperbolic ones other than tanh.
// Declares: acos acosh asin asinh atan atan2 atanh cosh sinh
#pragma once

#include "elementwise.h"

namespace __kk_metal::metal {

__KK_METAL_MATH(acos, 1, ::acosf(x))
__KK_METAL_MATH(asin, 1, ::asinf(x))
__KK_METAL_MATH(atan, 1, ::atanf(x))
__KK_METAL_MATH(atan2, 2, ::atan2f(x, y))
__KK_METAL_MATH(cosh, 1, ::coshf(x))
__KK_METAL_MATH(sinh, 1, ::sinhf(x))
__KK_METAL_MATH(acosh, 1, ::acoshf(x))
__KK_METAL_MATH(asinh, 1, ::asinhf(x))
__KK_METAL_MATH(atanh, 1, ::atanhf(x))

}  // namespace __kk_metal::metal
