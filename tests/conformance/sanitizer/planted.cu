// Kernels with one bug each if BUG is 1, and none if it is 0. A report must point at a line that is marked "here".
// Two blocks of 128 threads run each. x holds n = 200 different numbers; y has 256 zeros, and flags has 4.

#define ARGUMENTS const int* x, int* y, int* flags, int n
#define POSITION const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t

// Bounds

__global__ void no_guard(ARGUMENTS) {
    POSITION;
    if (BUG || i < n) y[i] = x[i];  // here
}

__global__ void guard_off_by_one(ARGUMENTS) {
    POSITION;
    if (i < n + BUG) y[i] = x[i];  // here
}

__global__ void before_the_start(ARGUMENTS) {
    POSITION;
    if (i >= 1 - BUG && i < n) y[i] = x[i] - x[i - 1];  // here
}

__global__ void write_past_the_end(ARGUMENTS) {
    POSITION;
    y[i + BUG] = i;  // here
}

__global__ void wrong_row_length(ARGUMENTS) {
    POSITION;
    const int* row = x + i / 10 * (BUG ? 5000 : 10);
    if (i < n) y[i] = row[i % 10];  // here
}

__global__ void vector_past_the_end(ARGUMENTS) {
    POSITION;
    if (4 * i >= n + BUG) return;
    const int4 four = reinterpret_cast<const int4*>(x)[i];  // here
    y[i] = four.x + four.y + four.z + four.w;
}

__global__ void atomic_past_the_end(ARGUMENTS) {
    POSITION;
    atomicAdd(&flags[i % (4 + BUG)], 1);  // here
}

__global__ void shared_index(ARGUMENTS) {
    POSITION;
    __shared__ int tile[128];
    tile[t] = i;
    __syncthreads();
    y[i] = tile[BUG ? t + 1 : (t + 1) % 128];  // here
}

__global__ void shared_column(ARGUMENTS) {
    POSITION;
    __shared__ int tile[8][16];
    tile[t / 16][t % 16] = i;
    __syncthreads();
    y[i] = BUG ? tile[t % 4][t / 4] : tile[t % 8][t / 8];  // here
}

__device__ int at(const int* table, int index) { return table[index]; }  // here

__global__ void shared_into_its_neighbour(ARGUMENTS) {
    POSITION;
    __shared__ int first[128], second[128];
    first[t] = i, second[t] = 3 * i;
    __syncthreads();
    y[i] = at(first, t / (2 - BUG) + 1) + at(second, t / (2 - BUG) + 1);
}

__global__ void too_little_dynamic_shared(ARGUMENTS) {
    POSITION;
    extern __shared__ int tile[];
    tile[t * (1 + BUG)] = i;  // here
    __syncthreads();
    y[i] = tile[0];
}

__global__ void local_index(ARGUMENTS) {
    POSITION;
    int counts[4] = {};
    for (int k = 0; k < n; ++k) ++counts[x[k] % (4 + BUG)];  // here
    y[i] = counts[t % 4];
}

__global__ void local_through_a_pointer(ARGUMENTS) {
    POSITION;
    int values[8];
    for (int k = 0; k < 8; ++k) values[k] = x[k];
    y[i] = at(values, t % (8 + BUG));
}

__constant__ int weights[4] = {1, 3, 3, 1};

__global__ void constant_index(ARGUMENTS) {
    POSITION;
    y[i] = weights[t % (4 + BUG)];  // here
}

// Alignment

__global__ void misaligned_vector(ARGUMENTS) {
    POSITION;
    if (i >= 40) return;
    const int4 four = reinterpret_cast<const int4*>(x + (BUG ? 2 : 4))[i];  // here
    y[i] = four.x + four.y + four.z + four.w;
}

__global__ void misaligned_word(ARGUMENTS) {
    POSITION;
    if (i < 40) y[i] = *reinterpret_cast<const int*>(reinterpret_cast<const char*>(x) + (BUG ? 6 : 8) * i);  // here
}

