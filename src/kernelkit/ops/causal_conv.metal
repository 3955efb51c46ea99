// A depthwise causal convolution. For each channel, where the inputs are the state and then the real tokens:
//
//     y = activation(bias + weight[0] * (the input K-1 back) + ... + weight[K-1] * (this token))
//
// A thread takes RUN channels through one stretch of a sequence, and slides a window over the last K inputs.
//
// The state may be updated in place, and threadgroups cannot wait for each other. So one thread alone touches it: the
// keeper, which has the sequence's first stretch. It computes every result that depends on the old state, even past
// the end of its stretch, and then looks back from the sequence's end for the new state.
//
// _causal_conv.py defines the macros.
#include <metal_stdlib>

#ifndef TAPS
#define TAPS 4            // K, or 0 for a filter that is too long for registers
#define RUN 4             // channels of one thread, a multiple of 4
#define AHEAD 8           // tokens whose loads are in flight
#define MOST_THREADS 512  // limits the registers, so that enough threads are resident
#define ON_CPU 0
#endif

#include "channel_runs.h"
#include "functions.h"
#include "sequences.h"

using namespace metal;

// Strides are in elements.
struct ConvLayout {
    long channels;
    long taps;
    long stretch;    // a row's tokens are cut at every multiple of this
    long stretches;  // of one row
    long threads;
    long x[3];
    long out[3];
    long weight[2];
    long bias;
    bool has_bias;
    bool silu;
};

struct Stretch {
    long sequence;  // a number for find_sequence
    long start;     // -1 for the sequence's first stretch, which starts where the sequence does
};

// Packed sequences have lengths that the host does not know. It launches a first stretch for each, and one stretch for
// each cut, which looks for the sequence that runs across that cut.
inline Stretch find_stretch(long number, constant ConvLayout& layout, constant SequenceLayout& sequences,
                            const device uchar* cu_seqlens) {
    if (!sequences.cu_seqlens.bytes) {
        const long cut = number % layout.stretches * layout.stretch;
        return {number / layout.stretches, cut ? cut : -1};
    }
    const long first_stretches = sequences.count + 2;
    if (number < first_stretches) return {number, -1};
    const long cut = (number - first_stretches + 1) * layout.stretch;
    long low = -1, high = sequences.count;  // the last boundary before the cut is one of these or between them
    while (low < high) {
        const long middle = (low + high + 1) / 2;
        if (boundary(sequences, cu_seqlens, middle) < cut) low = middle;
        else high = middle - 1;
    }
    return {low < 0 ? sequences.count + 1 : low, cut};
}

// A sequence's inputs. The positions just before `begin` stand for the rows of its old state.
template <typename Tx, typename Ts>
struct History {
    Input<Tx> x;
    Input<Ts> state;
    bool reads_state;  // if not, zeros take its place
    long begin;
    const device bool* mask;
    long mask_stride;
    bool masked;

    bool is_real(long position) const { return !masked || position < begin || mask[position * mask_stride]; }

    // The position of the input that is `count` before this one.
    long back(long position, long count) const {
        if (!masked) return position - count;
#pragma unroll 1
        while (count > 0) count -= is_real(--position);
        return position;
    }

    // The first masked token from `token` on, or `stop`.
    long real_until(long token, long stop) const {
        if (!masked) return stop;
#pragma unroll 1
        while (token < stop && is_real(token)) ++token;
        return token;
    }
};

#if TAPS

// The weights and the last K inputs, in registers.
template <typename Tx, typename Tw, typename Ts>
struct Window {
    Values weights[TAPS];
    Values inputs[TAPS];  // the oldest first

    void set_weights(Input<Tw> weight) {
        // In a packed [C, K] array, the weights of a run of channels are K adjacent runs.
        const Input<Tw> packed = {weight.first, RUN, 1, weight.channels};
        if (weight.channel_stride == TAPS && weight.row_stride == 1 && packed.are_runs()) {
            Values runs[TAPS];
            for (int k = 0; k < TAPS; ++k) runs[k] = widened(packed.run(k));
            for (int c = 0; c < RUN; ++c) {
                for (int k = 0; k < TAPS; ++k) {
                    weights[k].at[c] = runs[(c * TAPS + k) / RUN].at[(c * TAPS + k) % RUN];
                }
            }
        } else {
            weight.template read_into<TAPS>(weights, 0);
        }
    }

