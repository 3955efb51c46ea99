// Packed vectors of half and bfloat.
// Declares: packed_half2 packed_half3 packed_half4 packed_bfloat2 packed_bfloat3 packed_bfloat4
#pragma once

#include "bfloat.h"
#include "half.h"
#include "packed_vector.h"

namespace __kk_metal {

__KK_METAL_VECTORS(packed_half, packed_vec, half)
__KK_METAL_VECTORS(packed_bfloat, packed_vec, bfloat)

}  // namespace __kk_metal
