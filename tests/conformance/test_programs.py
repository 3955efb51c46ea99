"""Programs, their variables, and first_of."""

import copy
import gc
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda_kernels import SAXPY

import kernelkit as kk

SOURCE = """
struct Range { float low; int steps; };
__constant__ float weights[2][2] = {{1, 2}, {3, 4}}, bias = 10;
namespace state { static __device__ unsigned counter; }
__device__ float4 corners[3];
__constant__ Range range = {0.5f, 7};
__device__ const int primes[] = {2, 3, 5};
#ifndef STEP
#define STEP 1
#endif
__constant__ int step = STEP;

__global__ void apply(float* out) { *out = weights[1][0] + bias; }
__global__ void count() { atomicAdd(&state::counter, 1); }
template <class T> __global__ void generic(T* out) { *out = weights[1][0] + step + atomicAdd(&state::counter, 1); }
"""


def test_variables_look_like_their_types(device):
    program = kk.program(SOURCE)
    described = {name: program.variable(name, device) for name in ("weights", "bias", "counter", "corners", "primes")}
    assert {name: (array.shape, array.dtype.name) for name, array in described.items()} == {
        "weights": ((2, 2), "float32"),
        "bias": ((), "float32"),
        "counter": ((), "uint32"),
        "corners": ((3, 4), "float32"),
        "primes": ((3,), "int32"),
    }
    assert described["weights"].numpy().tolist() == [[1, 2], [3, 4]]
    assert described["weights"].device is device
    assert program.variable("range", device).numpy()["steps"] == 7
    with pytest.raises(kk.ArgumentError, match="read-only"):
        described["primes"].copy_from(np.zeros(3, np.int32))
    with pytest.raises(kk.KernelNotFound, match="weights, bias, state::counter"):
        program.variable("nothing", device)


def test_kernels_and_the_host_share_variables(device):
    program, out = kk.program(SOURCE), np.zeros(1, np.float32)
    program.variable("bias", device).copy_from(np.float32(100))
    program["apply"](out, threads=1, device=device)
    program["count"](grid=3, block=5, device=device)
    assert (out[0], program.variable("state::counter", device).numpy()) == (103, 15)
    assert kk.program(SOURCE).variable("counter", device).numpy() == 0


def test_template_instances_share_them_too(device):
    program = kk.program(SOURCE)
    whole, real = np.zeros(1, np.int32), np.zeros(1)
    program["generic"](whole, grid=1, block=1, device=device)
    program.variable("weights", device).copy_from(np.full((2, 2), 20, np.float32))
    program["count"](grid=1, block=4, device=device)
    program["generic"](real, grid=1, block=1, device=device)
    assert (whole[0], real[0]) == (3 + 1 + 0, 20 + 1 + 5)
    # Here `step` starts from another value, and so is a variable of its own.
    program["generic"].specialize(STEP=100)(real, grid=1, block=1, device=device)
    assert (real[0], program.variable("counter", device).numpy()) == (20 + 100 + 6, 7)


def test_what_an_instance_cannot_share_is_refused(device):
    program = kk.program("""
        __device__ int slots[2], count(1), spare[2], *cursor = spare;
        __global__ void plain() {}
        template <class T> __global__ void store(T* out) { *out = 7; }
        template <class T> __global__ void both(T* out) { *out = slots[1] + ++count; }
        template <class T> __global__ void advance(T*) { ++cursor; }""")
    slots = program.variable("slots", device)
    program["store"](slots, threads=1)
    assert slots.numpy().tolist() == [7, 0]
    with pytest.raises(kk.ArgumentError, match="copy of slots"):
        program["both"](slots, threads=1)
    with pytest.raises(kk.UnsupportedError, match="cursor"):
        program["advance"](slots, threads=1)

    def count_up(dtype):
        for _ in range(200):
            program["both"](np.zeros(1, dtype), grid=1, block=1, device=device)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(count_up, ("i4", "f4")))
    assert program.variable("count", device).numpy() == 401


