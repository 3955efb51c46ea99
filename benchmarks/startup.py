"""The time of the import; and from a new process to the first result on the GPU, with a warm cache."""

import os
import subprocess
import sys
import time
from statistics import median

import kernelkit as kk
from benchmarks.measure import report

SOURCE = """
extern "C" __global__ void add_three(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i] + 3;
}"""
# Each library by itself, and then after a script that has imported NumPy first.
OURS = f"""
import kernelkit as kk
x, y = kk.zeros(1024, "float32", device="cuda"), kk.zeros(1024, "float32", device="cuda")
kk.kernel({SOURCE!r})(x, y, threads=1024)
print(y.numpy()[-1], flush=True)
"""
CUPY = f"""
import cupy
x, y = cupy.zeros(1024, "float32"), cupy.zeros(1024, "float32")
cupy.RawKernel({SOURCE!r}, "add_three")((4,), (256,), (x, y))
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


def import_time(modules: str) -> float:
    """Taken inside the process, since the interpreter's own start would bring any ratio nearer to 1."""
    script = f"import time; started = time.perf_counter(); import {modules}; print(time.perf_counter() - started)"
    # An installed package has its bytecode.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return float(subprocess.check_output([sys.executable, "-c", script], env=environment))


def run() -> None:
    rounds = [[import_time(modules) for modules in ("kernelkit", "kernelkit, numpy", "numpy")] for _ in range(22)]
    alone, both, numpy = map(median, zip(*rounds[1:], strict=True))
    report("import kernelkit", alone, "import numpy", numpy, 1.4)
    report("the same, and then NumPy", both, "import numpy", numpy)

    kk.device("cuda")
    scripts = OURS, f"import numpy{OURS}", CUPY, FLOOR
    rounds = [[until_first_result(script) for script in scripts] for _ in range(8)]
    ours, after_numpy, cupy, floor = map(median, zip(*rounds[1:], strict=True))
    report("new process to first result", ours, "CuPy", cupy, 0.6)
    report("the same, NumPy imported first", after_numpy, "CuPy", cupy)
    report("NumPy, then a bare context", floor, "CuPy", cupy)
