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
    bool is_aligned;

    // Lanes take 16 bytes each, of as many rows as that makes.
    __device__ int rows_at_once() const { return 256 >> (__ffs(length) - 1); }
    __device__ int own_row() const { return 8 * own_lane() >> (__ffs(length) - 1); }
    __device__ int own_column() const { return 8 * own_lane() & (length - 1); }

public:
    __device__ TokenRows(Element* array, const Strides& strides, long batch, int head, int column, int length)
        : first(array + batch * strides.batch + head * strides.head + column * strides.element),
          strides(strides),
          length(length),
          is_aligned(reinterpret_cast<size_t>(first) % 16 == 0 && strides.token % 8 == 0 && strides.element == 1) {}

    __device__ void fetch(bfloat16* target, int pitch, long token, unsigned real) const {
        if (__builtin_expect(is_aligned, true)) {
            const Element* source = first + (token + own_row()) * strides.token + own_column();
            const int step = rows_at_once();
            target += own_row() * pitch + own_column(), real >>= own_row();
#pragma unroll 2
            for (int row = 0; row < 32; row += step, source += step * strides.token, real >>= step)
                kernelkit::cp_async<16>(target + row * pitch, source, real % 2 * 16);
            return;
        }
        const Element* source = first + (token + own_lane()) * strides.token;
#pragma unroll 4
        for (int column = 0; column < length; ++column)
            target[own_lane() * pitch + column] = real >> own_lane() & 1 ? source[column * strides.element] : bfloat16{};
    }

    __device__ void store(const bfloat16* source, int pitch, long token, long end, unsigned real) const {
        const int count = min(end - token, 32L);
        if (__builtin_expect(is_aligned, true)) {
            Element* target = first + (token + own_row()) * strides.token + own_column();
#pragma unroll 1
            for (int row = own_row(); row < count; row += rows_at_once(), target += rows_at_once() * strides.token) {
                const uint4 eight = *reinterpret_cast<const uint4*>(source + row * pitch + own_column());
                *reinterpret_cast<uint4*>(target) = real >> row & 1 ? eight : uint4{};
            }
            return;
        }
        Element* target = first + (token + own_lane()) * strides.token;
#pragma unroll 1
        for (int column = 0; column < length && own_lane() < count; ++column)
            target[column * strides.element] = real >> own_lane() & 1 ? source[own_lane() * pitch + column] : bfloat16{};
    }
};
