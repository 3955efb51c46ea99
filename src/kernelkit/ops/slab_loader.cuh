// Brings slabs of one operand into shared memory with THREADS threads, for cards and operands that have no tensor map.
#pragma once
#include <kernelkit/mma.cuh>

#include "slabs.cuh"

// A thread always has the same piece, of rows that are APART. Past the inner axis' end there are zeros.
template <typename T, int THREADS, bool ALONG_INNER, int ALIGNMENT>
struct Loader {
    static constexpr int APART = THREADS / 8, ROUNDS = SLAB / APART;

    const T* matrix;
    int64_t first_line, pitch, height, width;  // the last three as it lies in memory
    int self;

    __device__ Loader(const T* matrix, Lines lines, int64_t inner, int64_t first_line, int self)
        : matrix(matrix), first_line(first_line), pitch(pitch_of<ALONG_INNER>(lines)),
          height(ALONG_INNER ? lines.count : inner), width(ALONG_INNER ? inner : lines.count), self(self) {}

    struct Share {
        const T* source;
        int64_t column;
        int rows, length;  // that are there, from its first on
    };

    __device__ Share share_of(int slab, int64_t depth) const {
        const int64_t line = first_line + slab * SLAB;
        const int64_t row = (ALONG_INNER ? line : depth) + self / 8,
                      column = (ALONG_INNER ? depth : line) + self % 8 * 8;
        const int length = at_most(8, width - column);
        return {matrix + row * pitch + column, column, length > 0 ? at_most(SLAB, height - row) : 0, length};
    }

    __device__ char* target(char* slab, int round) const {
        return slab + place_of(self / 8, self % 8) + round * APART * 2 * SLAB;
    }

    // Without registers, for rows with an ALIGNMENT of at least 4 bytes.
    __device__ void copy_async(char* slab, int number, int64_t depth) const {
        const Share own = share_of(number, depth);
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
#pragma unroll
            for (int first = 0; first < 8; first += ALIGNMENT / 2) {
                const bool is_there = round * APART < own.rows && first < own.length;
                const T* source = is_there ? own.source + round * APART * pitch + first : matrix;
                const int length = is_there ? min(own.length - first, ALIGNMENT / 2) : 0;
                kernelkit::cp_async<ALIGNMENT>(target(slab, round) + 2 * first, source, 2 * length);
            }
        }
    }

    // Rows of an odd size start anywhere, so two aligned loads cover a piece. APART rows further the shift is the same.
    struct Pending {
        Granule low[ROUNDS], high[ROUNDS];
        unsigned shift;
    };

    // Whether all loads for a slice of so many slabs are within the array. Where rows are adjacent, they may reach into
    // the next.
    __device__ bool is_inside(int slabs, int64_t depth) const {
        const int64_t top = ALONG_INNER ? first_line : depth, bottom = top + (ALONG_INNER ? slabs : 1) * SLAB;
        const int64_t left = ALONG_INNER ? depth : first_line, right = left + (ALONG_INNER ? 1 : slabs) * SLAB;
        const bool has_before = left >= 8 || (pitch == width && top > 0);
        const bool has_after = right + 8 <= width || (pitch == width && bottom < height);
        return bottom <= height && right <= width && has_before && has_after;
    }

    // With no branch, so that the loads of several slabs can be under way together.
    __device__ Pending start_inside(int slab, int64_t depth) const {
        const T* own = share_of(0, 0).source;
        Pending pending = {{}, {}, unsigned(reinterpret_cast<uint64_t>(own) % 16)};
        own += (ALONG_INNER ? slab * SLAB * pitch + depth : depth * pitch + slab * SLAB) - pending.shift / 2;
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            const Granule* first = reinterpret_cast<const Granule*>(own + round * APART * pitch);
            pending.low[round] = first[0], pending.high[round] = first[1];
        }
        return pending;
    }

    __device__ Pending start_anywhere(int slab, int64_t depth) const {
        const Share own = share_of(slab, depth);
        const bool has_neighbours = own.column >= 8 && own.column + 16 <= width;
        Pending pending = {{}, {}, has_neighbours ? unsigned(reinterpret_cast<uint64_t>(own.source) % 16) : 0};
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            if (round * APART >= own.rows) break;
            const T* first = own.source + round * APART * pitch;
            if (has_neighbours) {
                const Granule* aligned = reinterpret_cast<const Granule*>(first - pending.shift / 2);
                pending.low[round] = aligned[0], pending.high[round] = aligned[1];
            } else {
                pending.low[round] = Held<T, 8>::of(fetch<8, true>(first, Run{0, 1, own.length}).unpacked()).bits;
            }
        }
        return pending;
    }

    __device__ void finish(char* slab, const Pending& pending) const {
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round)
            *reinterpret_cast<Granule*>(target(slab, round)) =
                shifted(pending.low[round], pending.high[round], pending.shift);
    }

    __device__ void copy_anywhere(char* slabs, int count, int64_t depth) const {
#pragma unroll 1
        for (int slab = 0; slab < count; ++slab) finish(slabs + slab * SLAB_BYTES, start_anywhere(slab, depth));
    }
};
