// softmax, rms_norm and layer_norm: measure a row, then rescale it.
//
// The last chunk of a row is still in registers when the measuring ends, and the first ones are in threadgroup
// memory. So a row that fits a core is read only once. A longer one is rescaled backwards, which finds as much of it as
// possible still in the cache.
//
// An op has `padding`, an element that changes no measure; `take`, for each pack; `settle`, which joins the team's
// measures and is false if the row has to be measured again; and `rescaled`.
#include <metal_stdlib>

#include "functions.h"
#include "row_teams.h"

using namespace metal;

typedef Pack<float, PACK_LANES> Values;

struct Softmax {
    float peak = -FLT_MAX;  // finite, so that minus infinity less the peak is no NaN
    float sum = 0, excess = 0, factor = 0;

    float padding() const { return -INFINITY; }

    void raise_peak(float higher) {
        const float shrink = exp_of(peak - higher);
        sum *= shrink, excess *= shrink, peak = higher;
    }

    void take(Values values) {
        // With room to spare, a rising row does not round its sum anew for every pack.
        const float highest = fold<Larger>(values);
        if (highest > peak + 1.0f) raise_peak(highest);
        for (int i = 0; i < PACK_LANES; ++i) values.lane[i] = exp_of(values.lane[i] - peak);
        accumulate(Sum(), sum, excess, fold<Sum>(values));
    }

    bool settle(Team team, float, float) {
        raise_peak(team.join<Larger>(peak, -FLT_MAX));
        factor = 1.0f / team.join<Sum>(sum, 0.0f);
        return true;
    }

    float rescaled(float x) const { return exp_of(x - peak) * factor; }
};

// One pass sums the deviations from a guess of the mean, which is 0 at first, and their squares. That serves nearly
// every row. One whose squares leave the range of a float is measured again with a scale, and one whose mean is far
// from the guess with a better guess.
template <typename T, bool CENTRED>
struct Norm {
    float guess = 0, scale = 1;  // the guess is a value of T, and the scale a power of two, so both apply exactly
    float sum = 0, sum_excess = 0, squares = 0, squares_excess = 0;
    float mean = 0, factor = 0;

    float padding() const { return guess; }
    float deviation(float x) const { return CENTRED ? fma(x, scale, -guess * scale) : x * scale; }

    void take(Values values) {
        for (int i = 0; i < PACK_LANES; ++i) values.lane[i] = deviation(values.lane[i]);
        if (CENTRED) accumulate(Sum(), sum, sum_excess, fold<Sum>(values));
        for (int i = 0; i < PACK_LANES; ++i) values.lane[i] *= values.lane[i];
        accumulate(Sum(), squares, squares_excess, fold<Sum>(values));
    }

    bool settle(Team team, float width, float eps) {
        mean = CENTRED ? team.join<Sum>(sum, 0.0f) / width : 0.0f;
        const float square = team.join<Sum>(squares, 0.0f) / width;
        const float least = eps > 0 ? fmax(eps * scale * scale, FLT_MIN) : 0.0f;
        const float spread = fmax(square - mean * mean, 0.0f) + least;
        factor = square != square ? square : precise::rsqrt(square == INFINITY ? square : spread);
        sum = sum_excess = squares = squares_excess = 0;
        if (scale == 1 && (square == INFINITY || square + eps < 0x1p-100f)) {
            scale = square == INFINITY ? 0x1p-82f : 0x1p90f;
            return false;
        }
        const float better = float(T(fma(mean, 1.0f / scale, guess)));
        if (!CENTRED || !(mean * mean > 2 * spread) || better == guess || !isfinite(better)) return true;
        guess = better;
        return false;
    }

    float rescaled(float x) const { return (CENTRED ? deviation(x) - mean : deviation(x)) * factor; }
};

template <int RANK>
struct Layout {
    Axes<RANK, 2> rows;  // of x and out
    long count, width, chunks, stashed_chunks;
    long x_stride, out_stride, weight_stride, bias_stride;  // along a row
    float eps;
};

enum { MOST_ATTEMPTS = 6 };