// Races in shared memory

__global__ void read_before_the_barrier(ARGUMENTS) {
    POSITION;
    __shared__ int tile[128];
    tile[t] = i;  // here
    if (!BUG) __syncthreads();
    y[i] = tile[127 - t];  // here
}

__global__ void tile_reused_too_soon(ARGUMENTS) {
    POSITION;
    __shared__ int tile[128];
    int sum = 0;
    for (int round = 0; round < n / 50; ++round) {
        tile[t] = i + round;  // here
        __syncthreads();
        sum += tile[127 - t];  // here
        if (!BUG) __syncthreads();
    }
    y[i] = sum;
}

__global__ void reduction_without_barriers(ARGUMENTS) {
    POSITION;
    __shared__ int sums[128];
    sums[t] = i;
    __syncthreads();
    for (int step = 64; step; step /= 2) {
        if (t < step) sums[t] += sums[t + step];  // here
        if (!BUG) __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = sums[0];
}

__global__ void scan_in_place(ARGUMENTS) {
    POSITION;
    __shared__ int sums[128];
    sums[t] = i;
    for (int step = 1; step < 128; step *= 2) {
        __syncthreads();
        const int earlier = t >= step ? sums[t - step] : 0;  // here
        if (!BUG) __syncthreads();
        sums[t] += earlier;  // here
    }
    y[i] = sums[t];
}

__global__ void shared_count_not_atomic(ARGUMENTS) {
    POSITION;
    __shared__ int bins[4];
    if (t < 4) bins[t] = 0;
    __syncthreads();
    if (BUG) bins[t % 4] += 1;  // here
    else atomicAdd(&bins[t % 4], 1);
    __syncthreads();
    y[i] = bins[t % 4];
}

__global__ void total_read_too_soon(ARGUMENTS) {
    POSITION;
    __shared__ int total;
    if (t == 0) total = 0;
    __syncthreads();
    atomicAdd(&total, t);  // here
    if (!BUG) __syncthreads();
    if (t == 0) y[i] = total;  // here
}

__global__ void all_store_their_own(ARGUMENTS) {
    POSITION;
    __shared__ int chosen;
    chosen = BUG ? t : n;  // here
    __syncthreads();
    y[i] = chosen;
}

// Races and warps

__global__ void lanes_without_syncwarp(ARGUMENTS) {
    POSITION;
    __shared__ int tile[128];
    tile[t] = i;  // here
    if (!BUG) __syncwarp();
    y[i] = tile[t ^ 1];  // here
}

__global__ void syncwarp_for_other_warps(ARGUMENTS) {
    POSITION;
    __shared__ int tile[128];
    tile[t] = i;  // here
    __syncwarp();
    y[i] = tile[t ^ (BUG ? 32 : 16)];  // here
}

__global__ void syncwarp_by_halves(ARGUMENTS) {
    POSITION;
    __shared__ int tile[128];
    tile[t] = i;  // here
    __syncwarp(t & 16 ? 0xffff0000 : 0xffff);
    y[i] = tile[t ^ (BUG ? 16 : 8)];  // here
}

// Races in global memory

__global__ void count_not_atomic(ARGUMENTS) {
    if (BUG) flags[0] += 1;  // here
    else atomicAdd(flags, 1);
}

__global__ void blocks_share_a_result(ARGUMENTS) {
    POSITION;
    if (t == 0) y[BUG ? 0 : blockIdx.x] = i + 1;  // here
}

__global__ void shift_in_place(ARGUMENTS) {
    POSITION;
    const int next = t < 127 ? y[i + 1] : 7;  // here
    if (!BUG) __syncthreads();
    y[i] = next + i;  // here
}

__global__ void barrier_across_blocks(ARGUMENTS) {
    POSITION;
    y[i] = i;  // here
    __syncthreads();
    if (t == 0) flags[blockIdx.x] = y[i ^ (BUG ? 128 : 64)];  // here
}

__global__ void cleared_in_the_same_launch(ARGUMENTS) {
    POSITION;
    int* total = flags + (BUG ? 0 : blockIdx.x);
    if (i == 0) *total = 5;  // here
    __syncthreads();
    atomicAdd(total, 1);  // here
}

__global__ void bytes_of_one_word(ARGUMENTS) {
    POSITION;
    if (BUG) y[i / 4] |= 1 << i % 4 * 8;  // here
    else reinterpret_cast<char*>(y)[i] = 1;
}

// Fences

__global__ void last_block_without_fence(ARGUMENTS) {
    if (threadIdx.x) return;
    y[blockIdx.x] = x[blockIdx.x];  // here
    if (!BUG) __threadfence();
    if (atomicAdd(flags, 1) == gridDim.x - 1) y[2] = __ldcg(y) + __ldcg(y + 1);  // here
}

__global__ void written_after_the_fence(ARGUMENTS) {
    if (threadIdx.x) return;
    if (!BUG) y[blockIdx.x] = x[blockIdx.x];
    __threadfence();
    if (BUG) y[blockIdx.x] = x[blockIdx.x];  // here
    if (atomicAdd(flags, 1) == gridDim.x - 1) y[2] = __ldcg(y) + __ldcg(y + 1);  // here
}

__global__ void fence_for_the_block_only(ARGUMENTS) {
    if (threadIdx.x) return;
    y[blockIdx.x] = x[blockIdx.x];  // here
    BUG ? __threadfence_block() : __threadfence();
    if (atomicAdd(flags, 1) == gridDim.x - 1) y[2] = __ldcg(y) + __ldcg(y + 1);  // here
}

__global__ void two_locks_for_one_sum(ARGUMENTS) {
    if (threadIdx.x % 32) return;
    int* lock = flags + (BUG ? blockIdx.x : 0);
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    y[0] += 1;  // here
    __threadfence();
    atomicExch(lock, 0);
}

// Barriers

__global__ void barrier_under_a_guard(ARGUMENTS) {
    POSITION;
    __shared__ int first;
    if (t == 0) first = x[i];
    if (!BUG || i < n) {
        __syncthreads();  // here
        y[i] = first;
    }
}

__global__ void barrier_in_each_branch(ARGUMENTS) {
    POSITION;
    if ((BUG ? t : blockIdx.x) % 2) {
        y[i] = 1;
        __syncthreads();  // here
    } else {
        __syncthreads();  // here
        y[i] = 2;
    }
}

__global__ void barrier_in_an_uneven_loop(ARGUMENTS) {
    POSITION;
    for (int k = BUG ? t : 0; k < n; k += 128) {
        y[i] += 1;
        __syncthreads();  // here
    }
}

__global__ void lane_outside_its_mask(ARGUMENTS) {
    POSITION;
    if (t % 32 < 16 + BUG) y[i] = __shfl_sync(0xffff, i, 0);  // here
}

// Uninitialised memory

__global__ void tile_partly_written(ARGUMENTS) {
    POSITION;
    __shared__ int tile[128];
    if (i < n) tile[t] = x[i];
    else if (!BUG) tile[t] = 0;
    __syncthreads();
    y[i] = tile[127 - t];  // here
}

__global__ void bins_not_cleared(ARGUMENTS) {
    POSITION;
    __shared__ int bins[4];
    if (!BUG && t < 4) bins[t] = 0;
    __syncthreads();
    atomicAdd(&bins[t % 4], 1);  // here
    __syncthreads();
    y[i] = bins[t % 4];
}

__global__ void sum_not_started(ARGUMENTS) {
    POSITION;
    extern __shared__ int sums[];
    if (!BUG) sums[t] = 0;
    for (int k = t; k < n; k += 128) sums[t] += x[k];  // here
    y[i] = sums[t];
}

// Assertions

__global__ void failed_assertion(ARGUMENTS) {
    POSITION;
    assert(i < n || !BUG);  // here
    y[i] = 1;
}