def test_a_variable_outlives_its_program_and_is_an_argument(device):
    weights = kk.program(SOURCE).variable("corners", device)
    gc.collect()
    kk.kernel(SAXPY)(2, np.ones(12, np.float32), weights, 12, threads=12, device=device)
    assert (weights.numpy() == 2).all()


def test_an_object_that_holds_kernels_can_be_copied():
    program = kk.program(SOURCE)
    assert copy.deepcopy([program, program["count"]]) == [program, program["count"]]


def test_a_program_compiles_once(device, cache_dir):
    before = kk.cache.info().compiles
    program = kk.program(SOURCE)
    program["apply"](np.zeros(1, np.float32), threads=1, device=device)
    program["count"](threads=1, device=device)
    program.variable("bias", device)
    assert kk.cache.info().compiles == before + 1


PTX = """
__device__ int lane() { int id; asm volatile("mov.u32 %0, %%laneid;" : "=r"(id)); return id; }
__global__ void with_ptx(int* out) { out[threadIdx.x] = lane(); }
__global__ void without(int* out) { asm volatile("" ::: "memory"); out[threadIdx.x] = threadIdx.x % 32; }
"""


def test_inline_ptx_is_refused_on_the_cpu_for_just_the_kernels_that_use_it():
    program, out = kk.program(PTX), np.zeros(4, np.int32)
    with pytest.raises(kk.UnsupportedError, match=r"inline PTX \(<source>:2\)"):
        program["with_ptx"](out, grid=1, block=4)
    program["without"](out, grid=1, block=4)
    assert out.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("source", "feature"),
    [
        ("#include <mma.h>\n__global__ void f() {}", "mma.h"),
        ("#include <cub/block/block_reduce.cuh>\n__global__ void f() {}", "cub/block"),
        (
            "__global__ void f(cudaTextureObject_t t, float* x) { *x = tex1Dfetch<float>(t, 0); }",
            "cudaTextureObject_t",
        ),
        ("__global__ void __cluster_dims__(2, 1, 1) f() {}", "cluster"),
    ],
)
def test_what_only_nvidia_has_is_refused_by_name(source, feature):
    assert kk.kernel(source).compile("sm_90").registers
    with pytest.raises(kk.UnsupportedError, match=feature):
        kk.kernel(source).compile("cpu")


def test_first_of_takes_the_first_that_can_run(device, caplog):
    program, out = kk.program(PTX), np.zeros(40, np.int32)
    metal = kk.kernel("#include <metal_stdlib>\nkernel void f(metal::texture2d<int> out) {}")
    with caplog.at_level(logging.INFO, "kernelkit"):
        kk.first_of(metal, program["with_ptx"], program["without"])(out, grid=1, block=40, device=device)
    assert out.tolist() == [*range(32), *range(8)]
    assert (
        "ran <kernelkit kernel with_ptx>" if device.supports("inline_ptx") else "ran <kernelkit kernel without>"
    ) in caplog.text


def test_first_of_swallows_nothing_else():
    program, out = kk.program(PTX), np.zeros(4, np.int32)

    def plain(out, **launch):
        return "plain"

    def half_done(out, **launch):
        program["without"](out, **launch)
        program["with_ptx"](out, **launch)

    assert kk.first_of(program["with_ptx"], plain)(out, threads=4, block=4) == "plain"
    with pytest.raises(kk.ArgumentError):
        kk.first_of(program["without"], plain)(np.zeros(4), threads=4)
    with pytest.raises(kk.CompileError):
        kk.first_of(kk.kernel("__global__ void f(int*) { oops; }"), plain)(out, threads=4)
    with pytest.raises(kk.UnsupportedError, match="inline PTX"):
        kk.first_of(half_done, plain)(out, threads=4, block=4)
    with pytest.raises(kk.UnsupportedError, match=r"(?s)none of.*inline PTX"):
        kk.first_of(program["with_ptx"])(out, threads=4)
