"""ops.equal and ops.contiguous."""

import ml_dtypes
import numpy as np
import pytest
from placing import all_memory_of, placed, scattered, torch_on

import kernelkit as kk
from kernelkit import ops
from kernelkit.ops import _strided
from kernelkit.testing import assert_exact, pattern


def any_bits(shape, dtype):
    """NaNs with payloads among them."""
    size = np.dtype(dtype).itemsize
    return pattern((*shape, size), "uint8", low=0, high=255).view(dtype)[..., 0]


def equal_on(device, a, b):
    return ops.equal(placed(a, device), placed(b, device))


def test_equal_sees_a_difference_anywhere(device):
    a = pattern(1030, "int32", low=-9, high=9)
    for start in (0, 1):
        assert equal_on(device, a[start:], a[start:].copy()) is True
        for index in (0, 3, 4, 1023, -2, -1):
            b = a[start:].copy()
            b[index] ^= -(1 << 31)
            assert equal_on(device, a[start:], b) is False


def test_equal_compares_in_logical_order_and_nothing_else(device):
    a = pattern((9, 9), "int32", low=0, high=999)
    assert equal_on(device, a, scattered(a, -1)) and equal_on(device, scattered(a, -2), scattered(a, -1))
    assert not equal_on(device, a, a.T)
    assert equal_on(device, np.tile(a[0], (9, 1)), np.broadcast_to(a[0], (9, 9)))
    assert not equal_on(device, a, np.broadcast_to(a[0], (9, 9)))


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64", "complex64", "complex128"])
def test_equal_follows_the_rules_of_floats(device, dtype):
    info = ml_dtypes.finfo(dtype)
    values = [0.0, -0.0, info.smallest_subnormal, -info.smallest_subnormal, 1, -1, info.max, np.inf, -np.inf, np.nan]
    values = np.array(values + [1j, complex(0, np.nan)] * (np.dtype(dtype).kind == "c"), dtype)
    arrays = [placed(values[index : index + 1], device) for index in range(len(values))]
    assert [[ops.equal(a, b) for b in arrays] for a in arrays] == (values[:, None] == values).tolist()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64"])
def test_equal_takes_every_bit_of_an_integer(device, dtype):
    extremes = [False, True] if dtype == "bool" else [0, np.iinfo(dtype).max, np.iinfo(dtype).min or 1 << 15]
    arrays = [kk.asarray(np.full(35, value, dtype), device) for value in extremes]
    assert [[ops.equal(a, b) for b in arrays] for a in arrays] == np.eye(len(arrays), dtype=bool).tolist()


def test_equal_includes_the_shape(device):
    def ones(*shape):
        return kk.asarray(np.ones(shape, np.int32), device)

    assert not ops.equal(ones(3, 1), ones(3)) and not ops.equal(ones(2, 3), ones(3, 2))
    assert ops.equal(ones(0, 3), ones(0, 3)) and not ops.equal(ones(0, 3), ones(3, 0))
    assert ops.equal(ones(), ones()) and ops.equal(ones(*[1, 2] * 5), ones(*[1, 2] * 5))


def test_equal_takes_arrays_of_one_device(device):
    if device.kind == "cpu":
        pytest.skip("needs a second device")
    x = np.ones(3, bool)
    with pytest.raises(kk.ArgumentError, match="b must be on cpu"):
        ops.equal(x, kk.asarray(x, device))


def test_one_answer_does_not_affect_the_next(device):
    a, b = (kk.asarray(np.full(5, value, np.int32), device) for value in (1, 2))
    assert [(ops.equal(a, b), ops.equal(a, a)) for _ in range(150)] == [(False, True)] * 150


VIEWS = {
    "reversed": lambda x: x[::-1, ::-1, ::-1],
    "misaligned rows": lambda x: x[1, :, 1:],
    "every other": lambda x: x[1, ::2, ::3],
    "broadcast": lambda x: np.broadcast_to(x[0, :, :1], (70, 9)),
    "narrow transpose": lambda x: x[0, :3].T,
    "transpose": lambda x: x[1].T,
    "transpose in packs": lambda x: x[1, :68, :131].T,
    "misaligned transpose in packs": lambda x: x[1, :68, 1:].T,
    "backward transpose": lambda x: x[1, ::-1, ::-1].T,
    "batched transpose": lambda x: x.transpose(0, 2, 1),
    "all axes turned": lambda x: x.reshape(6, 35, 136).transpose(2, 0, 1)[:, ::2],
}


@pytest.mark.parametrize("view", VIEWS)
def test_contiguous_packs_any_view(device, view):
    x = VIEWS[view](any_bits((3, 70, 136), np.float32))
    got = ops.contiguous(placed(x, device))
    assert got.device is device and got.strides == kk.asarray(x.copy()).strides
    assert_exact(got, x)


