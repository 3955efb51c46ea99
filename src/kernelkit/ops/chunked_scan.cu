// The gated delta rule and Mamba-2 for prompts, 32 tokens at a time on the tensor cores.
//
// Mamba-2 is the delta rule without its correction: B is the key, C the query, x the value, and the step scales the key.
// With c the running sum of a chunk's log decays, G[i][j] = exp(c[i] - c[j]) for i >= j, and the state S before it:
//
//     U = T (V - exp(c) K S^T),  T = (1 + beta (K K^T * G) below the diagonal)^-1 beta      or for Mamba-2, U = V
//     Y = exp(c) Q S^T + M U,    M = Q K^T * G
//     S = exp(c[31]) S + U^T exp(c[31] - c) K
//
// A state's rows never meet, so they are dealt out to blocks, and 16 to a warp. Such a warp keeps its rows in registers
// from the first token to the last, and works on the transposes of U and Y, so that every product's result is the next
// one's left factor. T and M do not depend on the state. Further warps take the chunks in turns, each into a slot of
// shared memory of its own, and prepare them ahead. Nothing but the inputs and results is in global memory.
//
// Macros: DELTA, FUSED, L2NORM, HEADS, SHARING, HEIGHT and WIDTH (of a state), and SLOT_BYTES.
#include <kernelkit/math.h>

#include "blocks.cuh"
#include "sequences.h"

constexpr int CHUNK = 32, HALVES = CHUNK / 16, WIDTH_BLOCKS = WIDTH / 16;
constexpr unsigned ALL_LANES = ~0u;

struct Strides {
    long batch, token, head, element;
};

struct Layout {
    Strides queries, keys, values, decays, rates, out;
    long per_head[3];
};

// Rows are padded so that eight of them lie in different banks. Of a triangular matrix, block (i, j) is number i + j.
struct alignas(16) Slot {
    bfloat16 keys[CHUNK][WIDTH + 8], queries[CHUNK][WIDTH + 8];
    Right mixing[2][3][32];  // M, rounded and then its remainder, for each lane
#if DELTA
    union {
        float overlaps[CHUNK][CHUNK + 4];       // what T inverts
        bfloat16 inverse[2][CHUNK][CHUNK + 8];  // T, rounded and then its remainder
    };
#endif
    // By token. The norms of keys and queries go in here, so that those are not rounded again.
    float log_decay[CHUNK], key_scale[CHUNK], query_scale[CHUNK], rate[CHUNK];
    float read_scale[CHUNK], recall_scale[CHUNK], write_scale[CHUNK];
    float decay;
    unsigned real_tokens;
    // The block's part of the values follows.
};
static_assert(sizeof(Slot) == SLOT_BYTES);

// What a block works on, and the two barriers of each slot.
struct Task {
    Sequence sequence;
    int first_row, rows, slots, chunks;

    __device__ int value_pitch() const { return rows + 16; }
    __device__ Slot& slot(int number) const {
        extern __shared__ __align__(16) char memory[];
        return *reinterpret_cast<Slot*>(memory + number * (SLOT_BYTES + 2 * CHUNK * value_pitch()));
    }
    __device__ bfloat16* values(int number) const { return reinterpret_cast<bfloat16*>(&slot(number) + 1); }

    __device__ long offset(const Strides& strides, int chunk, int head) const {
        return sequence.batch * strides.batch + (sequence.begin + long(chunk) * CHUNK) * strides.token +
               head * strides.head;
    }

    __device__ void announce_full(int number) const { kernelkit::barrier_arrive(1 + number, 2 * rows + 32); }
    __device__ void await_full(int number) const { kernelkit::barrier_wait(1 + number, 2 * rows + 32); }
    __device__ void announce_free(int number) const { kernelkit::barrier_arrive(8 + number, 2 * rows + 32); }
    __device__ void await_free(int number) const { kernelkit::barrier_wait(8 + number, 2 * rows + 32); }
};

// Preparing a chunk

// Of this lane's token. One that does not count has zeros.
struct Gates {
    bool is_real;
    float log_decay, rate;
};

