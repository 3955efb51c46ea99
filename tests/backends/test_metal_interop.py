"""Other libraries' arrays on the fake Apple GPU. Neither side's work runs before somebody waits for it."""

import ctypes
import gc
import sys

import numpy as np
import pytest
from fake_metal import machine
from fake_metal.buffers import PRIVATE, SHARED
from fake_metal.frameworks import fake_mlx, fake_mps

import kernelkit as kk
from kernelkit import _native

pytestmark = [pytest.mark.metal, pytest.mark.fake_metal]
add = kk.kernel("""
kernel void add(const device float* x, device float* y, uint i [[thread_position_in_grid]]) { if (x) y[i] += x[i]; }
""")


def floats(*values):
    return np.array(values, np.float32)


@pytest.fixture
def mps(torch, monkeypatch):
    return fake_mps(torch, monkeypatch)


@pytest.fixture
def mx(monkeypatch):
    pytest.importorskip("mlx.core")  # the adapter must have the real one to go back to
    monkeypatch.setattr("kernelkit._runtime.interop.mlx_arrays.mx", fake := fake_mlx())
    monkeypatch.setitem(sys.modules, "mlx.core", fake)
    return fake


@pytest.mark.parametrize("mode", [SHARED, PRIVATE], ids=["shared", "private"])
def test_a_launch_follows_and_precedes_pytorchs_work(mps, mode):
    x, y = mps.tensor(floats(0, 0, 0, 0), mode), mps.tensor(floats(1, 1), mode)
    for total in ([3, 4], [5, 7]):
        mps.stream.pending.append(lambda: np.copyto(x.home.values, [0, 1, 2, 3]))
        add(x[2:], y, threads=2)
        assert y.home.values.tolist() == total
        x.home.values[:] = 0


def test_a_tensor_that_is_only_read_may_be_overwritten_at_once(mps):
    x, y = mps.tensor(floats(1, 2)), kk.zeros(2, "f4", device="metal")
    add(x, y, threads=2)
    x.home.values[:] = -1
    assert y.numpy().tolist() == [1, 2]


@pytest.mark.parametrize("mode", [SHARED, PRIVATE], ids=["shared", "private"])
def test_copies_to_and_from_tensors(mps, mode):
    x = mps.tensor(np.zeros(7, np.uint8), mode)
    mps.stream.pending.append(lambda: np.copyto(x.home.values, range(7), casting="unsafe"))
    assert kk.asarray(x[1:6]).numpy().tolist() == [1, 2, 3, 4, 5]
    mps.stream.pending.append(lambda: x.home.values.fill(8))
    kk.asarray(x[3:6]).copy_from(np.array([9, 10, 11], np.uint8))
    assert kk.asarray(x).numpy().tolist() == [8, 8, 8, 9, 10, 11, 8]
    assert kk.asarray(x).device is kk.device("metal")


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "i8", "c16"])
def test_strided_and_overlapping_copies(mps, dtype):
    expected = np.arange(12).astype(dtype).reshape(3, 4)
    x = mps.tensor(expected)
    expected[:, ::2] = expected[:, 1::2]
    kk.asarray(x[:, ::2]).copy_from(x[:, 1::2])
    expected.ravel()[1:] = expected.ravel()[:-1].copy()
    kk.asarray(x.view(-1)[1:]).copy_from(x.view(-1)[:-1])
    expected[:, 3] = 7
    kk.asarray(x[:, 3]).copy_from(np.full(3, 7, dtype))
    assert x.home.values.tolist() == expected.tolist()
    assert kk.asarray(x.T, "cpu").numpy().tolist() == expected.T.tolist()


def test_like_a_tensor(mps, torch):
    x = mps.tensor(floats(1, 2))
    y = kk.zeros(2, "f4", like=x)
    add(x, y, threads=2)
    assert (y.device.type, y.home.values.tolist()) == ("mps", [1, 2])
    with pytest.raises(kk.ArgumentError, match="float64"):
        kk.zeros(2, "f8", like=x)
    with pytest.raises(kk.OutOfMemoryError):
        kk.zeros(1 << 40, "f4", like=x)


