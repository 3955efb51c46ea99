"""The planted CUDA bugs under kernelkit's sanitizer, and under NVIDIA's compute-sanitizer on a GPU."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kernelkit as kk

sys.path.append(str(Path(__file__).parents[1] / "tests" / "conformance" / "sanitizer"))
import planted

TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
SECONDS = 40


def launch_on_gpu(has_bug: bool, names: list[str]) -> None:
    """Each array is an allocation of exactly its size, since that is what memcheck checks against."""
    context = kk.device("cuda")._backend._context
    for name in names:
        pointers = []
        for array in planted.arrays():
            address = context.get(ctypes.c_uint64, "cuMemAlloc_v2", ctypes.c_size_t(array.nbytes))
            context.call("cuMemcpyHtoDAsync_v2", address, array.ctypes.data, array.nbytes, 0)
            pointers.append(kk.Pointer(address, device="cuda"))
        planted.launch("cu", name, has_bug, *pointers)
        print("launched", flush=True)
        kk.device("cuda")._backend.default_queue.synchronize()


def under(program: str, tool: str, has_bug: bool, names: list[str]) -> str:
    """What the tool says, or nothing."""
    command = [program, "--tool", tool, "--report-api-errors", "no", sys.executable, "-m", __name__]
    try:
        output = subprocess.run([*command, str(int(has_bug)), *names], capture_output=True, text=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return f"{tool} hangs"
    summary = re.search(r"SUMMARY: (\d+)", output.stdout)
    if not summary or "launched" not in output.stdout or "not supported" in output.stdout:
        raise kk.DeviceError(f"compute-sanitizer does not work here: {output.stdout[-500:]} {output.stderr[-500:]}")
    is_warning = tool == "racecheck" and "(0 errors" in output.stdout
    return f"{tool}{' (warning)' * is_warning}" if int(summary[1]) else ""


def ours(name: str, has_bug: bool) -> str:
    try:
        with kk.sanitize():
            planted.launch("cu", name, has_bug, *planted.arrays())
    except kk.KernelFault as fault:
        return fault.kind
    return ""


def run() -> None:
    device = kk.device("cuda")
    if not (program := shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")):
        raise ImportError("compute-sanitizer is missing; it comes with the CUDA toolkit")
    print(subprocess.check_output([program, "--version"], text=True).splitlines()[-1])
    names = list(planted.BUGS)
    for has_bug in (False, True):
        planted.program("cu", has_bug)[names[0]].compile(device)  # once, for all processes
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        twins = [pool.submit(under, program, tool, False, names) for tool in TOOLS]
        print(
            f"the twins are flagged by: {[each.result() for each in twins if each.result()] or 'no tool'}", flush=True
        )
        bugs = {name: [pool.submit(under, program, tool, True, [name]) for tool in TOOLS] for name in names}
        for name, results in bugs.items():
            assert not ours(name, False)
            found = ", ".join(filter(None, (each.result() for each in results)))
            print(f"{name:<30}{ours(name, True) or 'MISSED':<20}{found or 'nothing'}", flush=True)


if __name__ == "__main__":
    launch_on_gpu(sys.argv[1] == "1", sys.argv[2:])
