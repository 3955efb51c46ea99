// Vectors of half.
// Declares: half2 half3 half4
#pragma once

#include "half.h"
#include "vector.h"

namespace __kk_metal {
__KK_METAL_VECTORS(half, vec, half)
}
