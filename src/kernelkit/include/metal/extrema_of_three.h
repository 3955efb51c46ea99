// The least, middle and greatest of three values. A NaN counts as missing.
// Declares: fmax3 fmedian3 fmin3 max3 median3 min3
#pragma once

#include "extrema.h"

namespace __kk_metal::metal {
namespace __detail {

template <class T> __KK_METAL_FUNCTION constexpr T __least_of_three(T a, T b, T c) { return __least(__least(a, b), c); }
template <class T> __KK_METAL_FUNCTION constexpr T __greatest_of_three(T a, T b, T c) {
    return __greatest(__greatest(a, b), c);
}
template <class T> __KK_METAL_FUNCTION constexpr T __median(T a, T b, T c) {
    return __greatest(__least(a, b), __least(__greatest(a, b), c));
}

}  // namespace __detail

__KK_METAL_EXTREMUM(min3, 3, _Any, __least_of_three, x, y, z)
__KK_METAL_EXTREMUM(fmin3, 3, _Real, __least_of_three, x, y, z)
__KK_METAL_EXTREMUM(max3, 3, _Any, __greatest_of_three, x, y, z)
__KK_METAL_EXTREMUM(fmax3, 3, _Real, __greatest_of_three, x, y, z)
__KK_METAL_EXTREMUM(median3, 3, _Any, __median, x, y, z)
__KK_METAL_EXTREMUM(fmedian3, 3, _Real, __median, x, y, z)

}  // namespace __kk_metal::metal
