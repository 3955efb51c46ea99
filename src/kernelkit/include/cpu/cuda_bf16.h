// __nv_bfloat16 and __nv_bfloat162 on the CPU.
#pragma once

#include "cuda_fp16.h"

#define __CUDA_BF16_TYPES_EXIST__

#define __KK_H __nv_bfloat16
#define __KK_H2 __nv_bfloat162
#define __KK_RAW __nv_bfloat16_raw
#define __KK_RAW2 __nv_bfloat162_raw
#define __KK_OTHER __half
#define __KK_FORMAT __kk::fp::Bfloat16
#define __KK_NAMED(prefix, suffix) prefix##bfloat16##suffix
#define __KK_BROADCAST __bfloat162bfloat162

#ifndef __CUDA_NO_BFLOAT16_CONVERSIONS__
#define __KK_CONVERSIONS 1
#endif
#ifndef __CUDA_NO_BFLOAT16_OPERATORS__
#define __KK_SCALAR_OPERATORS 1
#endif
#ifndef __CUDA_NO_BFLOAT162_OPERATORS__
#define __KK_PAIR_OPERATORS 1
#endif

#include "half/family.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

#ifndef __CUDA_NO_HALF_CONVERSIONS__
inline __half::__half(__nv_bfloat16 __value) : __half(__bfloat162float(__value)) {}
#endif
#ifndef __CUDA_NO_BFLOAT16_CONVERSIONS__
inline __nv_bfloat16::__nv_bfloat16(__half __value) : __nv_bfloat16(__half2float(__value)) {}
#endif

#include <half_constants.h>
