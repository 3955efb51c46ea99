// The bugs of planted.cu, as Metal has them.
#include <metal_stdlib>
using namespace metal;

#define ARGUMENTS                                                                                 \
    const device int *x, device int *y, device atomic_int *flags, constant int &n,                \
        uint local [[thread_position_in_threadgroup]], uint global [[thread_position_in_grid]],   \
        uint group [[threadgroup_position_in_grid]]
#define POSITION const int t = local, i = global
#define BARRIER threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device)
#define FENCE(scope) atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst, thread_scope_##scope)

template <typename Atomic>
int add(Atomic place, int amount) {
    return atomic_fetch_add_explicit(place, amount, memory_order_relaxed);  // here
}

// Bounds

kernel void no_guard(ARGUMENTS) {
    POSITION;
    if (BUG || i < n) y[i] = x[i];  // here
}

kernel void guard_off_by_one(ARGUMENTS) {
    POSITION;
    if (i < n + BUG) y[i] = x[i];  // here
}

kernel void before_the_start(ARGUMENTS) {
    POSITION;
    if (i >= 1 - BUG && i < n) y[i] = x[i] - x[i - 1];  // here
}

kernel void write_past_the_end(ARGUMENTS) {
    POSITION;
    y[i + BUG] = i;  // here
}

kernel void wrong_row_length(ARGUMENTS) {
    POSITION;
    const device int* row = x + i / 10 * (BUG ? 5000 : 10);
    if (i < n) y[i] = row[i % 10];  // here
}

kernel void vector_past_the_end(ARGUMENTS) {
    POSITION;
    if (4 * i >= n + BUG) return;
    const int4 four = reinterpret_cast<const device int4*>(x)[i];  // here
    y[i] = four.x + four.y + four.z + four.w;
}

kernel void atomic_past_the_end(ARGUMENTS) {
    POSITION;
    add(&flags[i % (4 + BUG)], 1);
}

kernel void shared_index(ARGUMENTS) {
    POSITION;
    threadgroup int tile[128];
    tile[t] = i;
    BARRIER;
    y[i] = tile[BUG ? t + 1 : (t + 1) % 128];  // here
}

kernel void shared_column(ARGUMENTS) {
    POSITION;
    threadgroup int tile[8][16];
    tile[t / 16][t % 16] = i;
    BARRIER;
    y[i] = BUG ? tile[t % 4][t / 4] : tile[t % 8][t / 8];  // here
}

template <typename Table>
int at(Table table, int index) {
    return table[index];  // here
}

kernel void shared_into_its_neighbour(ARGUMENTS) {
    POSITION;
    threadgroup int first[128], second[128];
    first[t] = i, second[t] = 3 * i;
    BARRIER;
    y[i] = at(first, t / (2 - BUG) + 1) + at(second, t / (2 - BUG) + 1);
}

kernel void too_little_dynamic_shared(ARGUMENTS, threadgroup int* tile [[threadgroup(0)]]) {
    POSITION;
    tile[t * (1 + BUG)] = i;  // here
    BARRIER;
    y[i] = tile[0];
}

kernel void local_index(ARGUMENTS) {
    POSITION;
    int counts[4] = {};
    for (int k = 0; k < n; ++k) ++counts[x[k] % (4 + BUG)];  // here
    y[i] = counts[t % 4];
}

kernel void local_through_a_pointer(ARGUMENTS) {
    POSITION;
    int values[8];
    for (int k = 0; k < 8; ++k) values[k] = x[k];
    y[i] = at(values, t % (8 + BUG));
}

constant int weights[4] = {1, 3, 3, 1};

kernel void constant_index(ARGUMENTS) {
    POSITION;
    y[i] = weights[t % (4 + BUG)];  // here
}

// Alignment

kernel void misaligned_vector(ARGUMENTS) {
    POSITION;
    if (i >= 40) return;
    const int4 four = reinterpret_cast<const device int4*>(x + (BUG ? 2 : 4))[i];  // here
    y[i] = four.x + four.y + four.z + four.w;
}

