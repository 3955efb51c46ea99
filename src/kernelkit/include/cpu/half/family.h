// Declares the whole API of one 16-bit format. cuda_fp16.h and cuda_bf16.h each include it once, with:
//
//   __KK_H, __KK_H2, __KK_RAW, __KK_RAW2   the names of the types; __KK_OTHER is the other format's scalar
//   __KK_FORMAT                            the format, from formats.h
//   __KK_NAMED(prefix, suffix)             the name of a function that has the format's name in it
//   __KK_BROADCAST                         the one function that has it twice
//   __KK_CONVERSIONS, __KK_SCALAR_OPERATORS, __KK_PAIR_OPERATORS   1 unless the user has turned these off
//
// The functions are not templates, because their arguments have to convert: __hadd(h, 1.0f).

#include "formats.h"

#define __KK_VALUE __kk::fp::__value_of
#define __KK_ROUND __KK_NAMED(__float2, )
#define __KK_FROM_BITS __KK_NAMED(__ushort_as_, )

#include "types.h"
#include "conversions.h"
#include "arithmetic.h"
#include "comparisons.h"
#include "operators.h"

#undef __KK_FROM_BITS
#undef __KK_ROUND
#undef __KK_VALUE

#undef __KK_PAIR_OPERATORS
#undef __KK_SCALAR_OPERATORS
#undef __KK_CONVERSIONS
#undef __KK_BROADCAST
#undef __KK_NAMED
#undef __KK_FORMAT
#undef __KK_OTHER
#undef __KK_RAW2
#undef __KK_RAW
#undef __KK_H2
#undef __KK_H
