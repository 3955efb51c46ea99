"""kk.fingerprint, kk.overlap, and strided views on the native path."""

import numpy as np
import pytest

import kernelkit as kk


@pytest.fixture(params=["numpy", "torch", "kernelkit", "jax"])
def wrap(request):
    """Gives a NumPy view as that library's, on the same memory where it can."""
    if request.param == "torch":
        return pytest.importorskip("torch").from_numpy
    if request.param == "jax":
        jax = pytest.importorskip("jax")
        return lambda x: jax.device_put(x, jax.devices("cpu")[0])
    return kk.asarray if request.param == "kernelkit" else np.asarray


def aligned(shape, dtype=np.float32):
    return kk.zeros(shape, dtype, device="cpu").numpy()


def test_a_fingerprint_tells_apart_all_that_a_check_can_see(wrap):
    x = wrap(aligned((4, 8)))
    assert kk.fingerprint(x, None, 1, "a", (0, 1.5)) == kk.fingerprint(wrap(aligned((4, 8))), None, 1, "a", (0, 1.5))
    others = [wrap(aligned(shape, dtype)) for shape, dtype in (((8, 4), "f4"), ((4, 8, 1), "f4"), ((4, 8), "i4"))]
    calls = [
        (x,),
        *zip(others),
        (x, None),
        (None, x),
        (x, 1),
        (x, 1.0),
        (x, True),
        (x, (1,)),
        (x, (1.0,)),
        (x, [1]),
        (),
    ]
    assert len({kk.fingerprint(*call) for call in calls}) == len(calls)
    assert kk.fingerprint(x, x) != kk.fingerprint(x, wrap(aligned((4, 8))))


@pytest.mark.parametrize("wrap", ["numpy", "torch", "kernelkit"], indirect=True)  # JAX copies views
def test_a_fingerprint_sees_strides_alignment_and_overlap(wrap):
    x, y = aligned((8, 8)), aligned((8, 8))
    views = [(x[:4, :4],), (x[::2, :4],), (x[:4, 1:5],), (x[:4, :4].T,)]
    views += [(x[:4], x[:4]), (x[:4], x[1:5]), (x[:4], x[2:6]), (x[:4], x[4:])]
    assert len({kk.fingerprint(*map(wrap, each)) for each in views}) == len(views)
    assert kk.fingerprint(wrap(x[:4]), wrap(x[4:])) == kk.fingerprint(wrap(x[:4]), wrap(y[:4]))
    assert kk.fingerprint(wrap(x[:, :4]), wrap(x[:, 4:])) == kk.fingerprint(wrap(y[:, :4]), wrap(y[:, 4:]))


def test_what_cannot_be_described_equals_nothing():
    masked, frozen = np.ma.zeros(3), np.zeros(3)
    frozen.flags.writeable = False
    assert kk.fingerprint(masked) != kk.fingerprint(masked) and kk.fingerprint({}) != kk.fingerprint({})
    assert kk.fingerprint(frozen) != kk.fingerprint(np.zeros(3)) != kk.fingerprint(kk.asarray(np.zeros(3)))


def test_overlap():
    x = np.zeros((4, 6), np.float32)
    pairs = {
        "same": [(x, x), (x[1], x[1:2]), (x[::-1], x[::-1])],
        "partial": [(x, x[::-1]), (x[:2], x[1:]), (x, x.view(np.int16)), (x[:, :4], x[:, :4].T)],
        "none": [(x, x.copy()), (x[:, ::2], x[:, 1::2]), (x[:0], x), (x[:2], x[2:])],
    }
    assert {kind: {kk.overlap(*pair) for pair in each} for kind, each in pairs.items()} == {k: {k} for k in pairs}
    with pytest.raises(kk.ArgumentError, match="overlap: expected an array, got int"):
        kk.overlap(x, 1)


@pytest.mark.any_language
def test_arrays_of_a_device(device):
    x, y = kk.zeros(8, np.float32, device=device), kk.zeros(8, np.float32, device=device)
    assert (kk.overlap(x, x), kk.overlap(x, y)) == ("same", "none")
    assert kk.fingerprint(x, x) == kk.fingerprint(y, y) != kk.fingerprint(x, y) == kk.fingerprint(y, x)


def test_a_reversed_view_that_overlaps_is_noticed_on_every_launch():
    kernel = kk.kernel("""kernel void spread(device const int* from, device int* to) {
        for (int k = 0; k < 3; k++) to[k] = from[-3] + 1;
    }""")
    for overlapping in (False, True, True):
        x, y = np.zeros(8, np.int32), np.zeros(3, np.int32)
        out = x[:3] if overlapping else y
        kernel(kk.strided(x[3::-1]), out, threads=1)
        assert out.tolist() == ([1, 2, 2] if overlapping else [1, 1, 1])