kernel void misaligned_word(ARGUMENTS) {
    POSITION;
    if (i < 40) y[i] = *reinterpret_cast<const device int*>(reinterpret_cast<const device char*>(x) + (BUG ? 6 : 8) * i);  // here
}

// Races in threadgroup memory

kernel void read_before_the_barrier(ARGUMENTS) {
    POSITION;
    threadgroup int tile[128];
    tile[t] = i;  // here
    if (!BUG) BARRIER;
    y[i] = tile[127 - t];  // here
}

kernel void tile_reused_too_soon(ARGUMENTS) {
    POSITION;
    threadgroup int tile[128];
    int sum = 0;
    for (int round = 0; round < n / 50; ++round) {
        tile[t] = i + round;  // here
        BARRIER;
        sum += tile[127 - t];  // here
        if (!BUG) BARRIER;
    }
    y[i] = sum;
}

kernel void reduction_without_barriers(ARGUMENTS) {
    POSITION;
    threadgroup int sums[128];
    sums[t] = i;
    BARRIER;
    for (int step = 64; step; step /= 2) {
        if (t < step) sums[t] += sums[t + step];  // here
        if (!BUG) BARRIER;
    }
    if (t == 0) y[group] = sums[0];
}

kernel void scan_in_place(ARGUMENTS) {
    POSITION;
    threadgroup int sums[128];
    sums[t] = i;
    for (int step = 1; step < 128; step *= 2) {
        BARRIER;
        const int earlier = t >= step ? sums[t - step] : 0;  // here
        if (!BUG) BARRIER;
        sums[t] += earlier;  // here
    }
    y[i] = sums[t];
}

kernel void shared_count_not_atomic(ARGUMENTS) {
    POSITION;
    threadgroup atomic_int bins[4];
    if (t < 4) atomic_store_explicit(&bins[t], 0, memory_order_relaxed);
    BARRIER;
    if (BUG) reinterpret_cast<threadgroup int*>(bins)[t % 4] += 1;  // here
    else add(&bins[t % 4], 1);
    BARRIER;
    y[i] = atomic_load_explicit(&bins[t % 4], memory_order_relaxed);
}

kernel void total_read_too_soon(ARGUMENTS) {
    POSITION;
    threadgroup int total;
    if (t == 0) total = 0;
    BARRIER;
    add(reinterpret_cast<threadgroup atomic_int*>(&total), t);
    if (!BUG) BARRIER;
    if (t == 0) y[i] = total;  // here
}

kernel void all_store_their_own(ARGUMENTS) {
    POSITION;
    threadgroup int chosen;
    chosen = BUG ? t : n;  // here
    BARRIER;
    y[i] = chosen;
}

// Races and SIMD groups

kernel void lanes_without_syncwarp(ARGUMENTS) {
    POSITION;
    threadgroup int tile[128];
    tile[t] = i;  // here
    if (!BUG) simdgroup_barrier(mem_flags::mem_threadgroup);
    y[i] = tile[t ^ 1];  // here
}

kernel void syncwarp_for_other_warps(ARGUMENTS) {
    POSITION;
    threadgroup int tile[128];
    tile[t] = i;  // here
    simdgroup_barrier(mem_flags::mem_threadgroup);
    y[i] = tile[t ^ (BUG ? 32 : 16)];  // here
}

kernel void syncwarp_by_halves(ARGUMENTS) {
    POSITION;
    threadgroup int tile[128];
    tile[t] = i;  // here
    if (t & 16) simdgroup_barrier(mem_flags::mem_threadgroup);
    else simdgroup_barrier(mem_flags::mem_threadgroup);
    y[i] = tile[t ^ (BUG ? 16 : 8)];  // here
}

// Races in device memory

kernel void count_not_atomic(ARGUMENTS) {
    if (BUG) reinterpret_cast<device int*>(flags)[0] += 1;  // here
    else add(flags, 1);
}

kernel void blocks_share_a_result(ARGUMENTS) {
    POSITION;
    if (t == 0) y[BUG ? 0 : group] = i + 1;  // here
}

