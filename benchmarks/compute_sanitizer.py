"""The planted CUDA bugs under NVIDIA's compute-sanitizer. The tests show what kernelkit's own finds."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kernelkit as kk

sys.path.append(str(Path(__file__).parents[1] / "tests" / "conformance" / "sanitizer"))
import planted

# Padding lets memcheck see an overrun of an allocation whose size is round.
TOOLS = {
    "memcheck": ["--padding", "128", "--destroy-on-device-error", "kernel"],
    "racecheck": [],
    "synccheck": [],
    "initcheck": [],
}
SECONDS = 6


def launch_on_gpu(has_bug: bool, names: list[str]) -> None:
    """Each array is an allocation of exactly its size, since that is what memcheck checks against."""
    context = kk.device("cuda")._backend._context
    for name in names:
        pointers = []
        for array in planted.arrays():
            address = context.get(ctypes.c_uint64, "cuMemAlloc_v2", ctypes.c_size_t(array.nbytes))
            context.call("cuMemcpyHtoDAsync_v2", address, array.ctypes.data, array.nbytes, 0)
            pointers.append(kk.Pointer(address, device="cuda"))
        print("launched", name, flush=True)
        timer = threading.Timer(SECONDS, lambda: (print("timed out", flush=True), os._exit(1)))
        timer.daemon = True
        timer.start()
        planted.launch("cu", name, has_bug, *pointers)
        kk.device("cuda")._backend.default_queue.synchronize()
        timer.cancel()


def under(program: str, tool: str, has_bug: bool, names: list[str]) -> dict[str, str]:
    """What the tool says of each kernel that it flags. A kernel that ends its process is followed by another."""
    flagged, remaining = {}, names
    while remaining:
        options = ["--tool", tool, "--report-api-errors", "no", "--print-limit", "5000", *TOOLS[tool]]
        command = [
            "timeout",
            "-s",
            "KILL",
            str(20 * SECONDS),
            program,
            *options,
            sys.executable,
            "-m",
            __name__,
            str(int(has_bug)),
            *remaining,
        ]
        output = subprocess.run(command, capture_output=True, text=True).stdout
        launched = re.findall(r"launched (\w+)", output)
        if not launched:
            raise kk.DeviceError(f"compute-sanitizer does not work here: {output[-500:]}")
        for report in re.split(r"^========= *\n", output, flags=re.MULTILINE):
            for name in set(re.findall(r"\bat (\w+)\(const int ?\*", report)).intersection(launched):
                is_warning = "Warning: " in report and "Error: " not in report
                flagged[name] = flagged.get(name, f"{tool} (warning)") if is_warning else tool
        if "timed out" in output or "SUMMARY" not in output:
            flagged.setdefault(launched[-1], f"{tool} hangs")
        remaining = remaining[len(launched) :]
    return flagged


def report(program: str, groups: list[list[str]]) -> None:
    jobs = [(tool, True, group) for tool in TOOLS for group in groups]
    jobs += [(tool, False, [name for group in groups for name in group]) for tool in TOOLS]
    with ThreadPoolExecutor(len(jobs)) as pool:
        futures = [(job[1], pool.submit(under, program, *job)) for job in jobs]
    for name in filter(jobs[-1][2].__contains__, planted.BUGS):
        found, alarms = (
            [each.result()[name] for has_bug, each in futures if has_bug == wanted and name in each.result()]
            for wanted in (True, False)
        )
        print(f"{name:<30}{', '.join(found) or 'nothing':<29} twin: {', '.join(alarms) or 'nothing'}", flush=True)


def run() -> None:
    device = kk.device("cuda")
    if not (program := shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")):
        raise ImportError("compute-sanitizer is missing; it comes with the CUDA toolkit")
    print(subprocess.check_output([program, "--version"], text=True).splitlines()[-1])
    names = list(planted.BUGS)
    for has_bug in (False, True):
        planted.program("cu", has_bug)[names[0]].compile(device)  # once, for all processes
    # A lock spins for long under these tools, and holds up the other processes' kernels.
    last = ["two_locks_for_one_sum"]
    rest = [name for name in names if name not in last]
    for groups in ([rest[start::3] for start in range(3)], [last]):
        report(program, groups)


if __name__ == "__main__":
    launch_on_gpu(sys.argv[1] == "1", sys.argv[2:])
