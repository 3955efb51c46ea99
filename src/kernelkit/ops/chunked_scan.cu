// The gated delta rule and Mamba-2 for prompts, 32 tokens at a time on the tensor cores.
//
// Mamba-2 is the delta rule without its correction: B is the key, C the query, x the value, and the step scales the
// key. With c the running sum of a chunk's log decays, G[i][j] = exp(c[i] - c[j]) for i >= j, and the state S before
// it:
//
//     U = T (V - exp(c) K S^T),  T = (1 + beta (K K^T * G) below the diagonal)^-1 beta      or for Mamba-2, U = V
//     Y = exp(c) Q S^T + M U,    M = Q K^T * G
//     S = exp(c[31]) S + U^T exp(c[31] - c) K
//
// A state's rows never meet, so they are dealt out to blocks, and 16 to a warp. Such a warp keeps its rows in registers
// from the first token to the last (chunk_state.cuh). T and M do not depend on the state. Further warps take the chunks
// in turns, each into a slot of shared memory of its own, prepare them ahead (chunk_slot.cuh), and write the results
// out. Nothing but the inputs and results is in global memory.
//
// With few heads that leaves multiprocessors idle, so Mamba-2 can also split a sequence in two, along the grid's y.
// The second block first carries its own state through the first one's chunks, which takes half of the products and
// neither queries nor results. So it waits for nobody, and gets the very same bits.
//
// Both kinds of warp must fit the instruction cache together, which holds about 2,000 instructions. Past that the
// kernel takes three times as long, so few loops are unrolled.
//
// Macros: DELTA, FUSED, L2NORM, SPLITS, HEADS, SHARING, HEIGHT and WIDTH (of a state), and SLOT_BYTES.
#include <kernelkit/math.h>

#include "chunk_slot.cuh"
#include "chunk_state.cuh"
#include "sequences.h"
#include "token_rows.cuh"

struct Layout {
    Strides queries, keys, values, decays, rates, out;
    long per_head[3];
};

// A block's slots, each with its part of the values behind it, and their barriers. Results take the values' place.
struct Slots {
    int rows, count;

    __device__ int pitch() const { return rows + 8; }
    __device__ Slot& operator[](int number) const {
        extern __shared__ __align__(16) char memory[];
        return *reinterpret_cast<Slot*>(memory + number * (SLOT_BYTES + 2 * CHUNK * pitch()));
    }
    __device__ bfloat16* values(int number) const { return reinterpret_cast<bfloat16*>(&(*this)[number] + 1); }

    __device__ void announce_ready(int number) const { kernelkit::barrier_arrive(1 + number, 2 * rows + 32); }
    __device__ void await_ready(int number) const { kernelkit::barrier_wait(1 + number, 2 * rows + 32); }
    __device__ void announce_done(int number) const { kernelkit::barrier_arrive(8 + number, 2 * rows + 32); }
    __device__ void await_done(int number) const { kernelkit::barrier_wait(8 + number, 2 * rows + 32); }
};

// What one block does of a sequence.
struct Segment {
    int carried;  // chunks at the start, which give no results
    long end;
    bool is_last;
};

__device__ inline Segment find_segment(const Sequence& sequence) {
    if (!SPLITS || gridDim.y == 1) return {0, sequence.end, true};
    // Both take equally long if carrying costs half. The last two chunks are more exact, which `carry` is not.
    const int first_chunks = max(sequence.end - sequence.begin - CHUNK - 1, 0L) / CHUNK * 2 / 3;
    if (blockIdx.y == 0) return {0, sequence.begin + long(first_chunks) * CHUNK, false};
    return {first_chunks, sequence.end, true};
}

template <class Visit>
__device__ void each_element(State& state, const long* strides, int head, int first_row, Visit visit) {
#pragma unroll
    for (int block = 0; block < WIDTH_BLOCKS; ++block)
#pragma unroll
        for (int element = 0; element < 8; ++element)
            visit(state[block][element], head * strides[1] + (first_row + Block::row(element)) * strides[2] +
                                             (16 * block + Block::column(element)) * strides[3]);
}