// Gives the last chunk.
template <typename Op, typename T>
Chunk<T> measure(thread Op& op, Team team, Columns columns, Stash<T> stash, const device T* row, long stride,
                 float eps) {
    Chunk<T> held;
    bool is_settled = false;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && !is_settled; ++attempt) {
        for (Column chunk = 0; chunk < columns.chunks; ++chunk) {
            held = columns.read_chunk(row, stride, chunk, T(op.padding()));
#pragma unroll
            for (int pack = 0; pack < PACKS; ++pack) {
                // The branch also keeps the compiler from putting off the later loads until their turn.
                if (columns.of(chunk, pack) < columns.width) op.take(convert_each<float>(held.packs[pack].unpacked()));
            }
            if (chunk < stash.chunks) stash.put(chunk, held);
        }
        is_settled = op.settle(team, float(columns.width), eps);
#if MEMBERS != 1
        is_settled = simd_all(is_settled);
#endif
    }
    return held;
}

template <typename Op, typename T, typename Weight, typename Bias, bool HAS_WEIGHT, bool HAS_BIAS, int RANK>
[[max_total_threads_per_threadgroup(1024)]]  // limits the registers, so that enough threads are resident
kernel void rescale_rows(const device T* x, const device Weight* weight, const device Bias* bias, device T* out,
                         constant Layout<RANK>& layout, threadgroup uint4* room [[threadgroup(0)]],
                         uint2 group [[threadgroup_position_in_grid]],
                         uint2 groups [[threadgroups_per_grid]], uint self [[thread_index_in_threadgroup]],
                         uint2 threads [[threads_per_threadgroup]]) {
    threadgroup float exchange[32];
    const uint members = MEMBERS ? MEMBERS : threads.x, teams = MEMBERS ? threads.x / members : 1;
    const Team team = {MEMBERS ? self % members : self, members, exchange};

    // A team past the last row repeats it, so that all lanes of a SIMD group stay together.
    const long row = (long(group.y) * groups.x + group.x) * teams + (MEMBERS ? self / members : 0);
    const Runs<2> starts = locate<1, false>(layout.rows, min(row, layout.count - 1));
    const device T* source = x + starts.of[0].offset;
    const int late = TIDY || ON_CPU ? 0 : int(reinterpret_cast<ulong>(source) / sizeof(T) % PACK_LANES);
    const Columns columns = {Column(layout.width), Column(LONG_ROWS ? layout.chunks : 1), Column(team.member * PACK_LANES) - late,
                             Column(members * PACK_LANES)};
    const Stash<T> stash = {(threadgroup Held<T, PACK_LANES>*)room + self, members,
                            Column(LONG_ROWS && !ON_CPU ? layout.stashed_chunks : 0)};
    Op op;
    Chunk<T> held = measure(op, team, columns, stash, source, layout.x_stride, layout.eps);

    for (Column chunk = columns.chunks - 1; chunk >= 0 && row < layout.count; --chunk) {
        if (chunk < stash.chunks) held = stash.take(chunk);
        else if (chunk < columns.chunks - 1) held = columns.read_chunk(source, layout.x_stride, chunk, T(0));
#pragma unroll
        for (int pack = 0; pack < PACKS; ++pack) {
            const Column column = columns.of(chunk, pack);
            if (column >= columns.width) continue;
            Pack<Weight, PACK_LANES> weights;
            Pack<Bias, PACK_LANES> biases;
            if (HAS_WEIGHT) weights = columns.read<true>(weight, layout.weight_stride, column, Weight(0)).unpacked();
            if (HAS_BIAS) biases = columns.read<true>(bias, layout.bias_stride, column, Bias(0)).unpacked();
            Pack<T, PACK_LANES> results = held.packs[pack].unpacked();
            for (int i = 0; i < PACK_LANES; ++i) {
                float y = op.rescaled(float(results.lane[i]));
                if (HAS_WEIGHT) y *= float(weights.lane[i]);
                results.lane[i] = T(HAS_BIAS ? y + float(biases.lane[i]) : y);
            }
            columns.write(out + starts.of[1].offset, layout.out_stride, column, results);
        }
    }
}
