"""ops.matmul, against float64 NumPy. With the forms for GPUs, the CPU runs the kernel of mma.cuh too."""

import numpy as np
import pytest
from dense import FLOATS, rearranged, rounded, values
from dense import also_compiled_by_nvrtc as also_compiled_by_nvrtc
from dense import run as run
from placing import placed

import kernelkit as kk
from kernelkit import ops
from kernelkit.ops import _matmul_tiles, _sources, _strided
from kernelkit.testing import assert_exact

ORDERS = ["NN", "NT", "TN", "TT"]


@pytest.fixture
def files(monkeypatch):
    """The sources that plans have used."""
    seen, find, has = [], _sources.kernel_in, _matmul_tiles.has_tensor_cores
    monkeypatch.setattr(_sources, "kernel_in", lambda file, **macros: (seen.append(file), find(file, **macros))[1])
    monkeypatch.setattr(_matmul_tiles, "has_tensor_cores", lambda device: device.kind == "cpu" or has(device))
    return seen


def check(run, a, b, out=None):
    got, dtype = run(ops.matmul, a, b, out=out), a.dtype if a.dtype == b.dtype else "float32"
    a, b = a.astype(float), b.astype(float)
    want, slack = a @ b, 1e-6 * (abs(a) @ abs(b))
    assert got.dtype == dtype and got.shape == want.shape
    assert (rounded(want - slack, dtype) <= got).all() and (got <= rounded(want + slack, dtype)).all()


def operands(order, rows, inner, columns, dtype, batch=()):
    random = np.random.default_rng(0)
    return [
        values(random, (*batch, *shape[::-1]), dtype).swapaxes(-1, -2)
        if letter == "T"
        else values(random, (*batch, *shape), dtype)
        for letter, shape in zip(order, [(rows, inner), (inner, columns)], strict=True)
    ]


def only(monkeypatch, table, at):
    monkeypatch.setattr(_matmul_tiles, table, dict([[*getattr(_matmul_tiles, table).items()][at]]))


@pytest.mark.parametrize("seed", range(10))
def test_random_shapes_strides_and_types(run, seed):
    random = np.random.default_rng(seed)
    rows, inner, columns = random.choice([2, 7, 16, 65, 150, 200], 3).tolist()
    batch = random.integers(1, 4, random.integers(0, 4)).tolist()
    leading = [[extent if random.random() < 0.7 else 1 for extent in batch][random.integers(2) :] for _ in range(2)]
    dtypes = [FLOATS[seed % 3]] * 2 if seed < 7 else random.choice(FLOATS, 2).tolist()
    shapes = (*leading[0], rows, inner), (*leading[1], inner, columns)
    a, b = (rearranged(random, values(random, *each)) for each in zip(shapes, dtypes, strict=True))
    shape = (a.astype(float) @ b.astype(float)).shape
    check(run, a, b, out=rearranged(random, np.zeros(shape, a.dtype)) if seed in (0, 2, 4) else None)


@pytest.mark.parametrize(("order", "tiling"), [("NN", 1), ("NT", 0), ("TN", 1), ("TT", 2)])
def test_float32(run, device, monkeypatch, order, tiling):
    if device.kind == "metal" and not tiling:
        pytest.skip("too large for an Apple GPU")
    only(monkeypatch, "_PORTABLE", tiling)
    check(run, *operands(order, 148, 268, 196, "float32"))