    // Takes the K-1 inputs before `token`, of which the first is at `oldest`.
    void seek(const thread History<Tx, Ts>& history, long oldest, long token) {
        if (oldest >= history.begin && token - oldest == TAPS - 1) {
            return history.x.template read_into<TAPS - 1>(inputs + 1, oldest);
        }
        for (int k = 0; k < TAPS; ++k) inputs[k] = Values{};
        if (history.reads_state) history.state.template read_into<TAPS - 1>(inputs + 1, 0);
#pragma unroll 1
        for (long t = max(oldest, history.begin); t < token; ++t) {
            if (history.is_real(t)) push(history.x.read(t), t);
        }
    }

    void push(const thread Values& input, long) {
        for (int k = 1; k < TAPS; ++k) inputs[k - 1] = inputs[k];
        inputs[TAPS - 1] = input;
    }

    Values convolve(const thread History<Tx, Ts>&, Values sum, long) const {
        for (int k = 0; k < TAPS; ++k) {
            for (int c = 0; c < RUN; ++c) sum.at[c] = fma(weights[k].at[c], inputs[k].at[c], sum.at[c]);
        }
        return sum;
    }

    void save(const thread History<Tx, Ts>&, Output<Ts> state, long) const {
        for (int k = 1; k < TAPS; ++k) state.write(k - 1, inputs[k]);
    }
};

#else

// The same for any K: it remembers only where it stands, and reads each input again whenever it is needed.
template <typename Tx, typename Tw, typename Ts>
struct Window {
    Input<Tw> weights;
    long end;

    void set_weights(Input<Tw> weight) { weights = weight; }
    void seek(const thread History<Tx, Ts>&, long, long token) { end = token; }
    void push(const thread Values&, long token) { end = token + 1; }

    static Values next(const thread History<Tx, Ts>& history, thread long& position, long taps) {
        while (!history.is_real(position)) ++position;
        const long found = position++;
        if (found >= history.begin) return history.x.read(found);
        return history.reads_state ? history.state.read(found - history.begin + taps - 1) : Values{};
    }

    Values convolve(const thread History<Tx, Ts>& history, Values sum, long taps) const {
        long position = history.back(end, taps);
#pragma unroll 1
        for (long k = 0; k < taps; ++k) {
            const Values weight = weights.read(k), input = next(history, position, taps);
            for (int c = 0; c < RUN; ++c) sum.at[c] = fma(weight.at[c], input.at[c], sum.at[c]);
        }
        return sum;
    }

    // Rows only move towards the start, so in this order none is overwritten before it is read.
    void save(const thread History<Tx, Ts>& history, Output<Ts> state, long taps) const {
        long position = history.back(end, taps - 1);
#pragma unroll 1
        for (long k = 0; k < taps - 1; ++k) state.write(k, next(history, position, taps));
    }
};

#endif

// A test at run time: the branch also keeps NVIDIA's compiler from putting off the loads of later tokens.
inline Values activated(Values values, bool silu) {
    if (silu) {
        for (int c = 0; c < RUN; ++c) values.at[c] = silu_of(values.at[c]);
    }
    return values;
}