// `length` is a power of two. Tokens that do not count become zeros, whatever they hold.
__device__ inline void fetch_rows(bfloat16* target, int pitch, const bfloat16* source, const Strides& strides, int length,
                                  unsigned real_tokens, bool is_aligned) {
    if (is_aligned) {
        const int shift = 31 - __clz(length / 8), step = 32 >> shift;
        const int first = own_lane() >> shift, column = 8 * (own_lane() & (length / 8 - 1));
        target += first * pitch + column, source += first * strides.token + column, real_tokens >>= first;
#pragma unroll 16
        for (int row = 0; row < CHUNK; row += step, source += step * strides.token)
            kernelkit::cp_async<16>(target + row * pitch, source, real_tokens >> row & 1 ? 16 : 0);
        return;
    }
    const bool is_real = real_tokens >> own_lane() & 1;
    target += own_lane() * pitch, source += own_lane() * strides.token;
#pragma unroll 8
    for (int column = 0; column < length; ++column)
        target[column] = is_real ? source[column * strides.element] : __float2bfloat16(0);
}

// This lane's token's element of a diagonal.
__device__ inline float diagonal(const Block& first, const Block& second) {
    const int source = own_lane() % 8 * 4 + own_lane() % 8 / 2;
    const bool is_odd = own_lane() / 4 % 2;
    float found = 0;
#pragma unroll
    for (int eighth = 0; eighth < 4; ++eighth) {
        const Block& block = eighth < 2 ? first : second;
        const int element = eighth % 2 * 6;
        const float value = __shfl_sync(ALL_LANES, is_odd ? block[element + 1] : block[element], source);
        if (own_lane() / 8 == eighth) found = value;
    }
    return found;
}

__device__ inline void store_scales(Slot& slot, Gates gates, float key_scale, float query_scale) {
    const int lane = own_lane();
    // Far below this nothing is left of the state, and differences of the sums would lose their precision.
    constexpr float log2_e = 1.44269504f, least = -160;
    float sum = gates.log_decay * log2_e < least ? least : gates.log_decay * log2_e;
#pragma unroll
    for (int apart = 1; apart < CHUNK; apart *= 2) {
        const float earlier = __shfl_up_sync(ALL_LANES, sum, apart);
        if (lane >= apart) sum += earlier;
    }
    const float total = __shfl_sync(ALL_LANES, sum, CHUNK - 1), decay = exp2f(sum);
    if (!gates.is_real) key_scale = query_scale = 0;
    slot.log_decay[lane] = sum, slot.key_scale[lane] = key_scale, slot.query_scale[lane] = query_scale;
    slot.read_scale[lane] = decay * query_scale, slot.write_scale[lane] = exp2f(total - sum) * key_scale;
    if (DELTA) slot.rate[lane] = gates.rate, slot.recall_scale[lane] = decay * key_scale;
    if (lane == CHUNK - 1) slot.decay = decay;
}

