"""Host time of one launch, with every check on."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import cupy
import numpy as np
import torch
import triton
import triton.language as tl

import kernelkit as kk
from benchmarks.measure import SAXPY, in_turns, repeated, report

N, BATCH, ROUNDS = 1024, 500, 200


@triton.jit
def triton_saxpy(a, x, y, n):  # type: ignore[no-untyped-def]
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y + i, tl.load(y + i, i < n) + a * tl.load(x + i, i < n), i < n)


def bare_loop(raw: cupy.RawKernel, x: cupy.ndarray, y: cupy.ndarray) -> Callable[[], int]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("bare_launch.cpp")
        subprocess.run(["c++", "-O2", "-shared", "-fPIC", source, "-o", f"{folder}/bare.so"], check=True)
        loop = ctypes.CDLL(f"{folder}/bare.so").launch_saxpy
    pointers = [ctypes.c_void_p(address) for address in (raw.kernel.ptr, x.data.ptr, y.data.ptr)]
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernel
    return lambda: loop(launch, *pointers, N, BATCH)


def run() -> None:
    saxpy, raw = kk.kernel(SAXPY), cupy.RawKernel(SAXPY, "saxpy")
    makers = {
        "kk": lambda values: kk.asarray(values, "cuda"),
        "torch": lambda values: torch.from_numpy(values).cuda(),
        "cupy": cupy.asarray,
    }
    ours = "saxpy(1.0, x, y, n, threads=n)"
    statements = {
        "kk.Array": ("kk", ours),
        "torch tensors": ("torch", ours),
        "CuPy arrays": ("cupy", ours),
        "torch.add(out=)": ("torch", "add(y, x, out=y)"),
        "Triton": ("torch", "triton_saxpy[(4,)](1.0, x, y, n)"),
        "RawKernel": ("cupy", "raw((4,), (256,), (a, x, y, n32))"),
        "cuLaunchKernel": ("cupy", None),
    }
    names = {"saxpy": saxpy, "add": torch.add, "triton_saxpy": triton_saxpy, "raw": raw}
    names |= {"n": N, "a": np.float32(1), "n32": np.int32(N)}
    rivals, arrays = {}, []
    for name, (library, statement) in statements.items():
        x, y = makers[library](np.ones(N, np.float32)), makers[library](np.zeros(N, np.float32))
        rivals[name] = repeated(statement, BATCH, x=x, y=y, **names) if statement else bare_loop(raw, x, y)
        rivals[name]()
        np.testing.assert_array_equal(kk.asarray(y).numpy(), BATCH, name)
        arrays.append((x, y))
    times = {name: time / BATCH for name, time in in_turns(rivals, ROUNDS, torch.cuda.synchronize).items()}
    for what, peer, target in [
        ("kk.Array", "cuLaunchKernel", 1.2),
        ("torch tensors", "torch.add(out=)", 1),
        ("torch tensors", "Triton", 1),
        ("CuPy arrays", "RawKernel", 1),
    ]:
        report(f"launch, {what}", times[what], peer, times[peer], target)
