// matmul_hopper.cu for rows that are no multiple of 16 bytes, with no padded copy. phases.cuh brings them in, shifted.
//
// wgmma reads one operand from shared memory, where it must be aligned. That is a here, and a tile takes ROWS rows of
// one phase. They share their shift, so the slices just start that far before the inner axis does. The other operand,
// 128 columns of b, goes through registers, and each thread picks its elements from wherever they landed. The sums
// therefore come out transposed.
//
// The CLUSTER blocks of a cluster take tiles side by side, and each loads its share of a for all of them.
#include <kernelkit/mma.cuh>

#include "phases.cuh"
#include "slice_ring.cuh"

#ifndef ROWS
#define ROWS 256
#define STAGES 4
#define CLUSTER 2
#define PHASES 8  // of a; 1 unless A_ALONG_INNER
#define A_ALONG_INNER 1
#define B_ALONG_INNER 0
#define ACROSS 1  // whether the rows of out are adjacent elements
#endif

constexpr int COLUMNS = 128, STAGED_ROWS = 32, A_BYTES = ROWS / SLAB * SLAB_BYTES;
constexpr int CONSUMER_WARPS = 8, CONSUMERS = 32 * CONSUMER_WARPS;

// A slice of b is eight boxes, one for each phase. Where the phases are depths, the lanes of a warp read from four
// boxes at once. Two of those start a LEAD further left, in other banks. Four different leads cost more than they save.
constexpr int LEAD = B_ALONG_INNER ? 0 : 16;
constexpr int BOX_WIDTH = (B_ALONG_INNER ? SLAB : COLUMNS) + 8 + LEAD;
constexpr int BOX = (B_ALONG_INNER ? COLUMNS : SLAB) / 8 * BOX_WIDTH, BOX_BYTES = 2 * BOX;
typedef SliceRing<A_BYTES + 8 * BOX_BYTES, STAGES, CLUSTER> Ring;

__device__ void sync_consumers() { kernelkit::barrier_wait(1, CONSUMERS); }

// Where a tile's operands are.
struct Sources {
    Phases<PHASES> a;
    Phases<8> b;
    int a_top, b_top;  // the rows in memory at which the two matrices begin
    int row, column;

    __device__ Box slab(int number) const {
        const int line = row + number * SLAB * PHASES;
        return A_ALONG_INNER ? a.box_at(a_top + line, 0) : a.box_at(a_top, line);
    }

    __device__ int first_depth() const { return -slab(0).shift; }

    __device__ Box box(int number) const {
        if (B_ALONG_INNER) return b.box_at(b_top + column + number, first_depth());
        return b.box_at(b_top + first_depth() + number, column - number / 2 % 2 * LEAD);
    }
};

// Four threads share this, since a slice takes up to twelve copies.
__device__ void produce(Ring& ring, int producer, const Sources& sources, int inner) {
    const bool has_slab = producer < ROWS / SLAB && producer % CLUSTER == blockIdx.x % CLUSTER;
    const Box slab = sources.slab(producer), boxes[] = {sources.box(producer), sources.box(producer + 4)};
    for (int further = 0; sources.first_depth() + further < inner; further += SLAB, ring.advance()) {
        ring.begin_filling(producer == 0);
        if (has_slab)
            sources.a.load<CLUSTER, A_ALONG_INNER>(ring.slabs() + producer * SLAB_BYTES, slab, further, ring.full());
        const unsigned target = ring.slabs() + A_BYTES + producer * BOX_BYTES;
        for (int i = 0; i < 2; ++i)
            sources.b.load<1, B_ALONG_INNER>(target + 4 * i * BOX_BYTES, boxes[i], further, ring.full());
    }
}

// A thread's part of a slice of b: for each 8 of the depth, and each of its two columns, two elements.
struct Fragments {
    unsigned elements[SLAB / 8][2][2];
};

// Which columns a warp takes is free, and chosen to suit the boxes.
__device__ int own_column(int warp, int second) {
    const int line = threadIdx.x % 32 / 4 + 8 * second;
    return B_ALONG_INNER ? warp + 8 * line : 16 * warp + line;
}