// For Mamba-2, `decays` is dt, the three by head are A, dt_bias and D, and the two numbers are the step's limits.
// For the delta rule, those are scale and eps. The fused op has all its inputs in `queries` and `rates`.
template <class Decay, class Rate, class Factor, class Bias, class Skip>
__global__ void __launch_bounds__(384, 1)
    chunked_scan(const bfloat16* queries, const bfloat16* keys, const bfloat16* values, const Decay* decays,
                 const Rate* rates, const Factor* factors, const Bias* biases, const Skip* skips, float first_number,
                 float second_number, const __grid_constant__ Layout layout, int rows, bfloat16* out,
                 const float* state, float* state_out, const bool* mask, const unsigned char* cu_seqlens,
                 const unsigned char* state_indices, const bool* has_state,
                 const __grid_constant__ SequenceLayout sequences) {
    const int parts = HEIGHT / rows, head = blockIdx.x / parts % HEADS, first_row = blockIdx.x % parts * rows;
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0), state_warps = rows / 16;
    const Sequence sequence =
        find_sequence(blockIdx.x / (HEADS * parts), sequences, cu_seqlens, state_indices, has_state);
    const Slots slots = {rows, int(blockDim.x / 32) - state_warps};
    const Segment segment = find_segment(sequence);
    const int chunks = (segment.end - sequence.begin + CHUNK - 1) / CHUNK;

    if (warp < state_warps) {
        const float skip = skips ? float(skips[head * layout.per_head[2]]) : 0;
        State own = {};
        if (sequence.resumes) {
            const float* first = sequence.first_state(sequences, state, state_out);
            each_element(own, sequences.state, head, first_row + 16 * warp, [=](float& x, long at) { x = first[at]; });
        }
        for (int left = chunks, number = 0; left > 0; --left, number = number + 1 == slots.count ? 0 : number + 1) {
            slots.await_ready(number);
            bfloat16* const own_values = slots.values(number) + 16 * warp;
            if (SPLITS && chunks - left < segment.carried) carry(own, slots[number], own_values, slots.pitch());
            else advance(own, slots[number], own_values, slots.pitch(), skip, segment.is_last && left <= 2);
            slots.announce_done(number);
        }
        if (sequence.live && segment.is_last) {
            float* last = sequence.last_state(sequences, state_out);
            each_element(own, sequences.state_out, head, first_row + 16 * warp,
                         [=](float x, long at) { last[at] = x; });
        }
        return;
    }

    const int number = warp - state_warps;
    if (number >= chunks) return;
    if (FUSED) {
        const long all_queries = HEADS / SHARING * layout.queries.head;
        keys = queries + all_queries, values = queries + 2 * all_queries;
        decays = reinterpret_cast<const Decay*>(rates + HEADS * layout.rates.element);
    }
    const long batch = sequence.batch;
    const TokenRows<const bfloat16> own_queries(queries, layout.queries, batch, head / SHARING, 0, WIDTH);
    const TokenRows<const bfloat16> own_keys(keys, layout.keys, batch, head / SHARING, 0, WIDTH);
    const TokenRows<const bfloat16> own_values(values, layout.values, batch, head, first_row, rows);
    const TokenRows<bfloat16> own_out(out, layout.out, batch, head, first_row, rows);
    decays += batch * layout.decays.batch + head * layout.decays.head;
    if (DELTA) rates += batch * layout.rates.batch + head * layout.rates.head;
    const float factor = factors ? float(factors[head * layout.per_head[0]]) : 0;
    const float bias = biases ? float(biases[head * layout.per_head[1]]) : 0;

    Slot& slot = slots[number];
    const long step = CHUNK * slots.count, start = sequence.begin + CHUNK * number;
    const auto gives_results = [&](long first) {
        return !SPLITS || first >= sequence.begin + long(segment.carried) * CHUNK;
    };
    unsigned earlier_real = 0;
    for (long first = start;; first += step) {
        const long token = first + own_lane();
        Gates gates = {token < segment.end && sequence.is_real(sequences, mask, token)};
        const unsigned real = __ballot_sync(ALL_LANES, gates.is_real);
        const Decay given_decay = gates.is_real ? decays[token * layout.decays.token] : Decay{};
        const Rate given_rate = gates.is_real && DELTA ? rates[token * layout.rates.token] : Rate{};

        if (first != start) slots.await_done(number);
        if (first < segment.end) {
            own_keys.fetch<WIDTH / 8>(slot.keys[0], WIDTH + 8, first, real);
            if (gives_results(first)) own_queries.fetch<WIDTH / 8>(slot.queries[0], WIDTH + 8, first, real);
            kernelkit::cp_async_commit();
        }
        if (first != start && gives_results(first - step))
            own_out.store(slots.values(number), slots.pitch(), first - step, segment.end, earlier_real);
        if (first >= segment.end) return;
        __syncwarp();
        own_values.fetch<2>(slots.values(number), slots.pitch(), first, earlier_real = real);
        kernelkit::cp_async_commit();

        if (gates.is_real && DELTA) {
            gates.log_decay = FUSED ? -factor * kernelkit::softplus(float(given_decay) + bias) : float(given_decay);
            gates.rate = FUSED ? kernelkit::sigmoid(float(given_rate)) : float(given_rate);
        } else if (gates.is_real) {
            const float length = kernelkit::softplus(float(given_decay) + bias);
            gates.rate = length < first_number ? first_number : length > second_number ? second_number : length;
            gates.log_decay = gates.rate * factor;
        }
        kernelkit::cp_async_wait<1>();
        __syncwarp();
        if (gives_results(first)) prepare(slot, gates, DELTA ? first_number : 1, second_number);
        else store_scales(slot, gates, gates.rate, 1);
        kernelkit::cp_async_wait<0>();
        slots.announce_ready(number);
    }
}