#if DELTA
// Each lane solves for one row of T, left of the diagonal. In float32, since repeated keys make the terms cancel.
__device__ inline void invert(Slot& slot, float own_rate) {
    const auto four_at = [&](int i, int j) { return *reinterpret_cast<const float4*>(&slot.overlaps[i][j]); };
    float row[CHUNK];
#pragma unroll
    for (int j = 0; j < CHUNK; j += 4) {
        const float4 four = j < 16 || own_lane() >= 16 ? four_at(own_lane(), j) : float4{};
        row[j] = -four.x, row[j + 1] = -four.y, row[j + 2] = -four.z, row[j + 3] = -four.w;
    }
#pragma unroll
    for (int m = CHUNK - 2; m > 0; --m) {
#pragma unroll
        for (int j = CHUNK - 4; j >= 0; j -= 4) {
            if (j >= m) continue;
            const float4 four = four_at(m, j);
            const float overlaps[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (int n = 0; n < 4; ++n)
                if (j + n < m) row[j + n] -= row[m] * overlaps[n];
        }
    }
    __syncwarp();
#pragma unroll
    for (int j = 0; j < CHUNK; j += 8) {
        Block eight;
#pragma unroll
        for (int n = 0; n < 8; ++n) eight[n] = row[j + n] * slot.rate[j + n];
        const Left parts[2] = {eight.rounded(), eight.remainder().rounded()};
#pragma unroll
        for (int part = 0; part < 2; ++part) {
            const unsigned* words = parts[part].quarters;
            *reinterpret_cast<uint4*>(&slot.inverse[part][own_lane()][j]) = {words[0], words[1], words[2], words[3]};
        }
    }
    const bfloat16 rounded = slot.inverse[0][own_lane()][own_lane()] = __float2bfloat16(own_rate);
    slot.inverse[1][own_lane()][own_lane()] = __float2bfloat16(own_rate - float(rounded));
}
#endif

__device__ inline void prepare(Slot& slot, Gates gates, float scale, float eps) {
    Block scores[3] = {}, overlaps[3] = {}, query_squares[HALVES] = {};
#pragma unroll
    for (int block = 0; block < WIDTH_BLOCKS; ++block) {
        Right keys[HALVES];
#pragma unroll
        for (int i = 0; i < HALVES; ++i) {
            const Left query = load_left(slot.queries, i, block);
            Left key;
            if (DELTA) key = load_left(slot.keys, i, block);
            keys[i] = DELTA ? key.as_right() : load_right(slot.keys, i, block);
#pragma unroll
            for (int j = 0; j <= i; ++j) {
                scores[i + j].add_product(query, keys[j]);
                if (DELTA) overlaps[i + j].add_product(key, keys[j]);
            }
            if (L2NORM) query_squares[i].add_product(query, query.as_right());
        }
    }
    const float key_scale = L2NORM ? rsqrtf(diagonal(overlaps[0], overlaps[2]) + eps) : DELTA ? 1 : gates.rate;
    store_scales(slot, gates, key_scale, L2NORM ? scale * rsqrtf(diagonal(query_squares[0], query_squares[1]) + eps) : scale);
    __syncwarp();

#pragma unroll
    for (int number = 0; number < 3; ++number) {
        Block& score = scores[number];
#pragma unroll
        for (int element = 0; element < 8; ++element) {
            const int i = 16 * (number > 0) + Block::row(element), j = 16 * (number > 1) + Block::column(element);
            const float weight = exp2f(slot.log_decay[i] - slot.log_decay[j]) * slot.key_scale[j];
            score[element] = i >= j ? score[element] * weight * slot.query_scale[i] : 0;
            float& overlap = overlaps[number][element];
            if (DELTA) overlap = i > j ? overlap * weight * (slot.key_scale[i] * slot.rate[i]) : 0;
        }
    }
#pragma unroll
    for (int number = 0; number < 3; ++number) {
        slot.mixing[0][number][own_lane()] = scores[number].rounded().as_right();
        slot.mixing[1][number][own_lane()] = scores[number].remainder().rounded().as_right();
#if DELTA
#pragma unroll
        for (int element = 0; element < 8; element += 2) {
            const int i = 16 * (number > 0) + Block::row(element), j = 16 * (number > 1) + Block::column(element);
            *reinterpret_cast<float2*>(&slot.overlaps[i][j]) = {overlaps[number][element], overlaps[number][element + 1]};
        }
#endif
    }
#if DELTA
    __syncwarp();
    invert(slot, gates.rate);
#endif
}

// Carrying the state

// A lane moves four neighbouring rows of a token at a time. Transposed, those become these rows of a Block.
__device__ inline int state_row(int element) { return own_lane() / 8 * 4 + own_lane() / 4 % 2 + element / 2 % 2 * 2; }

__device__ inline Left load_values(const bfloat16* values, int pitch, int half) {
    Left left;
#pragma unroll
    for (int eighth = 0; eighth < 2; ++eighth) {
        const int token = 16 * half + 8 * eighth + own_lane() / 4;
        const uint2 four = *reinterpret_cast<const uint2*>(values + token * pitch + own_lane() % 4 * 4);
        left.quarters[2 * eighth] = kernelkit::movmatrix_trans(four.x);
        left.quarters[2 * eighth + 1] = kernelkit::movmatrix_trans(four.y);
    }
    return left;
}

__device__ inline void store_results(bfloat16* out, const Strides& strides, const Block& results, int half, int tokens,
                                     unsigned real_tokens, bool is_aligned) {
    const Left left = results.rounded();
#pragma unroll
    for (int eighth = 0; eighth < 2; ++eighth) {
        const int token = 16 * half + 8 * eighth + own_lane() / 4;
        uint2 four = {kernelkit::movmatrix_trans(left.quarters[2 * eighth]),
                      kernelkit::movmatrix_trans(left.quarters[2 * eighth + 1])};
        if (!(real_tokens >> token & 1)) four = {0, 0};
        if (token >= tokens) continue;
        bfloat16* const target = out + token * strides.token;
        if (is_aligned) {
            *reinterpret_cast<uint2*>(target) = four;
        } else {
#pragma unroll
            for (int n = 0; n < 4; ++n)
                target[n * strides.element] = __ushort_as_bfloat16((n < 2 ? four.x : four.y) >> n % 2 * 16);
        }
    }
}

// Gives Y. `is_near_end` keeps U's remainder for the state too; after earlier chunks, later ones correct that error.
__device__ inline void advance(Block (&state)[WIDTH_BLOCKS], Block (&results)[HALVES], const Slot& slot,
                               const Left (&values)[HALVES], float skip, bool is_near_end) {
    Block recalled[HALVES] = {}, updates[HALVES] = {};
#pragma unroll
    for (int block = 0; block < WIDTH_BLOCKS; ++block) {
        const Left rounded = state[block].rounded();
#pragma unroll
        for (int i = 0; i < HALVES; ++i) {
            if (DELTA) recalled[i].add_product(rounded, load_right(slot.keys, i, block));
            results[i].add_product(rounded, load_right(slot.queries, i, block));
        }
#pragma unroll
        for (int element = 0; element < 8; ++element) state[block][element] *= slot.decay;
    }
#pragma unroll
    for (int j = 0; j < HALVES; ++j) {
        results[j] = results[j].times_columns(slot.read_scale + 16 * j);
#if DELTA
        const Left missing = (Block::widened(values[j]) - recalled[j].times_columns(slot.recall_scale + 16 * j)).rounded();
#pragma unroll
        for (int i = j; i < HALVES; ++i) {
            updates[i].add_product(missing, load_right(slot.inverse[0], i, j));
            updates[i].add_product(missing, load_right(slot.inverse[1], i, j));
        }
#else
        updates[j] = Block::widened(values[j]);
#pragma unroll
        for (int element = 0; element < 8; ++element) results[j][element] += skip * updates[j][element];
#endif
    }
#pragma unroll
    for (int j = 0; j < HALVES; ++j) {
        const Left update = DELTA ? updates[j].rounded() : values[j];
#pragma unroll
        for (int i = j; i < HALVES; ++i) {
            const Right mixing = slot.mixing[0][i + j][own_lane()];
            results[i].add_product(update, mixing);
            results[i].add_product(update, Right(slot.mixing[1][i + j][own_lane()]));
            if (DELTA) results[i].add_product(updates[j].remainder().rounded(), mixing);
        }
        updates[j] = updates[j].times_columns(slot.write_scale + 16 * j);
    }
#pragma unroll 1
    for (int passes = 1 + is_near_end;;) {
#pragma unroll
        for (int j = 0; j < HALVES; ++j) {
            const Left update = updates[j].rounded();
#pragma unroll
            for (int block = 0; block < WIDTH_BLOCKS; ++block)
                state[block].add_product(update, load_right_transposed(slot.keys, j, block));
        }
        if (!--passes) return;
#pragma unroll
        for (int j = 0; j < HALVES; ++j) updates[j] = updates[j].remainder();
    }
}

template <class Visit>
__device__ void each_element(Block (&state)[WIDTH_BLOCKS], const long* strides, int head, int first_row, Visit visit) {
#pragma unroll
    for (int block = 0; block < WIDTH_BLOCKS; ++block)
#pragma unroll
        for (int element = 0; element < 8; ++element)
            visit(state[block][element], head * strides[1] + (first_row + state_row(element)) * strides[2] +
                                             (16 * block + Block::column(element)) * strides[3]);
}

__device__ inline bool is_aligned(const void* address, const Strides& strides) {
    const long steps = strides.batch | strides.token | strides.head;
    return reinterpret_cast<size_t>(address) % 16 == 0 && steps % 8 == 0 && strides.element == 1;
}

// For Mamba-2, `decays` is dt, the three by head are A, dt_bias and D, and the two numbers are the step's limits.
// For the delta rule, those are scale and eps. The fused op has all its inputs in `queries` and `rates`.
template <class Decay, class Rate, class Factor, class Bias, class Skip>
__global__ void __launch_bounds__(512)
    chunked_scan(const bfloat16* queries, const bfloat16* keys, const bfloat16* values, const Decay* decays,
                 const Rate* rates, const Factor* factors, const Bias* biases, const Skip* skips, float first_number,
                 float second_number, const __grid_constant__ Layout layout, int rows, bfloat16* out, const float* state,
                 float* state_out, const bool* mask, const unsigned char* cu_seqlens, const unsigned char* state_indices,
                 const bool* has_state, const __grid_constant__ SequenceLayout sequences) {
    if (FUSED) {
        const long all_queries = HEADS / SHARING * layout.queries.head;
        keys = queries + all_queries, values = queries + 2 * all_queries;
        decays = reinterpret_cast<const Decay*>(rates + HEADS * layout.rates.element);
    }
    const int parts = HEIGHT / rows, warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0), state_warps = rows / 16;
    Task task;
    task.sequence = find_sequence(blockIdx.x / (HEADS * parts), sequences, cu_seqlens, state_indices, has_state);
    const Sequence& sequence = task.sequence;
    const int head = blockIdx.x / parts % HEADS;
    task.first_row = blockIdx.x % parts * rows, task.rows = rows, task.slots = blockDim.x / 32 - state_warps;
    task.chunks = (sequence.end - sequence.begin + CHUNK - 1) / CHUNK;

    if (warp >= state_warps) {
        const int number = warp - state_warps;
        Slot& slot = task.slot(number);
        const float factor = factors ? float(factors[head * layout.per_head[0]]) : 0;
        const float bias = biases ? float(biases[head * layout.per_head[1]]) : 0;
        for (int chunk = number; chunk < task.chunks; chunk += task.slots) {
            const long token = sequence.begin + long(chunk) * CHUNK + own_lane();
            Gates gates = {token < sequence.end && sequence.is_real(sequences, mask, token)};
            const unsigned real_tokens = __ballot_sync(ALL_LANES, gates.is_real);
            const auto own = [&](const Strides& strides) { return task.offset(strides, chunk, head) + own_lane() * strides.token; };
            Decay given_decay{};
            Rate given_rate{};
            if (gates.is_real) given_decay = decays[own(layout.decays)];
            if (gates.is_real && DELTA) given_rate = rates[own(layout.rates)];

            if (chunk != number) task.await_free(number);
            fetch_rows(slot.keys[0], WIDTH + 8, keys + task.offset(layout.keys, chunk, head / SHARING), layout.keys, WIDTH,
                       real_tokens, is_aligned(keys, layout.keys));
            fetch_rows(slot.queries[0], WIDTH + 8, queries + task.offset(layout.queries, chunk, head / SHARING),
                       layout.queries, WIDTH, real_tokens, is_aligned(queries, layout.queries));
            kernelkit::cp_async_commit();
            fetch_rows(task.values(number), task.value_pitch(),
                       values + task.offset(layout.values, chunk, head) + task.first_row * layout.values.element,
                       layout.values, rows, real_tokens, is_aligned(values, layout.values));
            kernelkit::cp_async_commit();

            if (gates.is_real && DELTA) {
                gates.log_decay = FUSED ? -factor * kernelkit::softplus(float(given_decay) + bias) : float(given_decay);
                gates.rate = FUSED ? kernelkit::sigmoid(float(given_rate)) : float(given_rate);
            } else if (gates.is_real) {
                const float step = kernelkit::softplus(float(given_decay) + bias);
                gates.rate = step < first_number ? first_number : step > second_number ? second_number : step;
                gates.log_decay = gates.rate * factor;
            }
            if (own_lane() == 0) slot.real_tokens = real_tokens;
            kernelkit::cp_async_wait<1>();
            __syncwarp();
            prepare(slot, gates, DELTA ? first_number : 1, second_number);
            kernelkit::cp_async_wait<0>();
            task.announce_full(number);
        }
        return;
    }

    const int first_row = task.first_row + 16 * warp;
    const float skip = skips ? float(skips[head * layout.per_head[2]]) : 0;
    Block own_state[WIDTH_BLOCKS] = {};
    if (sequence.resumes) {
        const float* first = sequence.first_state(sequences, state, state_out);
        each_element(own_state, sequences.state, head, first_row, [=](float& own, long at) { own = first[at]; });
    }
    const bool is_out_aligned = is_aligned(out, layout.out);
    out += task.offset(layout.out, 0, head) + (first_row + own_lane() % 4 * 4) * layout.out.element;
    const int last_tokens = sequence.end - sequence.begin - long(task.chunks - 1) * CHUNK;
    for (int left = task.chunks, number = 0; left > 0; --left, number = number + 1 == task.slots ? 0 : number + 1) {
        const Slot& slot = task.slot(number);
        task.await_full(number);
        const bfloat16* own_values = task.values(number) + 16 * warp;
        const Left given[HALVES] = {load_values(own_values, task.value_pitch(), 0),
                                    load_values(own_values, task.value_pitch(), 1)};
        const unsigned real_tokens = slot.real_tokens;
        Block results[HALVES] = {};
        advance(own_state, results, slot, given, skip, left <= 2);
        if (left > task.slots) task.announce_free(number);
#pragma unroll
        for (int half = 0; half < HALVES; ++half)
            store_results(out, layout.out, results[half], half, left > 1 ? CHUNK : last_tokens, real_tokens, is_out_aligned);
        out += CHUNK * layout.out.token;
    }
    if (sequence.live) {
        float* last = sequence.last_state(sequences, state_out);
        each_element(own_state, sequences.state_out, head, first_row, [=](float own, long at) { last[at] = own; });
    }
}