@pytest.mark.parametrize("dtype", ["uint8", ml_dtypes.bfloat16, "float64", "complex128"])
def test_contiguous_keeps_the_bits_of_any_dtype(device, dtype):
    whole = any_bits((70, 80), dtype)
    for x in (whole.T, whole[:48].T, whole[:, 3:]):
        assert_exact(ops.contiguous(placed(x, device)), x)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_transposing_lines_that_start_anywhere(device, dtype):
    whole = any_bits((2, 259, 261), dtype)
    for height, width, margin in [(259, 261, 0), (256, 256, 1), (255, 129, 3), (17, 127, 2)]:
        x = whole[:, -height:, -width:].swapaxes(1, 2)
        memory = np.ones((2, width, (height + 2 * margin) | 1), dtype)
        want, window = memory.copy(), np.s_[:, :, margin : margin + height]
        want[window] = x
        out = ops.contiguous(placed(x, device), out=placed(memory[window], device))
        assert_exact(all_memory_of(out, memory), want)


def test_contiguous_writes_only_the_elements_of_out(device):
    x, memory = pattern((70, 40), "float32"), np.full((74, 74), 7, np.float32)
    for window in (np.s_[2:72, 1:41], np.s_[2:42, 1:71]):
        want = memory.copy()
        turn = (lambda view: view) if want[window].shape == x.shape else np.transpose
        turn(want[window])[...] = x
        out = placed(turn(memory[window]), device)
        assert ops.contiguous(kk.asarray(x, device), out=out) is out
        assert_exact(all_memory_of(out, memory), want)


def test_contiguous_copies_only_if_it_must(device):
    for x in (np.ones((3, 4), "f4"), np.ones((3, 4), "f4")[:1, None], np.ones((3, 0), "f4").T, np.ones((), "f4")):
        array = placed(x, device)
        assert ops.contiguous(array) is array and ops.contiguous(array, out=array) is array


def test_threads_take_several_packs_of_a_huge_array(device, monkeypatch):
    monkeypatch.setattr(_strided, "_MOST_THREADS", 7)
    x = pattern((23, 19), "int32", low=0, high=999)[:, 1:]
    assert_exact(ops.contiguous(placed(x, device)), x)
    other = x.copy()
    assert equal_on(device, x, other)
    other[-1, -1] += 1
    assert not equal_on(device, x, other)


def test_offsets_past_32_bits():
    try:
        memory = np.zeros((1 << 32) + 64, np.uint8)  # untouched pages cost nothing
    except MemoryError:
        pytest.skip("cannot reserve 4 GiB")
    x = np.lib.stride_tricks.as_strided(memory, (3, 20), ((1 << 31) + 8, 1))
    x[...] = want = pattern((3, 20), "uint8", low=1, high=255)
    assert_exact(ops.contiguous(x), want)
    assert ops.equal(x, want)


@pytest.mark.gpu
def test_more_than_2_to_the_32_elements():
    torch, _ = torch_on(kk.device("cuda"))
    x = torch.randint(0, 256, (65600, 65600), dtype=torch.uint8, device="cuda")
    turned = ops.contiguous(x.T)
    assert torch.equal(turned[-100:], x.T[-100:]) and ops.equal(turned, x.T)
    turned[-1, -1] += 1
    assert not ops.equal(turned, x.T)


def test_torch_tensors(device):
    torch, where = torch_on(device)
    x = torch.from_numpy(pattern((40, 50), "float32")).to(where)
    got = ops.contiguous(x.T)
    assert got.is_contiguous() and got.device == x.device and torch.equal(got, x.T)
    learnt = x.clone().requires_grad_()
    assert ops.equal(learnt, x) and not ops.equal(x, learnt * 2)
    with pytest.raises(kk.ArgumentError, match=r"^contiguous: x requires a gradient"):
        ops.contiguous(learnt.T)


def test_refusals():
    x = pattern((4, 4), "float32")
    before = x.copy()
    for call, message in [
        (lambda: ops.equal(x, x.astype("f8")), "equal: b must be float32, not float64"),
        (lambda: ops.equal([1], x), "equal: a: expected an array, got list"),
        (lambda: ops.equal(x.astype(">f4"), x.astype(">f4")), "equal: a must be"),
        (lambda: ops.contiguous(3), "contiguous: x: expected an array, got int"),
        (lambda: ops.contiguous(x, out=x.T), "out may be x itself"),
        (lambda: ops.contiguous(x, out=np.empty((4, 3), "f4")), r"out must have the shape \[4, 4\], not \[4, 3\]"),
        (lambda: ops.contiguous(x, out=np.empty((4, 4), "i4")), "out must be float32, not int32"),
        (lambda: ops.contiguous(x, out=np.broadcast_to(x[0].copy(), (4, 4))), "read-only"),
        (lambda: ops.contiguous(x, out=np.lib.stride_tricks.as_strided(x.copy(), strides=(0, 4))), "must not overlap"),
    ]:
        with pytest.raises(kk.ArgumentError, match=message):
            call()
    assert_exact(x, before)


def test_a_read_only_out_is_refused_by_name():
    out = np.zeros(3, np.float32)
    out.flags.writeable = False
    assert not kk.asarray(out).writable and kk.asarray(out.copy()).writable
    with pytest.raises(kk.ArgumentError, match="contiguous: out is written, but it is read-only"):
        kk.ops.contiguous(np.ones(6, np.float32)[::2], out=out)
