// Vectors of bfloat.
// Declares: bfloat2 bfloat3 bfloat4
#pragma once

#include "bfloat.h"
#include "vector.h"

namespace __kk_metal {
__KK_METAL_VECTORS(bfloat, vec, bfloat)
}
