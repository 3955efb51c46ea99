"""From a new process to the first result on the GPU, with a warm cache."""

import subprocess
import sys
import time
from statistics import median

import kernelkit as kk
from benchmarks.measure import SAXPY, report

OURS = f"""
import numpy as np, kernelkit as kk
x, y = kk.asarray(np.ones(1024, "f4"), "cuda"), kk.asarray(np.ones(1024, "f4"), "cuda")
kk.kernel({SAXPY!r})(2.0, x, y, 1024, threads=1024)
print(y.numpy()[-1], flush=True)
"""
CUPY = f"""
import numpy as np, cupy
x, y = cupy.asarray(np.ones(1024, "f4")), cupy.asarray(np.ones(1024, "f4"))
cupy.RawKernel({SAXPY!r}, "saxpy")((4,), (256,), (np.float32(2), x, y, np.int32(1024)))
print(y.get()[-1], flush=True)
"""
FLOOR = """
import numpy, ctypes
driver = ctypes.CDLL("libcuda.so.1")
print(3.0 + driver.cuInit(0) + driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0), flush=True)
"""


def until_first_result(script: str) -> float:
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        result, elapsed = process.stdout.readline(), time.perf_counter() - started
    assert result == "3.0\n", result
    return elapsed


def run() -> None:
    kk.device("cuda")
    rounds = [[until_first_result(script) for script in (OURS, CUPY, FLOOR)] for _ in range(8)]
    ours, cupy, floor = map(median, zip(*rounds[1:], strict=True))
    report("new process to first result", ours, "CuPy", cupy, 0.6)
    report("", ours, "NumPy and a context", floor)
