#include "leaky.h"

// One block for each row. BLOCK is a power of two.
template <int BLOCK = 64>
__global__ void row_sums(const float* x, float* sums, int width) {
    __shared__ float parts[BLOCK];
    const float* row = x + size_t(blockIdx.x) * width;
    float sum = 0;
    for (int i = threadIdx.x; i < width; i += BLOCK) sum += leaky(row[i]);
    parts[threadIdx.x] = sum;
    for (int step = BLOCK / 2; step > 0; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) parts[threadIdx.x] += parts[threadIdx.x + step];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = parts[0];
}
