"""A back end written in Python, whose memory has no addresses, keeps the runtime honest about the contract."""

import struct

import numpy as np
import pytest

import kernelkit as kk
from kernelkit import _native
from kernelkit._backends import base
from kernelkit._backends.cpu.compiler import CpuCompiler
from kernelkit._runtime import devices


class Event:
    def synchronize(self): ...


class Queue(_native.Queue):
    capturing = False

    def __init__(self):
        super().__init__()
        self.launches = []

    def launch(self, function, geometry, parameters, buffers):
        """Plays saxpy(a, x, y, n)."""
        self.launches.append((function, geometry, buffers))
        (a,), (n,) = struct.unpack_from("f", parameters), struct.unpack_from("i", parameters, 24)
        x, y = (np.frombuffer(allocation.handle, "f4", n, offset) for _, allocation, offset, _ in buffers)
        y += a * x

    def upload(self, target, data):
        target.allocation.handle[target.offset : target.offset + data.size] = data.tobytes()

    def download(self, data, source):
        data[:] = source.allocation.handle[source.offset : source.offset + data.size]

    def copy(self, target, source, size):
        self.upload(target, np.frombuffer(source.allocation.handle, "u1", size, source.offset))

    def clear(self, target, size):
        self.upload(target, np.zeros(size, "u1"))

    def record(self):
        return Event()

    def wait(self, event): ...


class Allocator(base.Allocator):
    def allocate(self, size, queue):
        return base.Allocation(bytearray(b"\xff" * size), usage=_native.Usage())

    def memory(self): ...

    def trim(self): ...


class Module(base.Module):
    def function(self, kernel, name):
        return base.Function(_native.Function(name), 96, 0)

    def variable(self, variable): ...


class Device(base.Device):
    kind = spec = name = "dummy"
    key = 12 << 16
    limits = base.Limits(96, (96, 96, 96), (10, 10, 10), 0, 32, 1, 1 << 20)
    features = frozenset()
    compiler, allocator = CpuCompiler(), Allocator()

    def __init__(self):
        self.default_queue, self.queues = Queue(), {}

    def load(self, artifact):
        return Module()

    def new_queue(self):
        return Queue()


DUMMY = Device()
saxpy = kk.kernel("__global__ void saxpy(float a, const float* x, float* y, int n) {}")


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(devices.KINDS, "dummy", lambda wanted: [DUMMY])


def test_arrays_and_launches():
    x, y = kk.asarray(np.arange(100, dtype="f4"), "dummy"), kk.zeros(100, "f4", device="dummy")
    for _ in range(2):
        saxpy(0.5, x, y, 100, threads=100)
    x.copy_from(y)
    np.testing.assert_array_equal(x.numpy(), np.arange(100))
    function, geometry, buffers = DUMMY.default_queue.launches[-1]
    assert (function, geometry.threads, geometry.grid, geometry.block) == ("saxpy", [100, 1, 1], [2, 1, 1], [96, 1, 1])
    assert [(position, written) for position, _, _, written in buffers] == [(8, False), (16, True)]


def test_lent_views_arrive_as_offsets_into_one_allocation():
    host = np.arange(6, dtype="f4")
    saxpy(1, host[:4], host[3:], 1, threads=1, device="dummy")
    (_, first, start, _), (_, second, later, _) = DUMMY.default_queue.launches[-1][2]
    assert (first is second, later - start, host.tolist()) == (True, 12, [0, 1, 2, 3, 4, 5])
    saxpy(1, kk.constant(host[1:]), host[3:], 3, threads=1, device="dummy")
    assert host.tolist() == [0, 1, 2, 4, 6, 8]


def test_its_own_limits_and_the_usual_checks_apply():
    y = kk.zeros(1, "f4", device="dummy")
    with pytest.raises(kk.LaunchError, match=r"11 .*10 on dummy"):
        saxpy(1, y, y, 1, grid=11, block=1)
    with pytest.raises(kk.ArgumentError, match=r"'x'.*cpu.*dummy"):
        saxpy(1, np.ones(1, "f4"), y, 1, threads=1)


@pytest.mark.any_language
def test_every_back_ends_events(device):
    queue = device._backend.default_queue
    array = kk.zeros(1 << 20, "f4", device=device)
    event = queue.mark(False)
    queue.wait(event)
    event.synchronize()
    assert event.has_ended and not queue.capturing and not array.numpy().any()
