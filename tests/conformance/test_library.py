"""printf, the heap, and C++ that goes beyond plain functions."""

import numpy as np

import kernelkit as kk


def test_printf(device, capfd):
    kernel = kk.kernel(r"""__global__ void f(int* out) {
        *out = printf("%d %5.2f %s %lld %c|%600d\n", threadIdx.x, 1.5f, "text", 1ll << 40, 'c', 7);
    }""")
    out = np.zeros(1, np.int32)
    kernel(out, grid=1, block=2, device=device)
    assert sorted(capfd.readouterr().out.splitlines()) == [f"{t}  1.50 text {2**40} c|{7:600}" for t in range(2)]
    assert out[0] == 6


def test_heap_virtual_calls_recursion_and_function_pointers(device):
    kernel = kk.kernel("""
        struct Shape { __device__ virtual int sides() const = 0; __device__ virtual ~Shape() {} };
        struct Square : Shape { __device__ int sides() const override { return 4; } };
        struct Tile { int cell; __device__ Tile() {} __device__ ~Tile() {} };
        __device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
        __device__ int same(int v) { return v; }
        __device__ int neighbour(int v) { return __shfl_xor_sync(~0u, v, 1); }
        __device__ int (*choices[])(int) = {same, neighbour};
        __global__ void f(int* out, int choice) {
            __shared__ Tile tiles[32];
            Shape* shape = new Square;
            int* cell = (int*)malloc(sizeof(int));
            tiles[threadIdx.x].cell = *cell = shape->sides() + fibonacci(threadIdx.x % 8);
            out[threadIdx.x] = choices[choice](tiles[threadIdx.x].cell);
            free(cell);
            delete shape;
        }""")
    out = np.zeros(32, np.int32)
    kernel(out, 1, grid=1, block=32, device=device)
    assert out.tolist() == [5, 4, 6, 5, 9, 7, 17, 12] * 4


def test_large_local_arrays(device):
    kernel = kk.kernel("""__global__ void f(int* x) {
        int local[25000];
        for (int i = 0; i < 25000; ++i) local[i] = i + threadIdx.x;
        __syncthreads();
        x[threadIdx.x] = local[x[threadIdx.x]];
    }""")
    x = np.full(4, 24999, np.int32)
    kernel(x, grid=1, block=4, device=device)
    assert x.tolist() == [24999, 25000, 25001, 25002]
