// Walks two arrays of one shape and any strides, 16 bytes at a time. Both Metal and CUDA source include this.
#pragma once

#ifdef __METAL_VERSION__
#define STRIDED_FUNCTION inline
#define STRIDED_GLOBAL device
#else
#define STRIDED_FUNCTION __device__ inline
#define STRIDED_GLOBAL
#endif

struct Axis {
    int64_t extent;
    int64_t first_stride, second_stride;  // of the two arrays, in elements
};

template <int RANK>
struct Axes {
    Axis axis[RANK];
};

// Neighbours along the last axis. It is aligned so that one instruction can move it.
template <typename T, int BYTES = 16>
struct alignas(BYTES) Pack {
    enum { LANES = BYTES / sizeof(T) };
    T lane[LANES];
};

// Where one array's share of a pack lies. The last pack of a row may be short.
struct Run {
    int64_t offset, stride;
    int length;
};

struct Runs {
    Run first, second;
};

STRIDED_FUNCTION int at_most(int limit, int64_t count) { return count < limit ? int(count) : limit; }

// Finds a pack by its index in C order. What is left of the index belongs to the first axis, so rank 1 never divides.
template <typename T, int RANK>
STRIDED_FUNCTION Runs locate(Axes<RANK> axes, int64_t index) {
    const int lanes = Pack<T>::LANES;
    const Axis last = axes.axis[RANK - 1];
    const int64_t packs_in_row = (last.extent + lanes - 1) / lanes;
    const int64_t column = (RANK > 1 ? index % packs_in_row : index) * lanes;
    int64_t rest = index / packs_in_row, first = column * last.first_stride, second = column * last.second_stride;
    for (int number = RANK - 2; number >= 0; --number) {
        const Axis axis = axes.axis[number];
        const int64_t position = number > 0 ? rest % axis.extent : rest;
        rest /= axis.extent;
        first += position * axis.first_stride;
        second += position * axis.second_stride;
    }
    const int length = at_most(lanes, last.extent - column);
    return Runs{{first, last.first_stride, length}, {second, last.second_stride, length}};
}

template <typename T, int BYTES>
STRIDED_FUNCTION bool is_one_access(const STRIDED_GLOBAL T* array, Run run) {
    const int lanes = Pack<T, BYTES>::LANES;
    const bool is_aligned = reinterpret_cast<uint64_t>(array + run.offset) % BYTES == 0;
    return lanes > 1 && run.length == lanes && run.stride == 1 && is_aligned;
}

// Lanes past the end of the run are 0.
template <typename T, int BYTES = 16>
STRIDED_FUNCTION Pack<T, BYTES> load(const STRIDED_GLOBAL T* array, Run run) {
    if (is_one_access<T, BYTES>(array, run))
        return *reinterpret_cast<const STRIDED_GLOBAL Pack<T, BYTES>*>(array + run.offset);
    Pack<T, BYTES> pack;
    for (int i = 0; i < Pack<T, BYTES>::LANES; ++i)
        pack.lane[i] = i < run.length ? array[run.offset + i * run.stride] : T(0);
    return pack;
}

template <typename T, int BYTES>
STRIDED_FUNCTION void store(STRIDED_GLOBAL T* array, Run run, Pack<T, BYTES> pack) {
    if (is_one_access<T, BYTES>(array, run)) {
        *reinterpret_cast<STRIDED_GLOBAL Pack<T, BYTES>*>(array + run.offset) = pack;
        return;
    }
    for (int i = 0; i < Pack<T, BYTES>::LANES; ++i)
        if (i < run.length) array[run.offset + i * run.stride] = pack.lane[i];
}
