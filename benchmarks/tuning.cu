// c = a * b, for square matrices whose size is a multiple of every tile's. The block's macros are Kernel Tuner's.
#define ROWS (block_size_y * TILE_Y)
#define COLUMNS (block_size_x * TILE_X)
#define THREADS (block_size_x * block_size_y)

extern "C" __global__ void __launch_bounds__(THREADS)
    tiled_matmul(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, int n) {
    __shared__ float a_tile[ROWS][DEPTH], b_tile[DEPTH][COLUMNS];
    const int thread = threadIdx.y * block_size_x + threadIdx.x;
    const int top = blockIdx.y * ROWS, left = blockIdx.x * COLUMNS;
    float sums[TILE_Y][TILE_X] = {};
    for (int start = 0; start < n; start += DEPTH) {
        for (int i = thread; i < ROWS * DEPTH; i += THREADS)
            a_tile[i / DEPTH][i % DEPTH] = a[(top + i / DEPTH) * n + start + i % DEPTH];
        for (int i = thread; i < DEPTH * COLUMNS; i += THREADS)
            b_tile[i / COLUMNS][i % COLUMNS] = b[(start + i / COLUMNS) * n + left + i % COLUMNS];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < DEPTH; ++k)
#pragma unroll
            for (int y = 0; y < TILE_Y; ++y)
#pragma unroll
                for (int x = 0; x < TILE_X; ++x)
                    sums[y][x] += a_tile[threadIdx.y * TILE_Y + y][k] * b_tile[k][x * block_size_x + threadIdx.x];
        __syncthreads();
    }
#pragma unroll
    for (int y = 0; y < TILE_Y; ++y)
#pragma unroll
        for (int x = 0; x < TILE_X; ++x)
            c[(top + threadIdx.y * TILE_Y + y) * n + left + x * block_size_x + threadIdx.x] = sums[y][x];
}
