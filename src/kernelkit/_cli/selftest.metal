#include <metal_stdlib>
using namespace metal;

kernel void saxpy(constant float& a, const device float* x, device float* y, uint i [[thread_position_in_grid]]) {
    y[i] += a * x[i];
}

kernel void group_sizes(device uint* out, uint2 at [[thread_position_in_grid]], uint2 all [[threads_per_grid]],
                        uint2 group [[threads_per_threadgroup]]) {
    out[at.y * all.x + at.x] = 10 * group.x + group.y;
}

enum class Mode : ushort { plain, scaled };

struct Inner {
    char tag;
    float3 direction;
};

struct alignas(32) Mixed {
    bool flag;
    half narrow;
    packed_float3 packed;
    Mode mode;
    Inner inner[2];
    long wide;
    float2x3 matrix;
    uchar3 bytes;
};

// Those without an index take the first that are free.
kernel void unpack(device float* out, constant Mixed& m [[buffer(7)]], constant short& last) {
    out[0] = m.flag, out[1] = m.narrow, out[2] = m.packed[2], out[3] = float(ushort(m.mode));
    out[4] = m.inner[1].tag, out[5] = m.inner[1].direction.z, out[6] = float(m.wide >> 40);
    out[7] = m.matrix[1][2], out[8] = m.bytes.z, out[9] = last;
}

struct Table {
    int entries[2000];
};

kernel void look_up(constant Table& table, device int* values, uint i [[thread_position_in_grid]]) {
    values[i] = table.entries[values[i]];
}

kernel void first_or(constant short* values, constant short& otherwise, device short* out) {
    out[0] = values == nullptr ? otherwise : values[0];
}

namespace scaling {

template <typename T, int FACTOR = 2>
kernel void scale(device T* x, uint i [[thread_position_in_grid]]) {
    x[i] = T(float(x[i]) * FACTOR);
}

}  // namespace scaling

template <typename T>
kernel void negate(device T* x, uint i [[thread_position_in_grid]]) {
    x[i] = -x[i];
}

template [[host_name("negate_int")]] kernel decltype(negate<int>) negate<int>;

constant bool has_bias [[function_constant(0)]];
constant float3 weights [[function_constant(1)]];
constant short extra [[function_constant(5)]];

kernel void weigh(device float* x [[buffer(0)]], const device float* bias [[buffer(1), function_constant(has_bias)]]) {
    x[0] = x[0] * weights.z + (is_function_constant_defined(extra) ? extra : 0);
    if (has_bias) x[0] += bias[0];
}

kernel void reverse_groups(device int* x, threadgroup char* tags [[threadgroup(0)]],
                           threadgroup int* values [[threadgroup(1)]], uint i [[thread_position_in_grid]],
                           uint own [[thread_position_in_threadgroup]], uint count [[threads_per_threadgroup]]) {
    threadgroup int offset[1];
    tags[own] = 1, values[own] = x[i];
    if (own == 0) offset[0] = 99;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    x[i] = values[count - 1 - own] + tags[count - 1 - own] + offset[0];
}

kernel void count_up(device atomic_uint* total, uint i [[thread_position_in_grid]]) {
    atomic_fetch_add_explicit(total, i, memory_order_relaxed);
}

kernel void is_special(const device float* x, device int* out, uint i [[thread_position_in_grid]]) {
    out[i] = int(x[i] != x[i]) + 2 * int(x[i] - x[i] != 0);
}

#ifdef WITH_SIMD_REDUCTIONS
kernel void sum_odd_lanes(device uint* out, uint i [[thread_position_in_grid]]) {
    if (i % 2) out[i] = simd_sum(i);
}
#endif

#ifdef WITH_SIMD_MATRICES
kernel void square(const device float* x, device float* out) {
    simdgroup_float8x8 a, product;
    simdgroup_load(a, x);
    simdgroup_multiply(product, a, a);
    simdgroup_store(product, out);
}
#endif
