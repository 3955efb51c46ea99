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

    // An access holds on to its address register for long, so each of a BATCH needs one of its own.
    template <int BATCH>
    __device__ void fetch(bfloat16* target, int pitch, long token, unsigned real) const {
        if (__builtin_expect(is_aligned, true)) {
            const Element* source = first + (token + own_row()) * strides.token + own_column();
            const int step = rows_at_once();
            target += own_row() * pitch + own_column(), real >>= own_row();
#pragma unroll 1
            for (int start = 0; start < 32; start += BATCH * step) {
#pragma unroll
                for (int n = 0; n < BATCH; ++n, source += step * strides.token)
                    if (const int row = start + n * step; row < 32)
                        kernelkit::cp_async<16>(target + row * pitch, source, real >> row & 1 ? 16 : 0);
            }
            return;
        }
        const Element* source = first + (token + own_lane()) * strides.token;
#pragma unroll 4
        for (int column = 0; column < length; ++column)
            target[own_lane() * pitch + column] = real >> own_lane() & 1 ? source[column * strides.element] : bfloat16{};
    }

    // Asks for one token's row to be brought into L2.
    __device__ void prefetch(long token) const {
#ifndef __KERNELKIT_CPU__
        const Element* row = first + token * strides.token;
        if (is_aligned) asm volatile("prefetch.global.L2 [%0];" : : "l"(row));
        if (is_aligned && length > 64) asm volatile("prefetch.global.L2 [%0];" : : "l"(row + 64));
#endif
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
            Element* target = first + (token + own_row()) * strides.token + own_column();
            const int step = rows_at_once();
#pragma unroll 1
            for (int start = own_row(); start < count; start += 4 * step) {
                uint4 pieces[4];
#pragma unroll
                for (int n = 0; n < 4; ++n)
                    pieces[n] = *reinterpret_cast<const uint4*>(source + (start + n * step) % 32u * pitch + own_column());
#pragma unroll
                for (int n = 0; n < 4; ++n, target += step * strides.token)
                    if (start + n * step < count) *reinterpret_cast<uint4*>(target) = pieces[n];
            }
            return;
        }
        Element* target = first + (token + own_lane()) * strides.token;
#pragma unroll 1
        for (int column = 0; column < length && own_lane() < count; ++column)
            target[column * strides.element] = source[own_lane() * pitch + column];
    }
};
