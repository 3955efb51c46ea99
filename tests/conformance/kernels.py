"""Sources that several test modules use."""

SAXPY = """
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""

COPY = """
template <typename T>
__global__ void copy(const T* source, T* target, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) target[i] = source[i];
}
"""

# Takes long enough for the host to run ahead of it.
SLOW_COPY = """
__global__ void slow_copy(const float* source, float* target, int n, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
    for (int i = threadIdx.x; i < n; i += blockDim.x) target[i] = source[i];
}
"""
