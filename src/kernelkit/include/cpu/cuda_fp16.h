// __half and __half2 on the CPU.
#pragma once

#define __CUDA_FP16_TYPES_EXIST__

#define __KK_H __half
#define __KK_H2 __half2
#define __KK_RAW __half_raw
#define __KK_RAW2 __half2_raw
#define __KK_OTHER __nv_bfloat16
#define __KK_FORMAT __kk::fp::Binary16
#define __KK_NAMED(prefix, suffix) prefix##half##suffix
#define __KK_BROADCAST __half2half2

#ifndef __CUDA_NO_HALF_CONVERSIONS__
#define __KK_CONVERSIONS 1
#endif
#ifndef __CUDA_NO_HALF_OPERATORS__
#define __KK_SCALAR_OPERATORS 1
#endif
#ifndef __CUDA_NO_HALF2_OPERATORS__
#define __KK_PAIR_OPERATORS 1
#endif

#include "half/family.h"

typedef __half half, nv_half, __nv_half;
typedef __half2 half2, nv_half2, __nv_half2;
typedef __half_raw __nv_half_raw;
typedef __half2_raw __nv_half2_raw;

#include <half_constants.h>
