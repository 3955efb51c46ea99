"""python -m benchmarks [NAME...]: prints each figure beside its peer's and its target."""

import argparse
import importlib
import os
import tempfile

import kernelkit as kk

NAMES = (
    "gpu_launch",
    "startup",
    "compiling",
    "cpu_launch",
    "cpu_kernels",
    "memory",
    "sanitizer",
    "compute_sanitizer",
    "metal_kernels",
    "metal_compiling",
    "mlx_call",
    "dense",
    "dense_sweep",
    "dense_defaults",
    "dense_cpu",
    "frameworks",
    "convolution",
    "atomistic",
    "recurrent",
    "prompts",
    "models",
    "streams",
    "stress",
    "tuning",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; all by default")
names = parser.parse_args().names or NAMES
print(*(f"{device}: {device.name}, {device.limits.multiprocessors} cores" for device in kk.devices()), sep="\n")
with tempfile.TemporaryDirectory() as os.environ["KERNELKIT_CACHE_DIR"]:
    for name in names:
        print(f"\n== {name}", flush=True)
        try:
            importlib.import_module(f"benchmarks.{name}").run()
        except (ImportError, kk.DeviceError) as missing:
            print(f"skipped: {missing}")