kernel void shift_in_place(ARGUMENTS) {
    POSITION;
    const int next = t < 127 ? y[i + 1] : 7;  // here
    if (!BUG) BARRIER;
    y[i] = next + i;  // here
}

kernel void barrier_across_blocks(ARGUMENTS) {
    POSITION;
    y[i] = i;  // here
    BARRIER;
    if (t == 0) add(flags + group, y[i ^ (BUG ? 128 : 64)]);  // here
}

kernel void cleared_in_the_same_launch(ARGUMENTS) {
    POSITION;
    device atomic_int* total = flags + (BUG ? 0 : group);
    if (i == 0) *reinterpret_cast<device int*>(total) = 5;  // here
    BARRIER;
    add(total, 1);
}

kernel void bytes_of_one_word(ARGUMENTS) {
    POSITION;
    if (BUG) y[i / 4] |= 1 << i % 4 * 8;  // here
    else reinterpret_cast<device char*>(y)[i] = 1;
}

// Fences

kernel void last_block_without_fence(ARGUMENTS) {
    if (local) return;
    y[group] = x[group];  // here
    if (!BUG) FENCE(device);
    if (add(flags, 1) == 1) y[2] = y[0] + y[1];  // here
}

kernel void written_after_the_fence(ARGUMENTS) {
    if (local) return;
    if (!BUG) y[group] = x[group];
    FENCE(device);
    if (BUG) y[group] = x[group];  // here
    if (add(flags, 1) == 1) y[2] = y[0] + y[1];  // here
}

kernel void fence_for_the_block_only(ARGUMENTS) {
    if (local) return;
    y[group] = x[group];  // here
    BUG ? FENCE(threadgroup) : FENCE(device);
    if (add(flags, 1) == 1) y[2] = y[0] + y[1];  // here
}

kernel void two_locks_for_one_sum(ARGUMENTS) {
    if (local % 32) return;
    device atomic_int* lock = flags + (BUG ? group : 0);
    while (atomic_exchange_explicit(lock, 1, memory_order_relaxed)) {}
    FENCE(device);
    y[0] += 1;  // here
    FENCE(device);
    atomic_store_explicit(lock, 0, memory_order_relaxed);
}

// Barriers

kernel void barrier_under_a_guard(ARGUMENTS) {
    POSITION;
    threadgroup int first;
    if (t == 0) first = x[i];
    if (!BUG || i < n) {
        BARRIER;  // here
        y[i] = first;
    }
}

kernel void barrier_in_each_branch(ARGUMENTS) {
    POSITION;
    if ((BUG ? t : group) % 2) {
        y[i] = 1;
        BARRIER;  // here
    } else {
        BARRIER;  // here
        y[i] = 2;
    }
}

kernel void barrier_in_an_uneven_loop(ARGUMENTS) {
    POSITION;
    for (int k = BUG ? t : 0; k < n; k += 128) {
        y[i] += 1;
        BARRIER;  // here
    }
}

// Uninitialised memory

kernel void tile_partly_written(ARGUMENTS) {
    POSITION;
    threadgroup int tile[128];
    if (i < n) tile[t] = x[i];
    else if (!BUG) tile[t] = 0;
    BARRIER;
    y[i] = tile[127 - t];  // here
}

kernel void bins_not_cleared(ARGUMENTS) {
    POSITION;
    threadgroup atomic_int bins[4];
    if (!BUG && t < 4) atomic_store_explicit(&bins[t], 0, memory_order_relaxed);
    BARRIER;
    add(&bins[t % 4], 1);
    BARRIER;
    y[i] = atomic_load_explicit(&bins[t % 4], memory_order_relaxed);
}

kernel void sum_not_started(ARGUMENTS, threadgroup int* sums [[threadgroup(0)]]) {
    POSITION;
    if (!BUG) sums[t] = 0;
    for (int k = t; k < n; k += 128) sums[t] += x[k];  // here
    y[i] = sums[t];
}