// Where among the boxes a thread's first column is, at the first or the second of its depths.
__device__ int own_place(const Sources& sources, int warp, int second) {
    const int line = threadIdx.x % 32 / 4, depth = threadIdx.x % 4 * 2 + second, box = B_ALONG_INNER ? warp : depth;
    const int in_box = B_ALONG_INNER ? line * BOX_WIDTH + depth : box / 2 % 2 * LEAD + own_column(warp, 0);
    return box * BOX + sources.box(box).shift + in_box;
}

__device__ bool is_inside(int depth, int inner) { return unsigned(depth) < unsigned(inner); }

// Clears what a slice holds from beyond either end of the inner axis.
__device__ void clear_outside(char* slabs, Fragments& b, int depth, int inner) {
#pragma unroll
    for (int step = 0; step < SLAB / 8; ++step) {
        const int own = depth + 8 * step + threadIdx.x % 4 * 2;
        for (int i = 0; i < 4; ++i)
            if (!is_inside(own + i % 2, inner)) b.elements[step][i / 2][i % 2] = 0;
    }
#pragma unroll 1
    for (int row = threadIdx.x / 8, piece = threadIdx.x % 8; row < ROWS; row += CONSUMERS / 8) {
        Granule& words = *reinterpret_cast<Granule*>(slabs + place_of(row, piece));
        Granule kept = words;
        for (int i = 0; i < 4; ++i) {
            const int own = depth + (A_ALONG_INNER ? 8 * piece + 2 * i : row % SLAB);
            kept.lane[i] &= is_inside(own, inner) * 0xffffu | is_inside(own + A_ALONG_INNER, inner) * 0xffff0000u;
        }
        words = kept;
    }
    publish_stores();
    sync_consumers();
}

__device__ Fragments receive(const Ring& ring, char* shared, int2 places, int depth, int inner) {
    ring.await_slice();
    const uint16_t* boxes = reinterpret_cast<const uint16_t*>(shared + ring.offset() + A_BYTES);
    Fragments b;
#pragma unroll
    for (int step = 0; step < SLAB / 8; ++step) {
        for (int second = 0; second < 2; ++second) {
            const int apart = B_ALONG_INNER ? 8 * step + second * 8 * BOX_WIDTH : step * BOX_WIDTH + second * 8;
            b.elements[step][second][0] = boxes[places.x + apart];
            b.elements[step][second][1] = boxes[places.y + apart];
        }
    }
    if (depth < 0 || depth + SLAB > inner) clear_outside(shared + ring.offset(), b, depth, inner);
    return b;
}

// The sums pass through shared memory, a few rows at a time, so that neighbouring threads write neighbours in memory.
template <typename T, int RANK>
__device__ void store_transposed(const float (&sums)[ROWS / 8][4], int warp, char* staging, T* matrix,
                                 const Product<RANK>& product, int64_t top, int64_t left) {
    T(&staged)[STAGED_ROWS][COLUMNS + 2] = *reinterpret_cast<T(*)[STAGED_ROWS][COLUMNS + 2]>(staging);
    const int self = threadIdx.x;
    const int2 first = ACROSS ? int2{self % COLUMNS, self / COLUMNS} : int2{self / STAGED_ROWS, self % STAGED_ROWS};
    constexpr int2 STEP = ACROSS ? int2{0, CONSUMERS / COLUMNS} : int2{CONSUMERS / STAGED_ROWS, 0};
    const int64_t row_stride = PHASES * product.row_stride;
    const int rows = at_most(ROWS, (product.a.count - top + PHASES - 1) / PHASES) - first.y;
    const int columns = at_most(COLUMNS, product.b.count - left) - first.x;
    const int64_t step_bytes = 2 * (STEP.y * row_stride + STEP.x * product.column_stride);
    matrix += top * product.row_stride + first.y * row_stride + (left + first.x) * product.column_stride;
#pragma unroll
    for (int done = 0; done < ROWS; done += STAGED_ROWS) {
        sync_consumers();
#pragma unroll
        for (int piece = 0; piece < STAGED_ROWS / 8; ++piece)
            for (int i = 0; i < 4; ++i)
                staged[8 * piece + self % 4 * 2 + i % 2][own_column(warp, i / 2)] = T(sums[done / 8 + piece][i]);
        sync_consumers();
        char* target = reinterpret_cast<char*>(matrix + done * row_stride);
#pragma unroll
        for (int turn = 0; turn < STAGED_ROWS * COLUMNS / CONSUMERS; ++turn, target += step_bytes) {
            const T sum = staged[first.y + turn * STEP.y][first.x + turn * STEP.x];
            if (done + turn * STEP.y < rows && turn * STEP.x < columns) *reinterpret_cast<T*>(target) = sum;
        }
    }
}

