// Values that every thread shares. This is only a hint to Apple's compiler.
// Declares: make_uniform uniform
#pragma once

#include "core.h"

namespace __kk_metal::metal {

template <class T> using uniform = T;
template <class T> __KK_METAL_FUNCTION constexpr T make_uniform(T value) { return value; }

}  // namespace __kk_metal::metal
