"""ops.matmul, against float64 NumPy. With the forms for GPUs, the CPU runs the kernel of mma.cuh too."""

import numpy as np
import pytest
from dense import FLOATS, rearranged, rounded, values
from dense import also_compiled_by_nvrtc as also_compiled_by_nvrtc
from dense import run as run
from placing import placed

import kernelkit as kk
from kernelkit import ops
from kernelkit.ops import _matmul_copies, _matmul_hopper, _matmul_hopper_odd, _matmul_tiles, _sources, _strided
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


def only(monkeypatch, table, at, planner=_matmul_tiles):
    monkeypatch.setattr(planner, table, dict([[*getattr(planner, table).items()][at]]))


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


@pytest.mark.parametrize("sizes", [(136, 264, 72), (138, 204, 74), (203, 211, 213)], ids=["aligned", "even", "odd"])
@pytest.mark.parametrize(("order", "tiling"), [(order, at // 3) for at, order in enumerate(ORDERS)])
def test_the_kernel_for_any_tensor_cores(run, device, files, monkeypatch, order, tiling, sizes):
    if device.kind == "metal" or _sources.takes_cpu_forms(device):
        pytest.skip("no tensor cores")
    only(monkeypatch, "_MMA", tiling)
    monkeypatch.setattr(_matmul_tiles, "_has_wgmma", lambda *_: False)
    check(run, *operands(order, *sizes, "float16" if order == "NT" else "bfloat16"))
    assert files == ["matmul_mma.cu"]


@pytest.mark.parametrize("tiling", range(len(_matmul_hopper._TILINGS)))
@pytest.mark.parametrize("order", ORDERS)
def test_the_kernel_for_hopper(run, device, files, monkeypatch, order, tiling):
    if not device.supports("wgmma"):
        pytest.skip("needs Hopper")
    only(monkeypatch, "_TILINGS", tiling, _matmul_hopper)
    dtype = "float16" if order == "NT" else "bfloat16"
    for sizes, batch in [((16, 8, 24), ()), ((392, 1096, 520), ()), ((2600, 136, 4104), ()), ((72, 80, 88), (3, 50))]:
        check(run, *operands(order, *sizes, dtype, batch))
    a, b = operands(order, 136, 72, 200, dtype, (3, 4))
    check(run, a[:, :1], b[:1])
    check(run, a[0, 0, :131, :67], b[0, 0, :67, :197], out=np.zeros((197, 131), dtype).T)
    assert set(files) == {"matmul_hopper.cu"}


@pytest.fixture
def odd_rows(device, files, monkeypatch):
    """Has the kernel for odd rows take every product that it can, however small."""
    if not device.supports("wgmma"):
        pytest.skip("needs Hopper")
    monkeypatch.setattr(_matmul_tiles, "_MMA_BESIDE_HOPPER", 1e-9)
    yield
    assert set(files) == {"matmul_hopper_odd.cu"}


@pytest.mark.parametrize("tiling", range(len(_matmul_hopper_odd._TILINGS)))
@pytest.mark.parametrize("order", ORDERS)
def test_the_kernel_for_odd_rows(run, odd_rows, monkeypatch, order, tiling):
    only(monkeypatch, "_TILINGS", tiling, _matmul_hopper_odd)
    dtype = "float16" if order == "NT" else "bfloat16"
    if order == "TN":  # one of the two must be aligned
        cases = [((2101, 211, 2800), ()), ((136, 77, 301), (3, 2))]
    else:
        cases = [((2051, 211, 2803), ()), ((9, 11, 15), ()), ((135, 121, 301), (3, 2)), ((302, 190, 140), ())]
    if order == "NN":  # only b is odd
        cases.insert(0, ((264, 136, 301), ()))
    for sizes, batch in cases:
        a, b = operands(order, *sizes, dtype, batch)
        check(run, a, b)
    check(run, a, b, out=np.zeros((*batch, sizes[2], sizes[0]), dtype).swapaxes(-1, -2))


@pytest.mark.parametrize("seed", range(12))
def test_odd_rows_of_random_sizes(run, odd_rows, seed):
    random, order = np.random.default_rng(seed), ["NN", "NT", "TT"][seed % 3]
    for _ in range(12):
        rows, inner, columns = random.integers(12, [2200, 200, 600]).tolist()
        check(run, *operands(order, rows, inner | 1, columns, "bfloat16", (2,) * (seed % 2)))


@pytest.mark.parametrize(
    ("order", "rows", "columns"), [("NN", 150, 141), ("NT", 150, 141), ("TT", 149, 141), ("TN", 149, 136)]
)
def test_what_lies_beside_odd_rows_does_not_reach_the_result(run, odd_rows, order, rows, columns):
    def among_nan(x, letter):
        x = x.swapaxes(1, 2) if letter == "T" else x
        memory = np.full((3, x.shape[1] + 2, x.shape[2] + 8), np.nan, x.dtype)
        memory[:, : x.shape[1], : x.shape[2]] = x
        view = memory[:, : x.shape[1], : x.shape[2]]
        return view.swapaxes(1, 2) if letter == "T" else view

    check(run, *map(among_nan, operands(order, rows, 123, columns, "bfloat16", (3,)), order))


@pytest.fixture
def copied(device, files, monkeypatch, run):
    """The shapes of the operands that were copied, in products of any size."""
    if device.kind == "metal" or _sources.takes_cpu_forms(device):
        pytest.skip("no tensor cores")
    if not device.supports("wgmma"):  # the plan is Hopper's, and the kernel for any tensor cores carries it out
        monkeypatch.setattr(_matmul_tiles, "_has_wgmma", lambda *_: True)
        monkeypatch.setattr(_matmul_tiles, "_on_hopper", lambda *_: None)
    shapes = []
    monkeypatch.setattr(_matmul_tiles, "_MMA_BESIDE_HOPPER", 1e-9)
    monkeypatch.setattr(_matmul_copies, "_LEAST_TERMS", 0)
    monkeypatch.setattr(_matmul_copies, "_LEAST_USES", 75)
    monkeypatch.setattr(
        _matmul_copies, "contiguous", lambda x, out: shapes.append(x.shape) or ops.contiguous(x, out=out)
    )
    return shapes


@pytest.mark.parametrize(("inner", "batch"), [(136, ()), (211, (2,))])
def test_a_transposed_operand_is_copied_if_neither_is_aligned(run, device, files, copied, inner, batch):
    a, b = operands("TN", 139, inner, 75, "bfloat16", batch)
    check(run, a, b)
    check(run, a[None], b, out=np.zeros((1, *batch, 75, 139), a.dtype).swapaxes(-1, -2))
    assert copied == [a.shape, (1, *a.shape)]
    assert set(files) == {"matmul_hopper_odd.cu" if device.supports("wgmma") else "matmul_mma.cu"}


def test_only_the_operands_in_the_way_are_copied(run, files, copied):
    a, b = operands("NN", 80, 144, 176, "bfloat16")
    check(run, a[:, ::2], b[:72])
    check(run, a[:, :72], b[:72, 1:89])
    check(run, a[::-1, :72], b[:72, ::2])
    assert copied == [(80, 72), (72, 88), (80, 72), (72, 88)] and "matmul.metal" not in files


def test_no_copy_that_would_not_pay_or_help(run, copied, monkeypatch):
    a, b = operands("TN", 139, 136, 75, "bfloat16")
    check(run, a, b[:, :73].copy())
    check(run, np.broadcast_to(a, (2, *a.shape)), b)
    check(run, a, np.append(b[0, 0], b)[1:].reshape(b.shape))  # misaligned, but in C order already
    monkeypatch.setattr(_matmul_copies, "_LEAST_TERMS", 139 * 136 * 75 + 1)
    check(run, a, b)
    assert copied == []


@pytest.mark.parametrize("order", ORDERS)
def test_odd_rows_that_no_tensor_map_describes(run, device, files, order):
    if not device.supports("wgmma"):
        pytest.skip("needs Hopper")
    a, b = operands(order, 1027, 131, 1541, "bfloat16")
    check(run, a[::-1, 1:] if order[0] == "N" else a[1:, 1:], b[1:, 3:])
    assert files == ["matmul_mma.cu"]


@pytest.mark.gpu
def test_tensor_cores_under_the_sanitizer():
    a, b = operands("NT", 72, 72, 72, "bfloat16")
    with kk.sanitize():
        check(lambda op, *arrays, out: op(*(placed(each, kk.device("cuda")) for each in arrays)).numpy(), a, b)


@pytest.mark.parametrize(("a_along", "b_along"), [(1, 0), (1, 1), (0, 0)])
def test_the_kernel_for_odd_rows_keeps_its_sums_in_registers(a_along, b_along):
    macros = {"A_ALONG_INNER": a_along, "B_ALONG_INNER": b_along, "PHASES": 8 if a_along else 1, "ACROSS": a_along}
    kernel = _sources.kernel_in("matmul_hopper_odd.cu", **next(iter(_matmul_hopper_odd._TILINGS))._asdict(), **macros)
    compiled = kernel.specialize(T="Half", RANK=1).compile("sm_90a")
    assert (compiled.registers, compiled.local_bytes) == (168, 0)  # its warps then share the registers out


@pytest.mark.parametrize("tiling", _matmul_hopper._TILINGS)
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
