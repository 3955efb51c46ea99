"""The elementwise ops and casts, against float64 NumPy."""

import math

import numpy as np
import pytest
from dense import FLOATS, SPECIAL, needs, random_shape, rearranged, rounded, values
from dense import also_compiled_by_nvrtc as also_compiled_by_nvrtc
from dense import run as run
from placing import placed
from recurrences import sigmoid

import kernelkit as kk
from kernelkit import ops
from kernelkit.ops import _strided
from kernelkit.testing import assert_close, assert_exact


def silu(x):
    return np.maximum(x, -1e4) * sigmoid(x)


def gelu(x):
    return np.maximum(x, -1e4) * np.vectorize(math.erfc, otypes=[float])(-x / 2**0.5) / 2


UNARY = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": gelu,
    "silu": silu,
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "exp": np.exp,
}
BINARY = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}


def reference(function, dtype, *inputs):
    with np.errstate(all="ignore"):
        return rounded(function(*(np.asarray(each, float) for each in inputs)), dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", UNARY)
def test_functions_over_the_whole_range(run, name, dtype):
    every_bfloat16 = np.arange(1 << 16, dtype="u2").view("bfloat16")
    x = np.concatenate([rounded(each, dtype) for each in (every_bfloat16, np.linspace(-14, 14, 50_001), SPECIAL)])
    got, want = run(getattr(ops, name), x), reference(UNARY[name], dtype, x)
    # A product with a subnormal exponential has only as many digits as that.
    assert_close(got, want, ulps=8 if dtype == "float32" else 1, atol=2e-43)


@pytest.mark.parametrize("name", UNARY)
def test_functions_in_float64(device, name):
    needs(device, "float64")
    x = np.concatenate([np.linspace(-35, 35, 2001), SPECIAL])
    assert_close(getattr(ops, name)(placed(x, device)), reference(UNARY[name], float, x), rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_strides_and_types(run, seed):
    random, name = np.random.default_rng(seed), [*BINARY][seed % 4]
    shape, dtypes = random_shape(random), random.choice(FLOATS, 2).tolist()
    shapes = [[extent if random.random() < 0.8 else 1 for extent in shape][random.integers(2) :] for _ in range(2)]
    a, b = (rearranged(random, values(random, *each, special=0.1)) for each in zip(shapes, dtypes, strict=True))
    want = reference(BINARY[name], dtypes[0] if dtypes[0] == dtypes[1] else "float32", a, b)
    out = rearranged(random, np.zeros_like(want, order="C")) if seed % 3 == 0 else None
    got = run(getattr(ops, name), a, b, out=out)
    assert got.dtype == want.dtype
    assert_close(got, want, ulps=0)


def test_every_length_and_alignment(run):
    memory = np.arange(300, dtype="float16")
    for start in (0, 1):
        for length in [*range(19), 63, 64, 65, 129, 257]:
            x = memory[start : start + length]
            assert_exact(run(ops.add, x, x), 2 * x)
    for width in (24, 25, 31):
        x = memory[: 3 * width].reshape(3, width)
        assert_exact(run(ops.add, x, memory[:width]), x + memory[:width])


def test_only_the_elements_of_out_are_written(device):
    memory = kk.asarray(np.full((5, 70), 7, "float32"), device)
    view = placed(np.zeros((5, 70), "float32")[1:4, 1:68], device)
    out = kk.Array(device, memory._place._replace(offset=view._place.offset), view._code, view._layout, view._flags)
    assert ops.exp(kk.zeros((3, 67), "float32", device=device), out=out) is out
    assert (memory.numpy()[1:4, 1:68] == 1).all() and (memory.numpy() == 7).sum() == 5 * 70 - 3 * 67


def test_silu_mul_rounds_once(run):
    random = np.random.default_rng(0)
    gate, x = values(random, (7, 2, 136), "bfloat16").transpose(1, 0, 2)
    got, want = run(ops.silu_mul, gate, x), reference(lambda a, b: silu(a) * b, "bfloat16", gate, x)
    assert_close(got, want, ulps=1)
    assert (got != want).mean() < 0.01


@pytest.mark.parametrize(
    ("name", "first", "second", "result"),
    [
        ("add", "int8", "uint8", "int16"),
        ("subtract", "int64", "uint32", "int64"),
        ("multiply", "uint16", "uint16", "uint16"),
        ("multiply", "int32", "int16", "int32"),
        ("add", "uint64", "uint8", "uint64"),
    ],
)
def test_integers_wrap_as_in_numpy(device, name, first, second, result):
    a, b = (values(np.random.default_rng(seed), 200, dtype) for seed, dtype in enumerate((first, second)))
    assert_exact(getattr(ops, name)(placed(a, device), placed(b, device)), BINARY[name](a, b).astype(result))


@pytest.mark.parametrize(
    ("op", "first", "second", "result"),
    [
        (ops.add, "float16", "bfloat16", "float32"),
        (ops.add, "int64", "float16", "float16"),
        (ops.add, "bfloat16", "float64", "float64"),
        (ops.divide, "int32", "int32", "float32"),
        (ops.multiply, "int8", 2, "int8"),
        (ops.multiply, "int8", 2.0, "float32"),
        (ops.subtract, np.float64(2), "bfloat16", "bfloat16"),
        (ops.divide, 2, "uint8", "float32"),
    ],
)
def test_the_rule_for_mixed_types(device, op, first, second, result):
    needs(device, result)
    inputs = [placed(np.full(3, 2, each), device) if isinstance(each, str) else each for each in (first, second)]
    assert_exact(op(*inputs), np.full(3, BINARY[op.__name__](2, 2), result))


def test_a_number_keeps_the_precision_of_float32_and_needs_no_new_plan(device, monkeypatch):
    x = placed(np.array([1e-3, 2e-3], "float16"), device)
    ops.multiply(x, 1.0)
    monkeypatch.setattr("kernelkit.ops._elementwise.planned", None)
    assert_exact(ops.multiply(x, 1e6), reference(lambda x: x * 1e6, "float16", x.numpy()))
    assert np.isinf(ops.multiply(x, math.inf).numpy()).all() and np.isnan(ops.multiply(x, math.nan).numpy()).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["float16", "bfloat16", "float8_e5m2", "float32", "float64", "longdouble"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_float_of_any_numpy_type_is_a_number(device, dtype, kind):
    needs(device, dtype)
    x = np.array([1, -3], dtype)
    for number in (1.5, -0.0, math.inf, -math.inf, math.nan):
        assert_close(ops.multiply(placed(x, device), np.dtype(kind).type(number)), x * number, ulps=0)


def test_numbers_at_the_ends_of_their_range(device):
    assert_exact(ops.multiply(placed(np.ones(1, "float32"), device), 3.4028235e38), [np.finfo("float32").max.item()])
    for number, want in ((np.True_, 2), (np.int8(-128), -127), (np.uint64(126), 127)):
        assert_exact(ops.add(placed(np.ones(1, "int8"), device), number), np.array([want], "int8"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["float16", "bfloat16", "longdouble"])
def test_a_setting_may_be_a_float_of_any_numpy_type(device, kind):
    x = placed(np.ones(4, "float32"), device)
    assert_close(ops.rms_norm(x, eps=np.dtype(kind).type(3)), np.full(4, 0.5, "float32"), ulps=1)


def test_in_place(device):
    x = kk.asarray(np.arange(1000, dtype="float32"), device)
    assert ops.multiply(x, x, out=x) is x and ops.subtract(1, x, out=x) is x
    assert_exact(x, 1 - np.arange(1000, dtype="float32") ** 2)


def test_no_elements_and_no_axes(run):
    assert run(ops.add, np.ones((0, 3), "float32"), np.ones(3, "float32")).shape == (0, 3)
    assert_exact(run(ops.add, np.array(2, "float32"), np.array(3, "float32")), np.array(5, "float32"))


def test_a_thread_takes_several_packs_when_there_are_too_many(run, monkeypatch):
    monkeypatch.setattr(_strided, "_MOST_THREADS", 7)
    x = np.arange(5000, dtype="float32")
    assert_exact(run(ops.add, x, x), 2 * x)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("float32", "bfloat16"),
        ("float32", "float16"),
        ("bfloat16", "float16"),
        ("float16", "float64"),
        ("int64", "float32"),
        ("int32", "uint8"),
        ("int8", "uint64"),
        ("bool", "bfloat16"),
        ("float16", "bool"),
        ("int64", "bool"),
    ],
)
def test_casts_agree_with_numpy(device, source, target):
    needs(device, source, target)
    x = values(np.random.default_rng(1), 3001, source, special=0.1)
    got, want = ops.cast(placed(x, device), target).numpy(), rounded(x, target)
    assert got.dtype == want.dtype
    assert_close(got, want, ulps=0)


@pytest.mark.parametrize(
    ("source", "target"), [("float32", "int32"), ("bfloat16", "uint8"), ("float64", "int64"), ("float32", "uint64")]
)
def test_floats_saturate_as_integers(device, source, target):
    needs(device, source)
    low, high = np.iinfo(target).min, np.iinfo(target).max
    x = rounded([np.nan, np.inf, -np.inf, 1e30, -1e30, high + 1.0, float(low), 2.9, -0.9, -3], source)
    want = [0, high, low, high, low, high, low, 2, 0, max(-3, low)]
    assert ops.cast(placed(x, device), target).numpy().tolist() == want


@pytest.mark.parametrize(("target", "step"), [("float16", 2.0**-10), ("bfloat16", 2.0**-7)])
def test_float64_is_rounded_once(device, target, step):
    needs(device, "float64")
    just_past_a_tie = np.array([1 + step / 2 + 2.0**-40])
    assert float(ops.cast(placed(just_past_a_tie, device), target).numpy()[0]) == 1 + step
