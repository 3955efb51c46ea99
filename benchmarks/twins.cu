// The kernels of twins.metal, as one would write them for CUDA.

__device__ float warp_sum(float value) {
    for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}

__global__ void elementwise(const float* __restrict__ x, const float* __restrict__ y, float* __restrict__ out, float a,
                            unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + y[i];
}

__global__ void elementwise_2d(const float* __restrict__ x, const float* __restrict__ bias, float* __restrict__ out,
                               unsigned width, unsigned height) {
    const unsigned column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column < width && row < height) out[row * width + column] = fmaxf(x[row * width + column] + bias[column], 0);
}

__global__ void row_sums(const float* __restrict__ x, float* __restrict__ sums, unsigned columns) {
    __shared__ float partial[32];
    const unsigned row = blockIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float sum = 0;
    for (unsigned column = threadIdx.x; column < columns; column += blockDim.x) sum += x[size_t(row) * columns + column];
    sum = warp_sum(sum);
    if (lane == 0) partial[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        sum = warp_sum(lane < blockDim.x / 32 ? partial[lane] : 0);
        if (lane == 0) sums[row] = sum;
    }
}

__global__ void matmul(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, unsigned n) {
    __shared__ float a_tile[16][16], b_tile[16][16];
    const unsigned column = blockIdx.x * 16 + threadIdx.x, row = blockIdx.y * 16 + threadIdx.y;
    float sum = 0;
    for (unsigned start = 0; start < n; start += 16) {
        a_tile[threadIdx.y][threadIdx.x] = a[row * n + start + threadIdx.x];
        b_tile[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += a_tile[threadIdx.y][k] * b_tile[k][threadIdx.x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

__global__ void scan(const float* __restrict__ k, const float* __restrict__ v, float* __restrict__ y, int steps) {
    const unsigned row = blockIdx.y * blockDim.y + threadIdx.y;
    k += size_t(blockIdx.z) * steps * 128 + threadIdx.x * 4;
    v += size_t(blockIdx.z) * steps * 128 + row;
    y += size_t(blockIdx.z) * steps * 128 + row;
    float state[4] = {};
    for (int t = 0; t < steps; ++t, k += 128, v += 128, y += 128) {
        float known = 0, out = 0;
        for (int i = 0; i < 4; ++i) known += (state[i] *= 0.9f) * k[i];
        const float delta = *v - warp_sum(known);
        for (int i = 0; i < 4; ++i) out += (state[i] += delta * k[i]) * k[i];
        out = warp_sum(out);
        if (threadIdx.x == 0) *y = out;
    }
}
