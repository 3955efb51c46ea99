// A thread's share of an axis of channels: RUN adjacent ones, moved in one access where the layout allows it.
#pragma once
#include <metal_stdlib>

// The bits of four elements, which is what one access moves.
template <typename T> using Piece = metal::vec<uint, sizeof(T)>;

// A run as it lies in memory. Held as pieces, the compiler neither splits an access nor unpacks it early.
template <typename T>
struct Run {
    Piece<T> pieces[RUN / 4];
};

template <typename T>
union Unpacked {
    Run<T> run;
    T at[RUN];
};

struct Values {
    float at[RUN];
};

template <typename T>
Values widened(const thread Run<T>& run) {
    const Unpacked<T> unpacked = {run};
    Values values;
    for (int c = 0; c < RUN; ++c) values.at[c] = float(unpacked.at[c]);
    return values;
}

template <typename T>
Run<T> rounded(const thread Values& values) {
    Unpacked<T> unpacked = {};
    for (int c = 0; c < RUN; ++c) unpacked.at[c] = T(values.at[c]);
    return unpacked.run;
}

// Rows of an array, from this thread's first channel on. Pointer is `device T*` or `const device T*`.
template <typename T, typename Pointer>
struct Rows {
    Pointer first;
    long row_stride;
    long channel_stride;
    int channels;  // fewer than RUN at the end of the axis

    // Decided at run time, since the strides of a view may change with its length.
    bool are_runs() const {
        return channel_stride == 1 && channels == RUN &&
               (reinterpret_cast<ulong>(first) | ulong(row_stride) * sizeof(T)) % sizeof(Piece<T>) == 0;
    }

    Rows moved_to(Pointer start) const { return {start, row_stride, channel_stride, channels}; }
    Rows from_row(long row) const { return moved_to(first + row * row_stride); }

    Run<T> run(long row) const { return *(const device Run<T>*)(first + row * row_stride); }
    void set_run(long row, Run<T> run) const { *(device Run<T>*)(first + row * row_stride) = run; }

    // One test for several rows, so that their loads are in flight together.
    template <int COUNT>
    void read_into(thread Values* values, long row) const {
        if (are_runs()) {
            for (int i = 0; i < COUNT; ++i) values[i] = widened(run(row + i));
            return;
        }
        for (int c = 0; c < RUN; ++c) {
            Pointer column = first + row * row_stride + metal::min(c, channels - 1) * channel_stride;
            for (int i = 0; i < COUNT; ++i) values[i].at[c] = float(column[i * row_stride]);
        }
    }

    Values read(long row) const {
        Values values;
        read_into<1>(&values, row);
        return values;
    }

    void write(long row, const thread Values& values) const {
        if (are_runs()) return set_run(row, rounded<T>(values));
        for (int c = 0; c < RUN; ++c) {
            if (c < channels) first[row * row_stride + c * channel_stride] = T(values.at[c]);
        }
    }
};

template <typename T> using Input = Rows<T, const device T*>;
template <typename T> using Output = Rows<T, device T*>;

struct Channels {
    long first;
    int count;

    template <typename T>
    Input<T> input(const device T* array, long row_stride, long channel_stride) const {
        return {array + first * channel_stride, row_stride, channel_stride, count};
    }

    template <typename T>
    Output<T> output(device T* array, long row_stride, long channel_stride) const {
        return {array + first * channel_stride, row_stride, channel_stride, count};
    }
};
