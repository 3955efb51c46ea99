// The Mamba-2 recurrence. For each head and token, with a state S of P rows and N columns:
//
//     step = clamp(softplus(dt + dt_bias), lowest, highest)
//     S    = exp(step A) S + (step x) B^T
//     y    = S C + D x
#include <kernelkit/math.h>
#include <metal_stdlib>

#include "scan.h"

using namespace metal;

struct Mamba2Layout {
    Strides x, dt, B, C, out;
    long A, D, dt_bias;
};

template <bool HAS_D, bool HAS_BIAS, typename Tx, typename Tdt, typename TA, typename TB, typename TC, typename TD,
          typename Tbias>
struct Mamba2Rule {
    const device Tx* x;
    const device Tdt* dt;
    const device TA* A;
    const device TB* B;
    const device TC* C;
    const device TD* D;
    const device Tbias* dt_bias;
    float lowest, highest;
    constant Mamba2Layout* layout;

    template <typename State>
    Readout advance(thread State& S, uint b, long t) const {
        // Every load comes first, so that all are in flight together.
        const Across key = S.read_across(B, layout->B, b, t);
        Readout readout = {S.read_across(C, layout->C, b, t), 1.0f, {}};
        const Down input = S.read_down(x, layout->x, b, t);
        const float raw_step = S.read_scalar(dt, layout->dt, b, t);
        const float rate = float(A[S.head * layout->A]);
        const float bias = HAS_BIAS ? float(dt_bias[S.head * layout->dt_bias]) : 0.0f;
        const float skip = HAS_D ? float(D[S.head * layout->D]) : 0.0f;

        float step = kernelkit::softplus(raw_step + bias);
        if (step < lowest) step = lowest;  // clamp() would hide a NaN
        if (step > highest) step = highest;
        Down written;
        for (int r = 0; r < ROWS; ++r) {
            written.at[r] = step * input.at[r];
            if (HAS_D) readout.added.at[r] = skip * input.at[r];
        }
        S.update(exp(step * rate), written, key);
        return readout;
    }
};

template <bool HAS_D, bool HAS_BIAS, typename Tx, typename Tdt, typename TA, typename TB, typename TC, typename TD,
          typename Tbias>
kernel void mamba2_scan(const device Tx* x, const device Tdt* dt, const device TA* A, const device TB* B,
                        const device TC* C, const device TD* D, const device Tbias* dt_bias,
                        constant float& lowest, constant float& highest, constant Mamba2Layout& layout,
                        device Tx* out, const device float* state, device float* state_out, device float* all_states,
                        const device bool* mask, const device uchar* cu_seqlens, const device uchar* state_indices,
                        const device bool* has_state, constant SequenceLayout& sequences, constant bool& strides_align,
                        uint group [[threadgroup_position_in_grid]], uint member [[thread_position_in_threadgroup]]) {
    const Mamba2Rule<HAS_D, HAS_BIAS, Tx, Tdt, TA, TB, TC, TD, Tbias> rule = {
        x, dt, A, B, C, D, dt_bias, lowest, highest, &layout};
    const Scan<Tx> scan = {
        out, &layout.out, state, state_out, all_states, mask, cu_seqlens, state_indices, has_state, &sequences};
    run_scan(rule, scan, strides_align && is_aligned(B) && is_aligned(C), group, member);
}
