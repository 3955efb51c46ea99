// The names that MLX gives the body of every custom kernel. Only those that a kernel uses are compiled.
#pragma once

#include <metal_stdlib>
using namespace metal;

typedef half float16_t;
typedef bfloat bfloat16_t;

inline uint16_t bfloat16_to_uint16(bfloat16_t value) { return as_type<uint16_t>(value); }
inline bfloat16_t uint16_to_bfloat16(uint16_t bits) { return as_type<bfloat16_t>(bits); }

#define MTL_CONST constant
#define MLX_MTL_PRAGMA_UNROLL _Pragma("clang loop unroll(full)")
#define instantiate_kernel(name, function, ...) \
    template [[host_name(name)]] [[kernel]] decltype(function<__VA_ARGS__>) function<__VA_ARGS__>;

constexpr constant int MAX_REDUCE_SPECIALIZED_DIMS = 4;
constexpr constant int REDUCE_N_READS = 4;
constexpr constant int REDUCE_N_WRITES = 4;
constexpr constant int SOFTMAX_N_READS = 4;
constexpr constant int RMS_N_READS = 4;
constexpr constant int RMS_LOOPED_LIMIT = 4096;

#include "mlx_complex.h"
#include "mlx_indexing.h"
#include "mlx_numbers.h"

// The translator's standard library has these already.
#ifndef __KERNELKIT_TRANSLATED__
#include "mlx_overloads.h"
#endif

namespace kk_prelude {

// Where one launch lies in a grid that takes several.
struct Tile {
    uint3 first_thread, first_group, all_threads, all_groups;
};

}  // namespace kk_prelude
