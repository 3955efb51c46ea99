// Brings slabs of one operand into shared memory with THREADS threads, for cards and operands that have no tensor map.
#pragma once
#include <kernelkit/mma.cuh>

#include "slabs.cuh"

// A thread always has the same piece, of rows that are APART. Past the inner axis' end there are zeros.
template <typename T, int THREADS, bool ALONG_INNER, bool ALIGNED>
struct Loader {
    static constexpr int APART = THREADS / 8, ROUNDS = SLAB / APART;

    const T* matrix;
    int64_t first_line, pitch, height, width;  // the last three as it lies in memory
    int self;

    __device__ Loader(const T* matrix, Lines lines, int64_t inner, int64_t first_line, int self)
        : matrix(matrix), first_line(first_line), pitch(ALONG_INNER ? lines.stride : lines.inner_stride),
          height(ALONG_INNER ? lines.count : inner), width(ALONG_INNER ? inner : lines.count), self(self) {}

    struct Share {
        const T* source;
        int64_t column;
        int rows, length;  // that are there, from its first on
    };

    __device__ Share share_of(int slab, int64_t depth) const {
        const int64_t line = first_line + slab * SLAB;
        const int64_t row = (ALONG_INNER ? line : depth) + self / 8, column = (ALONG_INNER ? depth : line) + self % 8 * 8;
        const int length = at_most(8, width - column);
        return {matrix + row * pitch + column, column, length > 0 ? at_most(SLAB, height - row) : 0, length};
    }

    __device__ char* target(char* slab, int round) const { return slab + place_of(self / 8, self % 8) + round * APART * 2 * SLAB; }

    // Without registers, for an operand that is ALIGNED.
    __device__ void copy_async(char* slab, int number, int64_t depth) const {
        const Share own = share_of(number, depth);
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            const bool is_there = round * APART < own.rows;
            const T* source = is_there ? own.source + round * APART * pitch : matrix;
            kernelkit::cp_async<16>(target(slab, round), source, is_there ? 2 * own.length : 0);
        }
    }

    // Rows of an odd size start anywhere, so two aligned loads cover a piece. APART rows further the shift is the same.
    struct Pending {
        Granule low[ROUNDS], high[ROUNDS];
        unsigned shift;
    };

    __device__ Pending start(int slab, int64_t depth) const {
        const Share own = share_of(slab, depth);
        // The loads must stay within the array. Where rows are adjacent they may reach into the next, if that only
        // spoils sums which are not stored.
        const bool has_neighbours = !ALONG_INNER && pitch == width && width >= 16 && depth > 0 && depth + SLAB < height;
        Pending pending = {};
        if (has_neighbours || (ALIGNED ? own.length == 8 : own.column >= 8 && own.column + 16 <= width)) {
            pending.shift = ALIGNED ? 0 : reinterpret_cast<uint64_t>(own.source) % 16;
#pragma unroll
            for (int round = 0; round < ROUNDS; ++round) {
                const T* first = own.source + round * APART * pitch - pending.shift / 2;
                if (round * APART < own.rows) pending.low[round] = *reinterpret_cast<const Granule*>(first);
                if (round * APART < own.rows && !ALIGNED) pending.high[round] = *reinterpret_cast<const Granule*>(first + 8);
            }
        } else {
#pragma unroll
            for (int round = 0; round < ROUNDS; ++round) {
                const Run run = {round * APART * pitch, 1, round * APART < own.rows ? own.length : 0};
                const Pack<T, 8> pack = fetch<8, true>(own.source, run).unpacked();
                pending.low[round] = Held<T, 8>::of(pack).bits;
            }
        }
        return pending;
    }

    __device__ void finish(char* slab, const Pending& pending) const {
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round)
            *reinterpret_cast<Granule*>(target(slab, round)) = shifted(pending.low[round], pending.high[round], pending.shift);
    }
};
