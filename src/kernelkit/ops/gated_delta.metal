// The gated delta rule. For each value head and token, with a state S of Dv rows and Dk columns:
//
//     S = exp(g) S                        forget
//     S = S + beta (v - S k) k^T          move what S recalls for k towards v
//     y = scale S q
//
// L2NORM first divides q and k by their lengths. With FUSED, k, v and g are null: k and v follow q along the last axis
// of its array, and g follows beta. Those two are then still logits:
//
//     beta = sigmoid(beta)                g = -a_exp softplus(g + dt_bias)
#include <kernelkit/math.h>
#include <metal_stdlib>

#include "scan.h"

using namespace metal;

struct DeltaLayout {
    Strides q, k, v, g, beta, out;
    long dt_bias, a_exp;
};

template <bool L2NORM, bool FUSED, typename Tq, typename Tk, typename Tv, typename Tg, typename Tbeta, typename Tbias,
          typename Ta>
struct DeltaRule {
    const device Tq* q;
    const device Tk* k;
    const device Tv* v;
    const device Tg* g;
    const device Tbeta* beta;
    const device Tbias* dt_bias;
    const device Ta* a_exp;
    float scale, eps;
    constant DeltaLayout* layout;

    template <typename State>
    Readout advance(thread State& S, uint b, long t) const {
        // Every load comes first, so that all are in flight together.
        const Across key = S.read_across(k, layout->k, b, t);
        Readout readout = {S.read_across(q, layout->q, b, t), scale, {}};
        const Down value = S.read_down(v, layout->v, b, t);
        float log_decay = S.read_scalar(g, layout->g, b, t);
        float rate = S.read_scalar(beta, layout->beta, b, t);
        if (FUSED) {
            const float bias = float(dt_bias[S.head * layout->dt_bias]);
            log_decay = -float(a_exp[S.head * layout->a_exp]) * kernelkit::softplus(log_decay + bias);
            rate = kernelkit::sigmoid(rate);
        }
        const float decay = exp(log_decay);

        // Scaling the products is less work than scaling q and k.
        float key_scale = 1.0f;
        if (L2NORM) {
            float squares[2] = {partial_dot(key, key), partial_dot(readout.query, readout.query)};
            sum_over_team(squares);
            key_scale = rsqrt(squares[0] + eps);
            readout.scale *= rsqrt(squares[1] + eps);
        }

        const Down recalled = S.times(key);
        Down correction;
        for (int r = 0; r < ROWS; ++r) {
            correction.at[r] = rate * key_scale * fma(-decay * key_scale, recalled.at[r], value.at[r]);
        }
        S.update(decay, correction, key);
        return readout;
    }
};

template <bool L2NORM, bool FUSED, typename Tq, typename Tk, typename Tv, typename Tg, typename Tbeta, typename Tbias,
          typename Ta>
kernel void gated_delta(const device Tq* q, const device Tk* k, const device Tv* v, const device Tg* g,
                        const device Tbeta* beta, const device Tbias* dt_bias, const device Ta* a_exp,
                        constant float& scale, constant float& eps, constant DeltaLayout& layout,
                        device Tv* out, const device float* state, device float* state_out, device float* all_states,
                        const device bool* mask, const device uchar* cu_seqlens, const device uchar* state_indices,
                        const device bool* has_state, constant SequenceLayout& sequences, constant bool& strides_align,
                        uint group [[threadgroup_position_in_grid]], uint member [[thread_position_in_threadgroup]]) {
    if (FUSED) {
        const long queries = HEADS / SHARING * layout.q.head(WIDTH);
        k = (const device Tk*)(q + queries);
        v = (const device Tv*)(q + 2 * queries);
        g = (const device Tg*)(beta + HEADS * layout.beta.head(1));
    }
    const DeltaRule<L2NORM, FUSED, Tq, Tk, Tv, Tg, Tbeta, Tbias, Ta> rule = {
        q, k, v, g, beta, dt_bias, a_exp, scale, eps, &layout};
    const Scan<Tv> scan = {
        out, &layout.out, state, state_out, all_states, mask, cu_seqlens, state_indices, has_state, &sequences};
    run_scan(rule, scan, strides_align && is_aligned(q) && is_aligned(k), group, member);
}
