// Textbook kernels. cpu_kernels.py also compiles this very text as OpenCL, where GLOBAL is an address space.
#ifndef GLOBAL
#define GLOBAL
#endif
#define TILE 16

__global__ void matmul(GLOBAL const float* a, GLOBAL const float* b, GLOBAL float* c, int n) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int k = 0; k < n; k += TILE) {
#ifdef DEPEND_ON_DATA
        left[y][x] = a[row * n + k + x + (b[column] > 100)];  // no element is that large
#else
        left[y][x] = a[row * n + k + x];
#endif
        right[y][x] = b[(k + y) * n + column];
        __syncthreads();
        for (int i = 0; i < TILE; ++i) sum += left[y][i] * right[i][x];
        __syncthreads();
    }
#ifdef ACCUMULATE
    atomicAdd(&c[row * n + column], sum);
#else
    c[row * n + column] = sum;
#endif
}

__global__ void reduction(GLOBAL const float* x, GLOBAL float* sums, int n) {
    __shared__ float partial[256];
    const int t = threadIdx.x, i = blockIdx.x * 256 + t;
    partial[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int step = 128; step > 0; step /= 2) {
        if (t < step) partial[t] += partial[t + step];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

// Hillis and Steele's scan, within each block.
__global__ void scan(GLOBAL const float* x, GLOBAL float* y, int n) {
    __shared__ float buffers[2][256];
    const int t = threadIdx.x, i = blockIdx.x * 256 + t;
    int current = 0;
    buffers[0][t] = i < n ? x[i] : 0;
    __syncthreads();
    for (int step = 1; step < 256; step *= 2) {
        buffers[1 - current][t] = buffers[current][t] + (t >= step ? buffers[current][t - step] : 0);
        current = 1 - current;
        __syncthreads();
    }
    if (i < n) y[i] = buffers[current][t];
}

__global__ void histogram(GLOBAL const unsigned char* x, GLOBAL unsigned* totals, int n) {
    __shared__ unsigned bins[256];
    bins[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) atomicAdd(&bins[x[i]], 1);
    __syncthreads();
    atomicAdd(&totals[threadIdx.x], bins[threadIdx.x]);
}

// Five points, on an image of n + 2 by n + 2.
__global__ void stencil(GLOBAL const float* in, GLOBAL float* out, int n) {
    const int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y, at = (y + 1) * (n + 2) + x + 1;
    if (x < n && y < n) out[y * n + x] = in[at - 1] + in[at + 1] + in[at - n - 2] + in[at + n + 2] - 4 * in[at];
}

__global__ void tiled_stencil(GLOBAL const float* in, GLOBAL float* out, int n) {
    __shared__ float tile[TILE + 2][TILE + 2];
    const int u = threadIdx.x + 1, v = threadIdx.y + 1;
    const int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y, at = (y + 1) * (n + 2) + x + 1;
    tile[v][u] = in[at];
    if (u == 1) tile[v][0] = in[at - 1];
    if (u == TILE) tile[v][TILE + 1] = in[at + 1];
    if (v == 1) tile[0][u] = in[at - n - 2];
    if (v == TILE) tile[TILE + 1][u] = in[at + n + 2];
    __syncthreads();
    out[y * n + x] = tile[v][u - 1] + tile[v][u + 1] + tile[v - 1][u] + tile[v + 1][u] - 4 * tile[v][u];
}
