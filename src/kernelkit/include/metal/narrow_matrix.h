// Matrices of half and bfloat.
// Declares: half2x2 half2x3 half2x4 half3x2 half3x3 half3x4 half4x2 half4x3 half4x4 bfloat2x2 bfloat2x3 bfloat2x4
// Declares: bfloat3x2 bfloat3x3 bfloat3x4 bfloat4x2 bfloat4x3 bfloat4x4
#pragma once

#include "bfloat.h"
#include "half.h"
#include "matrix.h"

namespace __kk_metal::metal {

__KK_METAL_MATRICES(half)
__KK_METAL_MATRICES(bfloat)

}  // namespace __kk_metal::metal
