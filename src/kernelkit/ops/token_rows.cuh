// Moves 32 tokens' rows of one head between global and shared memory, by one warp.
#pragma once

#include "blocks.cuh"

struct Strides {
    long batch, token, head, element;
};

// `real` has a bit for each token. One that does not count becomes zeros, whatever it holds.
template <class Element>
class TokenRows {
    Element* first;
    const Strides& strides;
    int length;  // a power of two, from 16 on
    bool is_aligned;  // and a chunk's offsets fit an int

    // Lanes take 16 bytes each, of as many rows as that makes.
    __device__ int rows_at_once() const { return 256 >> (__ffs(length) - 1); }
    __device__ int own_row() const { return 8 * own_lane() >> (__ffs(length) - 1); }
    __device__ int own_column() const { return 8 * own_lane() & (length - 1); }
    __device__ Element* own_piece(long token) const {
        return first + (token + own_row()) * int(strides.token) + own_column();
    }

public:
    __device__ TokenRows(Element* array, const Strides& strides, long batch, int head, int column, int length)
        : first(array + batch * strides.batch + head * strides.head + column * strides.element),
          strides(strides),
          length(length),
          is_aligned(reinterpret_cast<size_t>(first) % 16 == 0 && strides.token % 8 == 0 && strides.element == 1 &&
                     -(1 << 24) < strides.token && strides.token < 1 << 24) {}

    // BATCH divides length / 8. A copy holds on to its address register for long, so a batch is faster than a loop.
    template <int BATCH>
    __device__ void fetch(bfloat16* target, int pitch, long token, unsigned real) const {
        if (__builtin_expect(is_aligned, true)) {
            const Element* source = own_piece(token);
            const int step = rows_at_once(), stride = step * int(strides.token);
            target += own_row() * pitch + own_column();
            if (__builtin_expect(real == ~0u, true)) {
#pragma unroll 1
                for (int start = 0; start < length / 8; start += BATCH)
#pragma unroll
                    for (int n = start; n < start + BATCH; ++n)
                        kernelkit::cp_async<16>(target + n * step * pitch, source + n * stride);
                return;
            }
#pragma unroll 1
            for (int n = 0; n < length / 8; ++n)
                kernelkit::cp_async<16>(target + n * step * pitch, source + n * stride,
                                        (real >> own_row() >> n * step) % 2 * 16);
            return;
        }
        const Element* source = first + (token + own_lane()) * strides.token;
#pragma unroll 2
        for (int column = 0; column < length; ++column)
            target[own_lane() * pitch + column] =
                real >> own_lane() & 1 ? source[column * strides.element] : bfloat16{};
    }

    __device__ void store(bfloat16* source, int pitch, long token, long end, unsigned real) const {
        const int count = min(end - token, 32L);
        if (__builtin_expect(real != ~0u, false)) {
#pragma unroll 1
            for (int column = 0; column < length && !(real >> own_lane() & 1); column += 8)
                *reinterpret_cast<uint4*>(source + own_lane() * pitch + column) = {};
            __syncwarp();
        }
        if (__builtin_expect(is_aligned, true)) {
            Element* target = own_piece(token);
            const int step = rows_at_once();
            source += own_column();
#pragma unroll 1
            for (int row = own_row(); row < count; row += 2 * step, target += 2 * step * int(strides.token)) {
                const uint4 upper = *reinterpret_cast<const uint4*>(source + row * pitch);
                const uint4 lower = *reinterpret_cast<const uint4*>(source + (row + step) * pitch);
                *reinterpret_cast<uint4*>(target) = upper;
                if (row + step < count) *reinterpret_cast<uint4*>(target + step * int(strides.token)) = lower;
            }
            return;
        }
        Element* target = first + (token + own_lane()) * strides.token;
#pragma unroll 1
        for (int column = 0; column < length && own_lane() < count; ++column)
            target[column * strides.element] = source[own_lane() * pitch + column];
    }
};
