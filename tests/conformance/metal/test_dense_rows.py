"""softmax and the norms, against float64 NumPy."""

import numpy as np
import pytest
from dense import FLOATS, rearranged, rounded, values
from dense import also_compiled_by_nvrtc as also_compiled_by_nvrtc
from dense import run as run

from kernelkit import ops
from kernelkit.ops import _row_teams, _strided
from kernelkit.testing import assert_close, assert_exact

NAMES = ["softmax", "rms_norm", "layer_norm"]


def reference(name, x, weight=None, bias=None, eps=None):
    x = x.astype(float)
    with np.errstate(all="ignore"):
        if name == "softmax":
            powers = np.exp(x - x.max(-1, keepdims=True))
            return powers / powers.sum(-1, keepdims=True)
        if name == "layer_norm":
            x = x - x.mean(-1, keepdims=True)
        eps = {"rms_norm": 1e-6, "layer_norm": 1e-5}[name] if eps is None else eps
        y = x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)
        return y * (1 if weight is None else weight.astype(float)) + (0 if bias is None else bias.astype(float))


def check(run, name, x, *parameters, out=None, **options):
    got, want = run(getattr(ops, name), x, *parameters, out=out, **options), reference(name, x, *parameters, **options)
    assert got.dtype == x.dtype
    # Rounding x less the peak costs softmax a ULP for each unit of that distance.
    tolerance = {"rtol": 4e-6, "atol": 1e-44} if name == "softmax" else {"rtol": 1e-6, "atol": 4e-6}
    assert_close(got, rounded(want, x.dtype), ulps=1, **tolerance)


@pytest.mark.parametrize("seed", range(15))
def test_random_shapes_strides_and_types(run, seed):
    random, name = np.random.default_rng(seed), NAMES[seed % 3]
    width = [1, 3, 8, 50, 128, 257, 1024, 1100, 2047, 2048, 5120, 64, 9001, 40, 777][seed]
    shape = (*random.integers(1, 5, random.integers(0, 3)).tolist(), width)
    x = rearranged(random, values(random, shape, FLOATS[seed // 3 % 3]))
    parameters = [rearranged(random, values(random, width, random.choice(FLOATS))) for _ in range(seed % 3)]
    parameters = [each if random.random() < 0.8 else None for each in parameters]
    check(run, name, x, *parameters, out=rearranged(random, np.zeros(shape, x.dtype)) if seed % 4 == 0 else None)


@pytest.mark.parametrize(("dtype", "start"), [("bfloat16", 0), ("bfloat16", 3), ("float32", 1)])
def test_weights_that_are_not_aligned_with_the_rows(run, dtype, start):
    random = np.random.default_rng(start)
    for width in (7, 15, 17, 23, 24, 25, 31, 2049):
        weight, bias = (values(random, start + width, dtype)[start:] for _ in range(2))
        check(run, "layer_norm", values(random, (9, width), dtype), weight, bias)


@pytest.mark.parametrize("width", [20_480, 50_257, 140_000])
@pytest.mark.parametrize("name", NAMES)
def test_rows_of_several_chunks(run, name, width):
    x = values(np.random.default_rng(0), (3, width), "float32")
    x[1] += np.linspace(0, 9, width)
    check(run, name, x, *[x[0] / 3] * (name == "rms_norm"))
    assert_exact(run(getattr(ops, name), x).copy(), run(getattr(ops, name), x))


@pytest.mark.parametrize("width", [21, 1500])
def test_softmax_of_special_values(run, width):
    x = values(np.random.default_rng(1), (9, width), "float32")
    x[0, :-1], x[1], x[2, 5], x[3, -1], x[4, ::2] = -np.inf, -np.inf, np.nan, np.inf, -np.inf
    x[5], x[6], x[7], x[8] = x[5] + 1e6, 3e38, np.finfo("float32").min, x[8] * 1e37
    check(run, "softmax", x)


@pytest.mark.parametrize("width", [21, 1500])
@pytest.mark.parametrize("name", NAMES[1:])
def test_norms_of_special_values(run, name, width):
    x = values(np.random.default_rng(2), (14, width), "float32")
    x[0] += 1e4
    x[1] -= 3e6
    x[2] *= 1e20
    x[3] = np.sign(x[3]) * 3e38
    x[4] = x[4] * 1e30 + 1e35
    x[5], x[6], x[7] = 0, 1234.567, -3e38
    x[8, 0], x[9, 3], x[10, 4], x[11, :2] = 1e4, np.inf, np.nan, (np.inf, -np.inf)
    x[12] = 1e7
    x[12, 1] += 1
    check(run, name, x)


@pytest.mark.parametrize("name", NAMES[1:])
def test_tiny_rows_without_eps(run, name):
    x = values(np.random.default_rng(3), (4, 21), "float32") * np.array([[1e-30], [1e-20], [1], [0]], "float32")
    check(run, name, x, eps=0)


def test_a_constant_row_with_a_tiny_eps(run):
    check(run, "layer_norm", np.full((1, 21), 1e15, "float32"), eps=1e-35)


def test_a_mean_far_from_zero_in_16_bits(run):
    x = rounded(np.random.default_rng(4).normal(size=(3, 300)) + 500, "float16")
    check(run, "layer_norm", x)


@pytest.mark.parametrize("name", NAMES)
def test_no_elements(run, name):
    for shape in [(0, 21), (3, 0)]:
        assert run(getattr(ops, name), np.ones(shape, "float32")).shape == shape


def test_too_many_rows_for_a_grid_and_too_many_columns_for_32_bits(run, monkeypatch):
    monkeypatch.setattr(_strided, "_MOST_THREADS", 256)
    monkeypatch.setattr(_row_teams, "_NARROW_COLUMNS", 100)
    check(run, "softmax", values(np.random.default_rng(5), (70, 1100), "float32"))
