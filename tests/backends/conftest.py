import subprocess
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import ctypes, gc, os, pytest, time, weakref
fake = ctypes.CDLL("libcuda.so.1")
fake.fake_calls.restype = ctypes.c_char_p
copy = kk.kernel("__global__ void copy(const float* source, float* target) { *target = *source; }")

def calls():
    'A wait is logged with the awaited stream plus one. Records come whenever the collector likes.'
    return [line for line in fake.fake_calls().decode().splitlines() if not line.startswith("record")]

class Stream:
    def __init__(self, handle):
        self.__cuda_stream__ = lambda: (0, handle)

class Foreign:
    'The array of a library that kernelkit knows nothing about.'
    def __init__(self, count=1):
        self.array = kk.zeros(count, "f4", device="cuda")
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)
    def __dlpack_device__(self):
        return 2, 0

def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        fake.fake_finish()
        time.sleep(0.01)
"""


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("fake_cuda.cpp")
    subprocess.run(["c++", "-std=c++17", "-shared", "-fPIC", source, "-o", folder / "libcuda.so.1"], check=True)
    return folder


@pytest.fixture
def run_on_fake_cuda(run_python, driver_folder):
    """Runs a script, after the prelude, in a process that finds the fake driver."""
    return lambda script, **settings: run_python(
        PRELUDE + textwrap.dedent(script), LD_LIBRARY_PATH=str(driver_folder), **settings
    )
