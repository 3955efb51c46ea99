// Each kernel here has a twin of the same name in twins.cu.
#include <metal_stdlib>
using namespace metal;

kernel void elementwise(device const float* x, device const float* y, device float* out, constant float& a,
                        uint i [[thread_position_in_grid]]) {
    out[i] = a * x[i] + y[i];
}

kernel void elementwise_2d(device const float* x, device const float* bias, device float* out,
                           uint2 at [[thread_position_in_grid]], uint2 size [[threads_per_grid]]) {
    const uint i = at.y * size.x + at.x;
    out[i] = max(x[i] + bias[at.x], 0.0f);
}

kernel void row_sums(device const float* x, device float* sums, constant uint& columns,
                     uint row [[threadgroup_position_in_grid]], uint thread_id [[thread_position_in_threadgroup]],
                     uint size [[threads_per_threadgroup]], uint lane [[thread_index_in_simdgroup]],
                     uint warp [[simdgroup_index_in_threadgroup]]) {
    threadgroup float partial[32];
    float sum = 0;
    for (uint column = thread_id; column < columns; column += size) sum += x[size_t(row) * columns + column];
    sum = simd_sum(sum);
    if (lane == 0) partial[warp] = sum;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (warp == 0) {
        sum = simd_sum(lane < size / 32 ? partial[lane] : 0);
        if (lane == 0) sums[row] = sum;
    }
}

kernel void matmul(device const float* a, device const float* b, device float* c, constant uint& n,
                   uint2 at [[thread_position_in_grid]], uint2 own [[thread_position_in_threadgroup]]) {
    threadgroup float a_tile[16][16], b_tile[16][16];
    float sum = 0;
    for (uint start = 0; start < n; start += 16) {
        a_tile[own.y][own.x] = a[at.y * n + start + own.x];
        b_tile[own.y][own.x] = b[(start + own.y) * n + at.x];
        threadgroup_barrier(mem_flags::mem_threadgroup);
        for (int k = 0; k < 16; ++k) sum += a_tile[own.y][k] * b_tile[k][own.x];
        threadgroup_barrier(mem_flags::mem_threadgroup);
    }
    c[at.y * n + at.x] = sum;
}

// The delta rule, token by token: a SIMD group keeps one row of a head's 128 x 128 state.
kernel void scan(device const float* k, device const float* v, device float* y, constant int& steps,
                 uint3 at [[thread_position_in_grid]]) {
    k += size_t(at.z) * steps * 128 + at.x * 4;
    v += size_t(at.z) * steps * 128 + at.y;
    y += size_t(at.z) * steps * 128 + at.y;
    float state[4] = {};
    for (int t = 0; t < steps; ++t, k += 128, v += 128, y += 128) {
        float known = 0, out = 0;
        for (int i = 0; i < 4; ++i) known += (state[i] *= 0.9) * k[i];
        const float delta = *v - simd_sum(known);
        for (int i = 0; i < 4; ++i) out += (state[i] += delta * k[i]) * k[i];
        out = simd_sum(out);
        if (at.x == 0) *y = out;
    }
}
