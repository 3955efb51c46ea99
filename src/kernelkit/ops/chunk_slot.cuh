// All of a chunk that does not depend on the state. chunked_scan.cu has the formulas.
#pragma once

#include "blocks.cuh"

constexpr int CHUNK = 32, WIDTH_BLOCKS = WIDTH / 16;
constexpr unsigned ALL_LANES = ~0u;

// Rows are padded so that eight of them lie in different banks. Of a triangular matrix, block (i, j) is number i + j.
struct alignas(16) Slot {
    bfloat16 keys[CHUNK][WIDTH + 8], queries[CHUNK][WIDTH + 8];
    PreciseRight mixing[3];  // M
#if DELTA
    // T is formed for each half of the chunk. This is what the first half's U takes from the second half's V.
    PreciseRight coupling;
    union {
        float overlaps[CHUNK][16 + 4];       // what is inverted
        bfloat16 inverse[2][CHUNK][16 + 8];  // rounded, and then its remainder
    };
#endif
    // By token. The norms of keys and queries go in here, so that those are not rounded again.
    float log_decay[CHUNK], key_scale[CHUNK], query_scale[CHUNK], rate[CHUNK];
    float read_scale[CHUNK], recall_scale[CHUNK], write_scale[CHUNK];
    float decay;
};
static_assert(sizeof(Slot) == SLOT_BYTES);

// Of this lane's token. One that does not count has zeros.
struct Gates {
    bool is_real;
    float log_decay, rate;
};

// exp2f takes three more instructions, for results below 1e-38.
__device__ inline float power_of_two(float exponent) {
#ifdef __KERNELKIT_CPU__
    return exp2f(exponent);
#else
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
    return exponent;
#endif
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
    // Below this nothing is left of the state, and differences of the sums would lose their precision.
    constexpr float log2_e = 1.44269504f, least = -160;
    float sum = gates.log_decay * log2_e < least ? least : gates.log_decay * log2_e;
#pragma unroll
    for (int apart = 1; apart < CHUNK; apart *= 2) {
        const float earlier = __shfl_up_sync(ALL_LANES, sum, apart);
        if (lane >= apart) sum += earlier;
    }
    const float total = __shfl_sync(ALL_LANES, sum, CHUNK - 1), decay = power_of_two(sum);
    if (!gates.is_real) key_scale = query_scale = 0;
    slot.log_decay[lane] = sum, slot.key_scale[lane] = key_scale, slot.query_scale[lane] = query_scale;
    slot.read_scale[lane] = decay * query_scale, slot.write_scale[lane] = power_of_two(total - sum) * key_scale;
    if (DELTA) slot.rate[lane] = gates.rate, slot.recall_scale[lane] = decay * key_scale;
    if (lane == CHUNK - 1) slot.decay = decay;
}

#if DELTA
// Each lane solves for its token's row, left of the diagonal. In float32, since repeated keys make the terms cancel.
__device__ inline void invert(Slot& slot, float own_rate) {
    const int lane = own_lane(), first = lane & 16;
    const auto four_at = [&](int i, int j) { return *reinterpret_cast<const float4*>(&slot.overlaps[i][j]); };
    float row[16];
#pragma unroll
    for (int j = 0; j < 16; j += 4) {
        const float4 four = four_at(lane, j);
        row[j] = -four.x, row[j + 1] = -four.y, row[j + 2] = -four.z, row[j + 3] = -four.w;
    }
#pragma unroll
    for (int m = 14; m > 0; --m) {
#pragma unroll
        for (int j = 12; j >= 0; j -= 4) {
            if (j >= m) continue;
            const float4 four = four_at(first + m, j);
            const float overlaps[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (int n = 0; n < 4; ++n)
                if (j + n < m) row[j + n] -= row[m] * overlaps[n];
        }
    }
    __syncwarp();
#pragma unroll
    for (int j = 0; j < 16; j += 8) {
        Block eight;
#pragma unroll
        for (int n = 0; n < 8; ++n) eight[n] = row[j + n] * slot.rate[first + j + n];
        const Left parts[2] = {eight.rounded(), eight.remainder().rounded()};
#pragma unroll
        for (int part = 0; part < 2; ++part) {
            const unsigned* words = parts[part].quarters;
            *reinterpret_cast<uint4*>(&slot.inverse[part][lane][j]) = {words[0], words[1], words[2], words[3]};
        }
    }
    const bfloat16 rounded = slot.inverse[0][lane][lane % 16] = __float2bfloat16(own_rate);
    slot.inverse[1][lane][lane % 16] = __float2bfloat16(own_rate - float(rounded));
}
#endif

// The slot has its keys and queries.
__device__ inline void prepare(Slot& slot, Gates gates, float scale, float eps) {
    Block scores[3] = {}, overlaps[3] = {}, query_squares[2] = {};
#pragma unroll 2
    for (int block = 0; block < WIDTH_BLOCKS; ++block) {
        const Right keys[2] = {load_right(slot.keys, 0, block), load_right(slot.keys, 1, block)};
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const Left query = load_left(slot.queries, i, block);
#pragma unroll
            for (int j = 0; j <= i; ++j) {
                scores[i + j].add_product(query, keys[j]);
                if (DELTA) overlaps[i + j].add_product(keys[i].as_left(), keys[j]);
            }
            if (L2NORM) query_squares[i].add_product(query, query.as_right());
        }
    }
    const float key_scale = L2NORM ? rsqrtf(diagonal(overlaps[0], overlaps[2]) + eps) : DELTA ? 1 : gates.rate;
    if (L2NORM) scale *= rsqrtf(diagonal(query_squares[0], query_squares[1]) + eps);
    store_scales(slot, gates, key_scale, scale);
    __syncwarp();

#pragma unroll
    for (int number = 0; number < 3; ++number) {
#pragma unroll
        for (int element = 0; element < 8; ++element) {
            const int i = 16 * (number > 0) + Block::row(element), j = 16 * (number > 1) + Block::column(element);
            const float weight = power_of_two(slot.log_decay[i] - slot.log_decay[j]) * slot.key_scale[j];
            float &score = scores[number][element], &overlap = overlaps[number][element];
            score = i >= j ? score * weight * slot.query_scale[i] : 0;
            if (DELTA) overlap = i > j ? overlap * weight * (slot.key_scale[i] * (number == 1 ? -1 : slot.rate[i])) : 0;
        }
    }
#pragma unroll
    for (int number = 0; number < 3; ++number) slot.mixing[number].store(scores[number]);
#if DELTA
    slot.coupling.store(overlaps[1]);
#pragma unroll
    for (int pair = 0; pair < 8; ++pair) {
        const int half = pair / 4, element = pair % 4 * 2;
        *reinterpret_cast<float2*>(&slot.overlaps[16 * half + Block::row(element)][Block::column(element)]) = {
            overlaps[2 * half][element], overlaps[2 * half][element + 1]};
    }
    __syncwarp();
    invert(slot, gates.rate);
#endif
}
