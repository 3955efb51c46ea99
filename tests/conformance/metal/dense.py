"""What the tests of the dense ops share: random views, and running the forms for GPUs on the CPU too."""

import ml_dtypes  # noqa: F401  (NumPy knows bfloat16 by name only after this)
import numpy as np
import pytest
from placing import placed

from kernelkit.ops import _calls, _sources

FLOATS = ["float32", "float16", "bfloat16"]
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -6e-8, 6e4, -6e4, 3e38, -3e38]


@pytest.fixture(params=["own form", "GPU form"])
def run(request, device, monkeypatch):
    """Calls an op with NumPy views, as they lie in memory, on the device. Gives the result as a NumPy array."""
    if request.param == "GPU form":
        if device.kind != "cpu":
            pytest.skip("that is its own form")
        monkeypatch.setattr(_sources, "takes_cpu_forms", lambda device: False)

    def call(op, *arguments, **options):
        def on_device(each):
            return placed(each, device) if isinstance(each, np.ndarray) else each

        return op(*map(on_device, arguments), **{name: on_device(each) for name, each in options.items()}).numpy()

    _calls.forget_plans()
    yield call
    _calls.forget_plans()


@pytest.fixture
def also_compiled_by_nvrtc(request):
    """The CPU's forms are never launched on a GPU."""
    if "GPU form" in request.node.name:
        request.getfixturevalue("also_compiled_by_nvrtc")


def needs(device, *dtypes):
    if "float64" in map(str, dtypes) and not device.supports("float64"):
        pytest.skip("no float64")


def rounded(values, dtype):
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype)


def values(random, shape, dtype, special=0.0):
    """Normal floats, of which a share are special, or integers from the whole range."""
    if dtype == "bool":
        return np.asarray(random.random(shape) < 0.5)
    if "int" in dtype:
        return np.asarray(random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))
    return rounded(
        np.where(random.random(shape) < special, random.choice(SPECIAL, shape), 3 * random.normal(size=shape)), dtype
    )


def rearranged(random, x):
    """The same values as a view, packed or in a random order of axes, with steps, gaps and a misaligned start."""
    if not x.size or not x.ndim or random.random() < 0.3:
        return x.copy()
    order = random.permutation(x.ndim) if random.random() < 0.5 else np.arange(x.ndim)
    steps, margins = random.choice([1, 1, 1, -1, 2], x.ndim), random.integers(0, 3, x.ndim)
    extents = np.array(x.shape)[order] * abs(steps)
    memory = np.full(extents + margins, np.nan if "float" in x.dtype.name else 1, x.dtype)
    view = memory[tuple(slice(margin, None) for margin in margins)][tuple(slice(None, None, step) for step in steps)]
    view = view.transpose(np.argsort(order))
    view[...] = x
    return view


def random_shape(random, most=20_000):
    while True:
        shape = random.choice([1, 2, 3, 5, 8, 31, 64, 130, 1027], random.integers(1, 5)).tolist()
        if np.prod(shape) <= most:
            return tuple(shape)
