"""When memory is used again."""

import gc
import weakref

import numpy as np
import pytest
from gates import gate as gate
from stream_kernels import add, on

import kernelkit as kk

pytestmark = pytest.mark.any_language


def test_memory_that_a_stream_still_uses_goes_to_no_other(device, gate):
    held, free, total = kk.Stream(device), kk.Stream(device), on(device, 0)
    x = kk.empty(1, "i4", device=device)
    x.copy_from(np.array([7], "i4"))
    gate.block(held)
    add(x, total, threads=1, stream=held)
    del x
    with free:
        successors = [kk.zeros(1, "i4") for _ in range(8)]
    free.synchronize()
    successors += [kk.zeros(1, "i4", device=device) for _ in range(8)]
    gate.open()
    assert total.numpy()[0] == 7 and not any(each.numpy()[0] for each in successors)


def test_a_dropped_arrays_memory_goes_to_the_next_of_its_kind_unless_something_has_it(device):
    first = kk.empty((3, 5), "f4", device=device)
    allocation = weakref.ref(first._place.allocation)
    del first
    second = kk.zeros((3, 5), "f4", device=device)
    assert second._place.allocation is allocation()
    assert (second.shape, second.strides, second.dtype, second.device) == ((3, 5), (5, 1), np.float32, device)
    view = kk.readonly(second)
    del second
    assert kk.overlap(kk.empty((3, 5), "f4", device=device), view) == "none"
    with pytest.raises(kk.ArgumentError, match="shape"):
        kk.empty((3.0, 5), "f4", device=device)


def test_figures_and_trimming_after_work_on_streams(device):
    gc.collect()
    device.trim()
    before, stream = device.memory(), kk.Stream(device)
    with stream:
        for _ in range(20):
            add(x := kk.zeros(1 << 20, "i4"), kk.zeros(1 << 20, "i4"), threads=1 << 20)
    stream.synchronize()
    during = device.memory()
    assert 4 << 20 <= during.in_use - before.in_use < 5 << 20 and during.reserved >= during.in_use
    del x
    device.trim()
    assert device.memory() == before


def test_the_device_is_usable_after_running_out(device):
    with pytest.raises(kk.OutOfMemoryError, match=str(2 * device.limits.memory_bytes)), kk.Stream(device):
        kk.empty(2 * device.limits.memory_bytes, "u1")
    add(x := on(device, 1), x, threads=1)
    assert x.numpy()[0] == 2
