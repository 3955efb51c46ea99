// Shared by the CUDA and the Metal kernel.
#pragma once

#ifdef __METAL_VERSION__
#define HELPER inline
#else
#define HELPER __device__ inline
#endif

HELPER float leaky(float x) { return x > 0 ? x : 0.25f * x; }
