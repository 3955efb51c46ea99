// Lets one header serve both Metal and CUDA source. Metal has no float64, so that type needs a CUDA twin.
#pragma once

#ifdef __METAL_VERSION__
#include <metal_stdlib>
#define PORTABLE inline
#define GLOBAL device
#define CONSTANT constant
#define SHARED threadgroup
#define PRIVATE thread
#define BARRIER() metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup)
#else
#define PORTABLE __device__ inline
#define GLOBAL
#define CONSTANT const
#define SHARED
#define PRIVATE
#define BARRIER() __syncthreads()
#endif

// There a thread takes long runs, in loops that the compiler vectorises.
#ifndef ON_CPU
#define ON_CPU 0
#endif
