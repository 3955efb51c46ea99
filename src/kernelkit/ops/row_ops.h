// softmax, rms_norm and layer_norm all measure a row, and then rescale it.
//
// An op has `take`, for each pack; `settle`, which joins the measures of a team of threads and is false if the row has
// to be measured again; and `rescaled`.
#pragma once
#include <metal_stdlib>

#include "functions.h"
#include "numbers.h"

using namespace metal;

// A maximum that may drop a NaN, which is quicker.
struct Larger {
    static float of(float a, float b) { return ON_CPU ? (a > b ? a : b) : metal::fmax(a, b); }
};

struct Softmax {
    enum { MOST_ATTEMPTS = 1 };
    float peak = -FLT_MAX;  // finite, so that minus infinity less the peak is no NaN
    float sum = 0, excess = 0, factor = 0;

    void raise_peak(float higher) {
        const float shrink = exp_of(peak - higher);
        sum *= shrink, excess *= shrink, peak = higher;
    }

    // With room to spare, so that a rising row does not round its sum anew for every pack.
    void allow_for(float highest) {
        if (highest > peak + 1.0f) raise_peak(highest);
    }

    template <int LANES>
    void take(Pack<float, LANES> values) {
        allow_for(fold<Larger>(values));
        for (int i = 0; i < LANES; ++i) values.lane[i] = exp_of(values.lane[i] - peak);
        accumulate(Sum(), sum, excess, fold<Sum>(values));
    }

    template <typename Team>
    bool settle(Team team, float, float) {
        raise_peak(team.join(Larger(), peak, -FLT_MAX));
        factor = 1.0f / team.join(Sum(), sum, 0.0f);
        return true;
    }

    float rescaled(float x) const { return exp_of(x - peak) * factor; }
};

// One pass sums the deviations from a guess of the mean, which is 0 at first, and their squares. That serves nearly
// every row. One whose squares leave the range of a float is measured again with a scale, and one whose mean is far
// from the guess with a better guess.
template <bool CENTRED>
struct Norm {
    enum { MOST_ATTEMPTS = 6 };
    float guess = 0, scale = 1;  // a power of two, which applies exactly
    float sum = 0, sum_excess = 0, squares = 0, squares_excess = 0;
    float mean = 0, factor = 0;

    float deviation(float x) const { return CENTRED ? fma(x, scale, -guess * scale) : x * scale; }

    template <int LANES>
    void take(Pack<float, LANES> values) {
        for (int i = 0; i < LANES; ++i) values.lane[i] = deviation(values.lane[i]);
        if (CENTRED) accumulate(Sum(), sum, sum_excess, fold<Sum>(values));
        for (int i = 0; i < LANES; ++i) values.lane[i] *= values.lane[i];
        accumulate(Sum(), squares, squares_excess, fold<Sum>(values));
    }

    template <typename Team>
    bool settle(Team team, float width, float eps) {
        mean = CENTRED ? team.join(Sum(), sum, 0.0f) / width : 0.0f;
        const float square = team.join(Sum(), squares, 0.0f) / width;
        const float least = eps > 0 ? fmax(eps * scale * scale, FLT_MIN) : 0.0f;
        const float spread = fmax(square - mean * mean, 0.0f) + least;
        factor = square != square ? square : precise::rsqrt(square == INFINITY ? square : spread);
        sum = sum_excess = squares = squares_excess = 0;
        const bool is_tiny = square + eps < 0x1p-100f && fabs(guess) < 0x1p30f;  // beside a large guess it is truly 0
        if (scale == 1 && (square == INFINITY || is_tiny)) {
            scale = square == INFINITY ? 0x1p-82f : 0x1p90f;
            return false;
        }
        const float better = fma(mean, 1.0f / scale, guess);
        if (!CENTRED || !(mean * mean > 2 * spread) || better == guess || !isfinite(better)) return true;
        guess = better;
        return false;
    }

    float rescaled(float x) const { return (CENTRED ? deviation(x) - mean : deviation(x)) * factor; }
};

// The strides along a row.
struct Steps {
    long x, out, weight, bias;
};

template <int RANK>
struct Layout {
    Axes<RANK, 2> rows;  // of x and out
    long count, width;
    Steps steps;
    float eps;
};
