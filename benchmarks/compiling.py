"""A cold compile, with its signature and its cache entry, beside NVRTC alone. Needs no GPU."""

import itertools

import kernelkit as kk
from benchmarks.measure import SAXPY, in_turns, report
from kernelkit._backends.cuda.toolchain import find_nvrtc, header_folders

WITH_STRUCT = """
#include <cuda_fp16.h>
struct Shape { int rows, columns; long long stride; };
struct Scale { float factor; const float* bias; };
template <class T>
__device__ T warp_sum(T value) {
    for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}
__global__ void row_sums(const half2* x, Shape shape, Scale scale, float* sums) {
    float sum = 0;
    for (int i = threadIdx.x; i < shape.columns; i += 32) sum += __low2float(x[blockIdx.x * shape.stride + i]);
    sums[blockIdx.x] = scale.factor * warp_sum(sum) + scale.bias[blockIdx.x];
}"""
serial = itertools.count()


def compare(name: str, source: str) -> None:
    flags = ["--gpu-architecture=sm_90a", "--no-cache", *(f"-I{folder}" for folder in header_folders(False))]

    def ours() -> None:
        kernel = kk.kernel(f"{source}// {next(serial)}")
        assert not kernel.compile("sm_90a").from_cache and len(kernel.signature) == 4

    def alone() -> None:
        assert find_nvrtc().compile(f"{source}// {next(serial)}", [], flags, []).cubin

    times = in_turns({"ours": ours, "alone": alone}, rounds=40)
    report(f"cold compile, {name}", times["ours"], "NVRTC alone", times["alone"], 1.3)


def run() -> None:
    compare("saxpy", SAXPY)
    compare("half and structs", WITH_STRUCT)
