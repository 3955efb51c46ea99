// Everything that CUDA gives a kernel with no #include, for the host compiler.
// `__global__`, `__shared__`, `__noinline__` and `__launch_bounds__` are no macros: rewrite.py replaces them.
#pragma once

#define __host__
#define __device__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __inline_hint__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __maxnreg__(count)
#define __nv_pure__
#if !__has_builtin(__builtin_assume)
#define __builtin_assume(condition) ((void)0)
#endif

#include "abi.h"
#include "numeric.h"
#include "../sanitizer/notices.h"
#include "thread.h"
#include "barriers.h"
#include "warp.h"
#include "atomics.h"
#include "library.h"
#include "regions.h"
#include "entry.h"

#ifdef __KERNELKIT_SANITIZE__
#define memcpy __kk_copy
#define memset __kk_fill
#define __builtin_memcpy __kk_copy
#define __builtin_memset __kk_fill
#endif
