// The kernels of `kernelkit demo`.
#include <cuda_fp16.h>

__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

// Each block computes one tile of the product, and stages its inputs in shared memory.
constexpr int TILE = 16;

__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    const int x = threadIdx.x, y = threadIdx.y;
    const int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int k = 0; k < n; k += TILE) {
        left[y][x] = row < n && k + x < n ? a[row * n + k + x] : 0;
        right[y][x] = column < n && k + y < n ? b[(k + y) * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; ++i) sum += left[y][i] * right[i][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

// One warp for each row; its lanes share their maxima and sums by shuffles.
__global__ void softmax(const half* x, float* y, int width) {
    x += blockIdx.x * width;
    y += blockIdx.x * width;
    float largest = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < width; i += 32) largest = fmaxf(largest, __half2float(x[i]));
    for (int step = 16; step; step /= 2) largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, step));
    for (int i = threadIdx.x; i < width; i += 32) sum += y[i] = expf(__half2float(x[i]) - largest);
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    for (int i = threadIdx.x; i < width; i += 32) y[i] /= sum;
}

struct Bins {
    float low, width;
    int count;
    unsigned* totals;
};

// Counts in dynamic shared memory first, so that few atomics reach global memory.
__global__ void histogram(const float* x, int n, Bins bins) {
    extern __shared__ unsigned counts[];
    for (int bin = threadIdx.x; bin < bins.count; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        const int bin = floorf((x[i] - bins.low) / bins.width);
        if (bin >= 0 && bin < bins.count) atomicAdd(&counts[bin], 1);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < bins.count; bin += blockDim.x) atomicAdd(&bins.totals[bin], counts[bin]);
}