template <typename Tx, typename Tw, typename Tbias, typename Ts>
[[max_total_threads_per_threadgroup(MOST_THREADS)]]
kernel void causal_conv(const device Tx* x, const device Tw* weight, const device Tbias* bias,
                        constant ConvLayout& layout,
                        device Tx* out, const device Ts* state, device Ts* state_out, device Ts* all_states,
                        const device bool* mask, const device uchar* cu_seqlens, const device uchar* state_indices,
                        const device bool* has_state, constant SequenceLayout& sequences,
                        uint group [[threadgroup_position_in_grid]], uint group_size [[threads_per_threadgroup]],
                        uint member [[thread_position_in_threadgroup]]) {
    const long index = long(group) * group_size + member;
    if (index >= layout.threads) return;
    const long runs = (layout.channels + RUN - 1) / RUN, first_channel = index % runs * RUN;
    const Channels channels = {first_channel, int(min(layout.channels - first_channel, long(RUN)))};
    const long taps = TAPS ? TAPS : layout.taps;

    const Stretch stretch = find_stretch(index / runs, layout, sequences, cu_seqlens);
    const Sequence sequence = find_sequence(stretch.sequence, sequences, cu_seqlens, state_indices, has_state);
    const bool keeper = stretch.start < 0 && sequence.live;
    long t = max(stretch.start, sequence.begin);
    const long stop = min((t / layout.stretch + 1) * layout.stretch, sequence.end);

    const Output<Tx> y = channels.output(out + sequence.batch * layout.out[0], layout.out[1], layout.out[2]);
    const History<Tx, Ts> history = {
        channels.input(x + sequence.batch * layout.x[0], layout.x[1], layout.x[2]),
        channels.input(sequence.first_state(sequences, state, state_out), sequences.state[1], sequences.state[2]),
        keeper && sequence.resumes,
        sequence.begin,
        mask + sequence.batch * sequences.mask[0],
        sequences.mask[1],
        sequences.masked,
    };
    const Output<Ts> states = channels.output(all_states, sequences.all_states[2], sequences.all_states[3]);

    // A stretch of nothing but padding ends here, without searching the padding before it for inputs.
    if (!sequence.live || !sequences.keeps_all_states) {
#pragma unroll 1
        for (; t < stop && !sequence.is_real(sequences, mask, t); ++t) {
            y.write(t, Values{});
#pragma unroll 1
            for (long k = 0; sequences.keeps_all_states && k < taps - 1; ++k) {
                states.moved_to(sequence.state_after(sequences, states.first, t)).write(k, Values{});
            }
        }
    }
    if (t >= stop && !keeper) return;

    const long oldest = history.back(t, taps - 1);
    long from_state = max(sequence.begin - oldest, 0L);  // inputs in the window that belong to the old state

    // As a rule, all of a stretch is streamed: real tokens in whole runs, each loaded AHEAD tokens before its use.
    const bool streams = TAPS > 0 && !ON_CPU && (keeper || from_state == 0) && !sequences.keeps_all_states &&
                         history.x.are_runs() && y.are_runs();
    const int streamed = streams ? int(history.real_until(t, stop) - t) / AHEAD * AHEAD : 0;
    Run<Tx> ahead[AHEAD];
    if (streamed > 0) {
        for (int i = 0; i < AHEAD; ++i) ahead[i] = history.x.run(t + i);
    }

    Window<Tx, Tw, Ts> window;
    window.set_weights(channels.input(weight, layout.weight[1], layout.weight[0]));
    const Values offset = layout.has_bias ? channels.input(bias, 0, layout.bias).read(0) : Values{};
    window.seek(history, oldest, t);

    Input<Tx> from = history.x.from_row(t + AHEAD);
    Output<Tx> to = y.from_row(t);
#pragma unroll 1
    for (int done = 0; done < streamed; done += AHEAD) {
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) {
            window.push(widened(ahead[i]), t + done + i);
            if (done + AHEAD < streamed) ahead[i] = from.run(0);
            to.set_run(0, rounded<Tx>(activated(window.convolve(history, offset, taps), layout.silu)));
            from = from.from_row(1);
            to = to.from_row(1);
        }
    }
    from_state = max(from_state - streamed, 0L);

    // Whatever is left goes token by token.
#pragma unroll 1
    for (t += streamed; t < stop || (keeper && from_state > 0 && t < sequence.end); ++t) {
        const bool ours = keeper || from_state == 0, real = history.is_real(t);
        Values result = {};
        if (real) {
            window.push(history.x.read(t), t);
            if (ours) result = activated(window.convolve(history, offset, taps), layout.silu);
            from_state -= from_state > 0;
        }
        if (real ? ours : t < stop) y.write(t, result);
        if (ours && sequences.keeps_all_states) {
            window.save(history, states.moved_to(sequence.state_after(sequences, states.first, t)), taps);
        }
    }

    if (!keeper) return;
    if (t < sequence.end) window.seek(history, history.back(sequence.end, taps - 1), sequence.end);
    device Ts* last = sequence.last_state(sequences, state_out);
    window.save(history, channels.output(last, sequences.state_out[1], sequences.state_out[2]), taps);
}
