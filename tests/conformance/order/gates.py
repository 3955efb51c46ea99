import ctypes
import gc

import numpy as np
import pytest
from stream_kernels import add, wait_at_gate

import kernelkit as kk


class Gate:
    """Holds a stream up until the host opens it. Metal has no such thing, so there it holds nothing up."""

    def __init__(self, device):
        self.device, self.holds, self.flag = device, device.kind != "metal", np.ones(1, np.int32)
        if device.kind == "cuda":
            address = device._backend._context.get(ctypes.c_void_p, "cuMemHostAlloc", 4, 0)
            self.flag = np.ctypeslib.as_array((ctypes.c_int32 * 1).from_address(address))
        self.open()
        # Loading or unloading code waits for a GPU, so all of that comes first.
        self.block(None)
        x = kk.zeros(1, "i4", device=device)
        add(x, kk.zeros(1, "i4", device=device), threads=1)
        add(x, x, threads=1)  # overlapping arguments get code of their own
        gc.collect()
        device.trim()

    def block(self, stream):
        if self.holds:
            self.flag[0] = stream is None
            wait_at_gate(kk.Pointer(self.flag.ctypes.data), threads=1, stream=stream, device=self.device)

    def open(self):
        self.flag[0] = 1


@pytest.fixture
def gate(device):
    gate = Gate(device)
    yield gate
    gate.open()
    _flags_in_use.append(gate.flag)


_flags_in_use = []  # a kernel has only the address