@pytest.mark.parametrize("sizes", [(136, 264, 72), (203, 211, 213)], ids=["aligned", "odd"])
@pytest.mark.parametrize(("order", "tiling"), [(order, at // 3) for at, order in enumerate(ORDERS)])
def test_the_kernel_for_any_tensor_cores(run, device, files, monkeypatch, order, tiling, sizes):
    if device.kind == "metal" or _sources.takes_cpu_forms(device):
        pytest.skip("no tensor cores")
    only(monkeypatch, "_MMA", tiling)
    monkeypatch.setattr(_matmul_tiles, "_has_wgmma", lambda *_: False)
    check(run, *operands(order, *sizes, "float16" if order == "NT" else "bfloat16"))
    assert files == ["matmul_mma.cu"]


@pytest.mark.parametrize("tiling", range(len(_matmul_tiles._HOPPER)))
@pytest.mark.parametrize("order", ORDERS)
def test_the_kernel_for_hopper(run, device, files, monkeypatch, order, tiling):
    if not device.supports("wgmma"):
        pytest.skip("needs Hopper")
    only(monkeypatch, "_HOPPER", tiling)
    dtype = "float16" if order == "NT" else "bfloat16"
    for sizes, batch in [((16, 8, 24), ()), ((392, 1096, 520), ()), ((2600, 136, 4104), ()), ((72, 80, 88), (3, 50))]:
        check(run, *operands(order, *sizes, dtype, batch))
    a, b = operands(order, 136, 72, 200, dtype, (3, 4))
    check(run, a[:, :1], b[:1])
    check(run, a[0, 0, :131, :67], b[0, 0, :67, :197], out=np.zeros((197, 131), dtype).T)
    assert set(files) == {"matmul_hopper.cu"}


@pytest.mark.parametrize("sizes", [(1701, 211, 2803), (1032, 331, 1544), (1027, 64, 1541)])
@pytest.mark.parametrize("order", ORDERS)
def test_the_kernel_for_hopper_with_odd_rows(run, device, files, order, sizes):
    if not device.supports("wgmma"):
        pytest.skip("needs Hopper")
    a, b = operands(order, *sizes, "float16" if order == "NT" else "bfloat16")
    check(run, a, b)
    check(run, a[::-1, 1:] if order[0] == "N" else a[1:, 1:], b[1:, 3:])
    assert files[-1] == "matmul_hopper_odd.cu"


@pytest.mark.gpu
def test_tensor_cores_under_the_sanitizer():
    a, b = operands("NT", 72, 72, 72, "bfloat16")
    with kk.sanitize():
        check(lambda op, *arrays, out: op(*(placed(each, kk.device("cuda")) for each in arrays)).numpy(), a, b)


def test_the_kernel_for_odd_rows_compiles_for_hopper():
    options = {"A_ALONG_INNER": True, "B_ALONG_INNER": False, "A_ALIGNED": False, "B_ALIGNED": False, "RANK": 1}
    kernel = _sources.kernel_in("matmul_hopper_odd.cu").specialize(T="Half", **options)
    assert kernel.compile("sm_90a").registers == 128  # which its warps then share out


@pytest.mark.parametrize("tiling", _matmul_tiles._HOPPER)
def test_the_kernel_for_hopper_keeps_its_sums_in_registers(tiling):
    kernel = _sources.kernel_in("matmul_hopper.cu", **tiling._asdict())
    assert kernel.specialize(T="Bfloat", A_ALONG_INNER=True, B_ALONG_INNER=False).compile("sm_90a").local_bytes == 0


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((70_000,), (70_000,)),
        ((300,), (2, 300, 136)),
        ((136, 300), (300,)),
        ((500, 3, 3), (500, 3, 3)),
        ((2, 1, 64), (2, 64, 1)),
    ],
)
def test_thin_products_are_reductions(run, files, first, second):
    random = np.random.default_rng(1)
    check(run, values(random, first, "bfloat16"), values(random, second, "bfloat16"))
    assert set(files) == {"reduce.metal"}


def test_a_batch_that_shares_its_weights_is_one_product(run, files):
    a, b = operands("NT", 1, 40, 72, "float32", (20,))
    check(run, a, b[0])
    check(run, a.reshape(4, 5, 40), b[0])
    assert "reduce.metal" not in files


def test_an_infinity_stays_in_its_row(run):
    a, b = np.ones((20, 21), "float32"), np.ones((21, 22), "float32")
    a[3, 20], b[0, 21] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(run(ops.matmul, a, b), (a[:, :, None] * b).sum(1))


def test_float32_keeps_every_bit(run):
    a = values(np.random.default_rng(2), (20, 21), "float32")
    assert_exact(run(ops.matmul, a, np.eye(21, 22, dtype="float32"))[:, :21], a)


def test_no_elements(run):
    assert_exact(
        run(ops.matmul, np.ones((20, 0), "float32"), np.ones((0, 30), "float32")), np.zeros((20, 30), "float32")
    )
    assert run(ops.matmul, np.ones((0, 20, 5), "float32"), np.ones((5, 30), "float32")).shape == (0, 20, 30)


def test_a_group_takes_several_tiles_when_there_are_too_many(run, monkeypatch):
    monkeypatch.setattr(_strided, "_MOST_THREADS", 2)
    check(run, *operands("NN", 148, 20, 196, "float32"))
