import numpy as np
import pytest

import kernelkit as kk

program = kk.program("""
__device__ unsigned rank() {
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    return ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}
__global__ void sizes(unsigned* out) {
    out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
    out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
}
__global__ void places(uint3* out) { out[2 * rank()] = blockIdx, out[2 * rank() + 1] = threadIdx; }
__global__ void places_after_barrier(uint3* out) {
    __syncthreads();
    out[2 * rank()] = blockIdx, out[2 * rank() + 1] = [] { return threadIdx; }();
}
constexpr int small = 32;
__global__ void __launch_bounds__(2 * small, 1) bounded(unsigned* out) { *out = blockDim.x; }
__global__ void last_shared_byte(int size, int* out) {
    __shared__ int fixed[256];
    extern __shared__ char bytes[];
    if (threadIdx.x == 0) bytes[size - 1] = 7, fixed[size % 256] = 30;
    __syncthreads();
    *out = bytes[size - 1] + fixed[size % 256];
}
__global__ void far(unsigned* out) { if (blockIdx.x == gridDim.x - 1) *out = blockIdx.x; }
""")


def sizes(device, **geometry):
    out = np.zeros(6, np.uint32)
    program["sizes"](out, device=device, **geometry)
    return out.tolist()


@pytest.mark.parametrize(
    ("geometry", "expected"),
    [
        ({"threads": 1}, [1, 1, 1, 256, 1, 1]),
        ({"threads": np.int64(513)}, [3, 1, 1, 256, 1, 1]),
        ({"threads": (300, 5)}, [2, 5, 1, 256, 1, 1]),
        ({"threads": [17, 5, 3], "block": (4, 2, 2)}, [5, 3, 2, 4, 2, 2]),
        ({"grid": 24, "block": 256}, [24, 1, 1, 256, 1, 1]),
        ({"grid": (2, 3, 4), "block": (8, 4), "threads": None}, [2, 3, 4, 8, 4, 1]),
        ({"threads": 0}, [0] * 6),
        ({"grid": (4, 0), "block": 32}, [0] * 6),
    ],
)
def test_grid_and_block(device, geometry, expected):
    assert sizes(device, **geometry) == expected


@pytest.mark.parametrize("name", ["places", "places_after_barrier"])
def test_every_thread_runs_once_and_knows_its_place(device, name):
    grid, block = (3, 2, 4), (5, 3, 3)
    out = np.zeros((24 * 45, 6), np.uint32)
    program[name](out, grid=grid, block=block, device=device)
    expected = [b[::-1] + t[::-1] for b in np.ndindex(grid[::-1]) for t in np.ndindex(block[::-1])]
    np.testing.assert_array_equal(out, expected)


def test_a_grid_of_millions_of_blocks(device):
    out = np.zeros(1, np.uint32)
    program["far"](out, grid=2**21 + 5, block=1, device=device)
    assert out[0] == 2**21 + 4


@pytest.mark.parametrize(
    ("geometry", "words"),
    [
        ({}, "exactly one"),
        ({"grid": 1, "threads": 1, "block": 1}, "exactly one"),
        ({"grid": 1}, "needs block="),
        ({"threads": -1}, "threads=.*-1"),
        ({"threads": 1.0}, "threads="),
        ({"threads": (1, 1, 1, 1)}, "threads="),
        ({"threads": ()}, "threads="),
        ({"grid": "1", "block": 1}, "grid="),
        ({"threads": 1, "block": 0}, "no threads"),
        ({"threads": 1, "shared": -4}, "shared="),
        ({"grid": 1, "block": 2048}, "2048.*1024"),
        ({"grid": 1, "block": (32, 32, 2)}, "2048.*1024"),
        ({"grid": 1, "block": (1, 1, 65)}, "65 .*z.*64"),
        ({"grid": (1, 65536), "block": 1}, "65536 .*y.*65535"),
        ({"threads": (1, 1, 65536)}, "65536 .*z.*65535"),
        ({"grid": 2**31, "block": 1}, "2147483648.*2147483647"),
        ({"grid": 2**32 + 1, "block": 1}, "4294967297"),
        ({"threads": 10**30}, "2147483647"),
        ({"threads": 1, "shared": 2**20}, "1048576.*232448"),
    ],
)
def test_bad_geometry_is_refused_with_its_figures(device, geometry, words):
    out = kk.zeros(6, np.uint32, device=device)
    program["sizes"](out, threads=0)
    with pytest.raises(kk.LaunchError, match=f"sizes.*{words}"):
        program["sizes"](out, **geometry)
    assert not out.numpy().any()


def test_the_kernels_own_limit(device):
    out = np.zeros(1, np.uint32)
    program["bounded"](out, threads=1000, device=device)
    assert out[0] == program["bounded"].compile(device).max_threads == 64
    with pytest.raises(kk.LaunchError, match=r"128.*64"):
        program["bounded"](out, threads=1000, block=128, device=device)


def test_shared_memory_up_to_the_devices_limit(device):
    kernel, out = program["last_shared_byte"], np.zeros(1, np.int32)
    assert kernel.compile(device).shared_bytes == 1024
    most = device.limits.max_shared_bytes - 1024
    kernel(most, out, threads=64, shared=most, device=device)
    assert out[0] == 37
    with pytest.raises(kk.LaunchError, match=f"{most + 1}.*{most}"):
        kernel(most, out, threads=64, shared=most + 1, device=device)


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_too_much_static_shared_memory(target):
    source = "__global__ void f(int* x) { __shared__ int s[13000]; s[x[0]] = 1; __syncthreads(); x[1] = s[x[2]]; }"
    with pytest.raises(kk.CompileError, match="shared"):
        kk.kernel(source).compile(target)


def test_clusters_are_refused_where_there_are_none(device):
    if device.supports("clusters"):
        pytest.skip("it has clusters")
    with pytest.raises(kk.UnsupportedError, match="cluster"):
        sizes(device, grid=2, block=1, cluster=2)
