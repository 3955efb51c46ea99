"""sum, mean, max and min, against float64 NumPy."""

import numpy as np
import pytest
from dense import FLOATS, needs, random_shape, rearranged, rounded, values
from dense import also_compiled_by_nvrtc as also_compiled_by_nvrtc
from dense import run as run
from placing import placed

from kernelkit import ops
from kernelkit.ops import _reducing, _strided
from kernelkit.testing import assert_close, assert_exact

NAMES = ["sum", "mean", "max", "min"]


def check(got, name, x, axis):
    with np.errstate(all="ignore"):
        want, size = (np.asarray(getattr(np, name)(each, axis)) for each in (x.astype(float), abs(x.astype(float))))
    assert got.dtype == x.dtype and got.shape == want.shape
    if name in ("max", "min"):
        return assert_close(got, rounded(want, x.dtype), ulps=0)
    # What a pairwise sum may lose, and then one rounding.
    slack = 8 * np.finfo("float64" if x.dtype == "float64" else "float32").eps * size
    assert (rounded(want - slack, x.dtype) <= got).all() and (got <= rounded(want + slack, x.dtype)).all()


@pytest.mark.parametrize("seed", range(16))
def test_random_shapes_axes_strides_and_types(run, seed):
    random, name = np.random.default_rng(seed), NAMES[seed % 4]
    shape = random_shape(random)
    x = rearranged(random, values(random, shape, FLOATS[seed % 3], special=0.002 if name in ("max", "min") else 0))
    axis = tuple(each - len(shape) * (seed % 2) for each in range(len(shape)) if random.random() < 0.55)
    out = rearranged(random, np.zeros(np.sum(x, axis).shape, x.dtype)) if seed % 5 == 0 else None
    check(run(getattr(ops, name), x, axis, out=out), name, x, axis)


@pytest.mark.parametrize(
    ("shape", "axis"), [((300_001,), None), ((30_000, 8), 0), ((30_000, 7), 0), ((90_000, 3), 0), ((2, 100_001), 1)]
)
def test_few_results_take_two_launches(run, shape, axis, monkeypatch):
    launches, launch = [], _reducing.Reduction.run
    monkeypatch.setattr(_reducing.Reduction, "run", lambda *given: (launches.append(1), launch(*given)))
    x = values(np.random.default_rng(0), shape, "float32") + 1
    first = run(ops.mean, x, axis).copy()
    assert len(launches) == 2
    check(first, "mean", x, axis)
    assert_exact(run(ops.mean, x, axis), first)


def test_a_few_more_groups_than_the_cores_hold_are_cut_into_parts(run, device):
    cores = device.limits.multiprocessors
    results = 16 * (3 * cores + 1)
    assert _reducing._on_a_gpu(cores, results, 1100, along=False, spread=False, may_cut=True).parts == 3
    x = values(np.random.default_rng(5), (1100, 4 * results), "float32")
    check(run(ops.sum, x, 0), "sum", x, 0)


@pytest.mark.parametrize("width", [272, 267])
def test_a_sum_over_many_rows(run, width):
    x = values(np.random.default_rng(5), (1100, width), "bfloat16")
    check(run(ops.sum, x, 0), "sum", x, 0)


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("sum", (1101, 67), "bfloat16"),
        ("min", (22_003, 3), "float16"),
        ("mean", (259, 262), "float32"),
        ("max", (259, 267), "bfloat16"),
    ],
)
def test_rows_that_are_not_aligned(run, name, shape, dtype):
    memory = np.full(np.prod(shape) + 16, np.nan, dtype)
    for start in (0, 3):
        x = memory[start : start + np.prod(shape)].reshape(shape)
        x[...] = abs(values(np.random.default_rng(start), shape, dtype)) + 1
        for axis in (0, 1, None):
            check(run(getattr(ops, name), x, axis), name, x, axis)
        x[...] = np.nan


def test_a_long_sum_loses_nothing(device):
    x = np.broadcast_to(np.full(1024, 0.1, "float32"), (20_000, 1024))
    assert_close(ops.sum(placed(x, device)), np.array(x.size * float(x[0, 0]), "float32"), ulps=2)
    assert_close(ops.mean(placed(x, device), 0), x[0], ulps=2)


@pytest.mark.parametrize("name", NAMES)
def test_infinities_and_nan(run, name):
    x = np.ones((5, 3000), "float32")
    x[0, 7], x[1, 2999], x[2, 100], x[3, 1], x[3, 2000], x[4] = np.nan, np.inf, -np.inf, np.inf, -np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        assert_close(run(getattr(ops, name), x, 1), getattr(np, name)(x, 1))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("sum", "int8"),
        ("sum", "uint32"),
        ("sum", "int64"),
        ("sum", "bool"),
        ("max", "int16"),
        ("min", "uint64"),
        ("min", "bool"),
    ],
)
def test_integers_are_exact(run, name, dtype):
    x = values(np.random.default_rng(2), (9, 700), dtype)
    x[0], x[1] = x.min(), x.max()
    assert_exact(run(getattr(ops, name), x, -1), getattr(np, name)(x, -1))


def test_the_mean_of_integers_is_float32(device):
    assert_exact(ops.mean(placed(np.arange(10, dtype="int16"), device)), np.array(4.5, "float32"))
    assert_exact(ops.mean(placed(np.tile(np.int32([2**24 + 1, -(2**24)]), 100_000), device)), np.array(0.5, "float32"))
    assert_exact(ops.mean(placed(np.full(4, 2**62, "int64"), device)), np.array(2**62, "float32"))


@pytest.mark.parametrize(("name", "axis"), [("mean", 0), ("max", 1)])
def test_float64(run, device, name, axis):
    needs(device, "float64")
    x = values(np.random.default_rng(3), (700, 66), "float64")
    check(run(getattr(ops, name), x, axis), name, x, axis)


def test_no_elements_and_no_axes(run):
    nothing = np.ones((0, 3), "float32")
    assert_exact(run(ops.sum, nothing, 0), np.zeros(3, "float32"))
    assert np.isnan(run(ops.mean, nothing)) and run(ops.max, nothing, 1).shape == (0,)
    assert_exact(run(ops.sum, np.array(3, "float32")), np.array(3, "float32"))


def test_a_group_takes_several_tasks_when_there_are_too_many(run, monkeypatch):
    monkeypatch.setattr(_strided, "_MOST_THREADS", 512)
    x = values(np.random.default_rng(4), (700, 320), "float32")
    check(run(ops.sum, x, 1), "sum", x, 1)