template <typename T, int RANK>
__device__ void consume(Ring& ring, int warp, char* shared, const Sources& sources, T* matrix,
                        const Product<RANK>& product) {
    const int inner = product.inner;
    const int2 places = {own_place(sources, warp, 0), own_place(sources, warp, 1)};
    float sums[ROWS / 8][4] = {};
    Fragments next = receive(ring, shared, places, sources.first_depth(), inner);
    for (int depth = sources.first_depth(); depth < inner; depth += SLAB) {
        const Ring current = ring;
        unsigned b[SLAB / 8][2];
#pragma unroll
        for (int i = 0; i < SLAB / 4; ++i)
            b[i / 2][i % 2] = paired(next.elements[i / 2][i % 2][0], next.elements[i / 2][i % 2][1]);
        const uint64_t a = describe(ring.slabs());
        pin(sums);
        wgmma_begin();
#pragma unroll
        for (int k = 0; k < SLAB; k += 16) {
#pragma unroll
            for (int slab = 0; slab < ROWS / SLAB; ++slab)
                wgmma_from_registers<A_ALONG_INNER>(matrix, sums + 8 * slab, b + k / 8,
                                                    deeper<A_ALONG_INNER>(a + slab * SLAB_BYTES / 16, k));
        }
        wgmma_commit();
        ring.advance();
        if (depth + SLAB < inner) next = receive(ring, shared, places, depth + SLAB, inner);
        wgmma_wait<0>();
        pin(sums);
        current.hand_back();
    }
    store_transposed(sums, warp, shared + Ring::BYTES, matrix, product, sources.row, sources.column);
}

template <typename T, int RANK>
__global__ void __cluster_dims__(CLUSTER, 1, 1) __launch_bounds__(CONSUMERS + 128, 1)
    matmul(const __grid_constant__ CUtensorMap a_tall, const __grid_constant__ CUtensorMap a_wide, int a_last_phase,
           const __grid_constant__ CUtensorMap b_tall, const __grid_constant__ CUtensorMap b_wide, int b_last_phase,
           T* out, const __grid_constant__ Product<RANK> product) {
    extern __shared__ __align__(1024) char shared[];
    Ring ring = Ring::open(shared, CONSUMER_WARPS);
    const Phases<PHASES> a = {a_tall, a_wide, int(pitch_of<A_ALONG_INNER>(product.a)), a_last_phase};
    const Phases<8> b = {b_tall, b_wide, int(pitch_of<B_ALONG_INNER>(product.b)), b_last_phase};
    // The tiles of all phases interleave. Of the last such set, only those count that have a row.
    constexpr int SET = PHASES * ROWS;
    const int64_t down = product.a.count / SET * PHASES + at_most(PHASES, product.a.count % SET);
    const int64_t across = (product.b.count + CLUSTER * COLUMNS - 1) / (CLUSTER * COLUMNS);
    const auto each_tile = [&](auto work) {
        for (int64_t index = blockIdx.x / CLUSTER; index < product.tiles; index += gridDim.x / CLUSTER) {
            const Tile tile = tile_at<ROWS, CLUSTER * COLUMNS>(down, across, index);
            const Runs<3> starts = locate<1, false>(product.batch, tile.matrix);
            const int phase = tile.row / ROWS % PHASES, row = tile.row - phase * ROWS + phase;
            const int column = tile.column + blockIdx.x % CLUSTER * COLUMNS;
            const int a_top = starts.of[0].offset / a.pitch, b_top = starts.of[1].offset / b.pitch;
            work(Sources{a, b, a_top, b_top, row, column}, out + starts.of[2].offset);
        }
    };
    if (const int warp = warp_number(); warp < CONSUMER_WARPS) {
        grow_registers<224>();
        each_tile([&](const Sources& sources, T* matrix) { consume(ring, warp, shared, sources, matrix, product); });
    } else {
        shrink_registers<56>();
        if (threadIdx.x % 32 == 0)
            each_tile([&](const Sources& sources, T*) { produce(ring, warp % 4, sources, product.inner); });
    }
    ring.close();
}
