"""Kernels with barriers on the CPU, beside PoCL with as many threads."""

import os
import re
from statistics import geometric_mean
from typing import Any

import numpy as np
import pyopencl as cl

import kernelkit as kk
from benchmarks.cpu_cases import SOURCE, Case, cases
from benchmarks.measure import in_turns, report, verdict

OPENCL_WORDS = """
#define GLOBAL __global
#define __global__ __kernel
#define __shared__ __local
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE)
#define atomicAdd atomic_add
"""
OPENCL_CALLS = {"threadIdx": "get_local_id", "blockIdx": "get_group_id", "gridDim": "get_num_groups"}


def compare(case: Case, ours: Any, theirs: cl.Kernel, queue: cl.CommandQueue, target: float | None) -> float:
    their_result = np.zeros_like(case.expected)
    # Each side gets copies in memory of its own.
    arrays = [kk.empty(x.shape, x.dtype, device="cpu") for x in (*case.inputs, their_result)]
    for array, values in zip(arrays, (*case.inputs, their_result), strict=True):
        array.copy_from(values)
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x) for x in (*case.inputs, their_result)]
    rivals = {
        "ours": lambda: ours(*arrays, case.n, threads=case.threads, block=case.block),
        "PoCL": lambda: theirs(queue, case.threads, case.block, *buffers, np.int32(case.n)).wait(),
    }
    for rival in rivals.values():
        rival()
    cl.enqueue_copy(queue, their_result, buffers[-1])
    np.testing.assert_array_equal(arrays[-1].numpy(), case.expected)
    np.testing.assert_array_equal(their_result, case.expected)
    times = in_turns(rivals, 25)
    return report(f"CPU {case.name}", times["ours"], "PoCL", times["PoCL"], target)


def run() -> None:
    threads = kk.device("cpu").limits.multiprocessors
    os.environ["POCL_MAX_PTHREAD_COUNT"] = os.environ["POCL_CPU_MAX_CU_COUNT"] = str(threads)
    try:
        (platform,) = (each for each in cl.get_platforms() if "Portable" in each.name)
    except (cl.LogicError, ValueError):
        raise ImportError("PoCL is missing; Debian has it as pocl-opencl-icd") from None
    (device,) = platform.get_devices(cl.device_type.CPU)
    assert device.max_compute_units == threads
    print(f"{platform.version.split('  ')[0]}, {device.name}, {threads} threads")
    queue = cl.CommandQueue(cl.Context([device]))
    text = re.sub(
        rf"({'|'.join(OPENCL_CALLS)})\.([xy])",
        lambda m: f"{OPENCL_CALLS[m[1]]}({'xy'.index(m[2])})",
        SOURCE.read_text(),
    )
    ours, theirs = kk.program(SOURCE), cl.Program(queue.context, OPENCL_WORDS + text).build()
    mean = geometric_mean(compare(case, ours[case.name], getattr(theirs, case.name), queue, 2) for case in cases())
    print(f"geometric mean of the ratios {mean:.2f}{verdict(mean, at_most=1)}")
    print("The same, kept on fibers by debug=True:")
    ours = kk.program(SOURCE, debug=True)
    for case in cases():
        compare(case, ours[case.name], cl.Kernel(theirs, case.name), queue, None)
