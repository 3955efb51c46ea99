// Everything numeric that CUDA gives a kernel without an include.
//
// Intrinsics, and the functions that round to an integer, give the bits that a GPU gives, NaNs included.
// Operators and the other math functions give a NaN where a GPU does, but with the host's payload.
// All of it assumes the default floating-point mode: round to nearest, subnormals kept.
#pragma once

#include "language.h"
#include "vector_types.h"
#include "float_format.h"
#include "conversions.h"
#include "rounding.h"
#include "min_max.h"
#include "math.h"
#include "special_math.h"
#include "fast_math.h"
#include "bits.h"
#include "simd_video.h"
#include "cache_hints.h"
