// The ops of row_ops.h, on the CPU: a thread takes a row alone, in plain loops that the compiler vectorises.
#include <metal_stdlib>

#include "row_ops.h"

#ifndef ADJACENT
#define ADJACENT 1  // whether the elements of a row are, in every array
#endif

enum { SUMS = 32, STRETCH = 32 * SUMS };

struct Alone {
    template <typename Join>
    float join(Join, float value, float) const { return value; }
};

// Part of a row, short enough to be summed plainly.
template <typename T>
struct Stretch {
    const device T* first;
    long step;
    int length;

    template <typename Join, typename Term>
    float joined(Join, float identity, Term term) const {
        float lanes[SUMS];
        for (int i = 0; i < SUMS; ++i) lanes[i] = identity;
        for (int done = 0; done < length; done += SUMS) {
            const int count = min(int(SUMS), length - done);
            for (int i = 0; i < count; ++i) lanes[i] = Join::of(term(float(first[(done + i) * step])), lanes[i]);
        }
        for (int i = 0; i < 16; ++i) lanes[i] = Join::of(lanes[i], lanes[i + 16]);
        for (int i = 0; i < 8; ++i) lanes[i] = Join::of(lanes[i], lanes[i + 8]);
        for (int i = 0; i < 4; ++i) lanes[i] = Join::of(lanes[i], lanes[i + 4]);
        return Join::of(Join::of(lanes[0], lanes[2]), Join::of(lanes[1], lanes[3]));
    }
};

template <typename T>
void take(thread Softmax& op, Stretch<T> stretch) {
    op.allow_for(stretch.joined(Larger(), -FLT_MAX, [](float x) { return x; }));
    const float peak = op.peak;
    accumulate(Sum(), op.sum, op.excess, stretch.joined(Sum(), 0.0f, [=](float x) { return exp_of(x - peak); }));
}

template <bool CENTRED, typename T>
void take(thread Norm<CENTRED>& op, Stretch<T> stretch) {
    const Norm<CENTRED> fixed = op;
    const auto deviation = [=](float x) { return fixed.deviation(x); };
    const auto square = [=](float x) { return fixed.deviation(x) * fixed.deviation(x); };
    if (CENTRED) accumulate(Sum(), op.sum, op.sum_excess, stretch.joined(Sum(), 0.0f, deviation));
    accumulate(Sum(), op.squares, op.squares_excess, stretch.joined(Sum(), 0.0f, square));
}

template <typename Op, typename T, typename Weight, typename Bias, bool HAS_WEIGHT, bool HAS_BIAS, int RANK>
kernel void rescale_rows(const device T* x, const device Weight* weight, const device Bias* bias, device T* out,
                         constant Layout<RANK>& layout, uint start [[thread_position_in_grid]],
                         uint threads [[threads_per_grid]]) {
    const Steps steps = ADJACENT ? Steps{1, 1, 1, 1} : layout.steps;
    for (long number = start; number < layout.count; number += threads) {
        const Runs<2> starts = locate<1, false>(layout.rows, number);
        const device T* row = x + starts.of[0].offset;
        Op op;
        for (int attempt = 0; attempt < Op::MOST_ATTEMPTS; ++attempt) {
            for (long done = 0; done < layout.width; done += STRETCH)
                take(op, Stretch<T>{row + done * steps.x, steps.x, at_most(STRETCH, layout.width - done)});
            if (op.settle(Alone(), float(layout.width), layout.eps)) break;
        }
        for (long column = 0; column < layout.width; ++column) {
            float y = op.rescaled(float(row[column * steps.x]));
            if (HAS_WEIGHT) y *= float(weight[column * steps.weight]);
            out[starts.of[1].offset + column * steps.out] = T(HAS_BIAS ? y + float(bias[column * steps.bias]) : y);
        }
    }
}