def test_tensors_are_checked_as_on_other_devices(mps, torch):
    x, y = mps.tensor(floats(1, 2, 3, 4)), mps.tensor(floats(0, 0))
    for bad, words in [
        (x[::2], "C order"),
        (mps.tensor(np.ones(2, "i4")), "int32"),
        (mps.tensor(floats(1, 1)).requires_grad_(), "requires_grad"),
        (floats(1, 1), "cpu.*metal"),
    ]:
        with pytest.raises(kk.ArgumentError, match=f"'x'.*{words}"):
            add(bad, y, threads=2)
    with torch.no_grad():
        add(mps.tensor(floats(1, 1)).requires_grad_(), y, threads=2)
    add(floats(1, 2), y, threads=2, device="metal")
    add(x[4:], y, threads=2)
    assert (y.home.values.tolist(), y._version) == ([2, 3], 3)


def test_a_pytorch_that_exports_no_offset_is_refused(mps):
    mps.folds_offset = True
    x = mps.tensor(floats(1, 2))
    with pytest.raises(kk.ArgumentError, match=r"'x'.*PyTorch 2\.12"):
        add(x[1:], x, threads=1)


def test_a_view_keeps_the_tensors_memory(mps):
    view = kk.asarray(mps.tensor(floats(1, 2)))
    gc.collect()
    assert view.numpy().tolist() == [1, 2]


def test_a_fault_is_raised_before_pytorch_goes_on(mps):
    x = mps.tensor(floats(1))
    machine.errors.append(2)
    with pytest.raises(kk.KernelFault, match="add failed"):
        add(x, x, threads=1)


def test_mlx(mx):
    x = mx.array(floats(0, 1, 2, 3))
    y = kk.zeros(4, "f4", like=x)
    seen = []
    mx.stream.pending.append(lambda: seen.extend(y.values))
    add(x, y, threads=4)
    add(x[2:], y, threads=2)
    assert (type(y), seen, y.values.tolist()) == (mx.array, [0] * 4, [2, 4, 2, 3])
    assert kk.asarray(x[::-2]).numpy().tolist() == [3, 1]
    assert kk.asarray(x[:0]).numpy().shape == (0,)
    with pytest.raises(kk.ArgumentError, match=r"'y'.*read-only"):
        add(y, x, threads=4)
    with pytest.raises(kk.ArgumentError, match="float64"):
        kk.zeros(1, "f8", like=x)


def consume(array, **options):
    """As another library would: it gets the buffer, and reads it at once."""
    capsule = array.__dlpack__(**options)
    key, handle, offset, *_ = _native.read_capsule(capsule)
    assert divmod(key, 1 << 16) == array.__dlpack_device__() == (8, 0)
    return capsule, sys.modules["objc"].objc_object(c_void_p=ctypes.c_void_p(handle)).memory[offset:].view("f4")[
        : len(array)
    ]


@pytest.mark.parametrize("options", [{}, {"max_version": (1, 0)}, {"copy": True}], ids=str)
def test_export_gives_the_buffer_after_pending_work(options):
    y = kk.zeros(2, "f4", device="metal")
    add(kk.asarray(floats(1, 2), "metal"), y, threads=2)
    _capsule, values = consume(y, **options)
    assert values.tolist() == [1, 2]
    assert np.from_dlpack(y, device="cpu").tolist() == [1, 2]


def test_an_exported_array_is_waited_for_and_never_pooled():
    metal, x = kk.device("metal"), kk.asarray(floats(1, 2), "metal")
    y = kk.zeros(2, "f4", device=metal)
    capsule, values = consume(y)
    add(x, y, threads=2)
    assert values.tolist() == [1, 2]
    metal.trim()
    before = metal.memory().reserved
    del y, capsule
    assert metal.memory().reserved == before - 256


def test_exporting_a_view_of_a_tensor_keeps_its_offset_and_waits_for_pytorch(mps):
    x = mps.tensor(floats(0, 0, 0))
    mps.stream.pending.append(lambda: np.copyto(x.home.values, [1, 2, 3]))
    assert consume(kk.asarray(x[1:]))[1].tolist() == [2, 3]
