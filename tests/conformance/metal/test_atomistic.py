"""kernelkit.atomistic on arrays."""

import itertools
import runpy
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from dense import needs
from placing import placed, scattered, torch_on

import kernelkit as kk
from kernelkit import ops
from kernelkit.atomistic import (
    ValidationError,
    _rows,
    check_atomic_types,
    conversion_factor,
    convert,
    validate_pairs,
    validate_system,
)
from kernelkit.testing import assert_close, assert_exact, pattern

ATOMS = 20
BOHR = conversion_factor("Bohr", "A")
reals = pytest.mark.parametrize("dtype", ["float32", "float64"])


def system(dtype="float32", **changes):
    cell = np.array([[8, 0, 0], [1, 9, 0], [-2, 3, 7]], dtype)
    positions = pattern((ATOMS, 3), dtype, low=0, high=7)
    return {"types": np.ones(ATOMS, np.int32), "positions": positions, "cell": cell, "pbc": np.ones(3, bool)} | changes


def pair_list(dtype="float32", count=1000, index="int32"):
    _, positions, cell, _ = system(dtype).values()
    pairs, shifts = pattern((count, 2), index, low=0, high=ATOMS - 1), pattern((count, 3), "int32", low=-2, high=2)
    wide = positions.astype(np.float64)
    vectors = (wide[pairs[:, 1]] - wide[pairs[:, 0]] + shifts @ cell.astype(np.float64)).astype(dtype)
    return {"pairs": pairs, "shifts": shifts, "vectors": vectors, "positions": positions, "cell": cell}


def verdict(check, arrays, device):
    """None, or the message."""
    try:
        return check(**{name: placed(array, device) for name, array in arrays.items()})
    except ValidationError as error:
        return str(error)


def poisoned(arrays):
    """Views, among values that would fail any check."""
    return {name: scattered(x, {"f": np.nan, "i": -99, "b": True}[x.dtype.kind]) for name, x in arrays.items()}


@reals
def test_the_lowest_open_direction_with_a_cell_vector_is_named(device, dtype):
    for periodic, filled in itertools.product(itertools.product([False, True], repeat=3), repeat=2):
        arrays = system(dtype, pbc=np.array(periodic))
        arrays["cell"][~np.array(filled)] = -0.0
        bad = [row for row in range(3) if filled[row] and not periodic[row]]
        for layout in (arrays, poisoned(arrays)):
            message = verdict(validate_system, layout, device)
            assert f"row {bad[0]} of cell must be zero" in message if bad else message is None


@reals
def test_only_zero_is_zero(device, dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    for column, value in itertools.product(range(3), [tiny, -tiny, 2, np.inf, np.nan]):
        cell = np.zeros((3, 3), dtype)
        cell[1, column] = value
        message = verdict(validate_system, system(dtype, cell=cell, pbc=np.zeros(3, bool)), device)
        assert message.endswith(f"since pbc[1] is false, but it is [{', '.join(map(str, cell[1]))}]")


def test_a_system_may_be_empty(device):
    arrays = system(types=np.ones(0, np.int32), positions=np.ones((0, 3), np.float32))
    assert verdict(validate_system, arrays, device) is None


@pytest.mark.parametrize(
    ("check", "name", "value", "message"),
    [
        (validate_system, "types", np.ones(ATOMS, "i8"), "types must be int32, not int64"),
        (validate_system, "types", np.ones((ATOMS, 1), "i4"), "types must have the shape [atoms], not [20, 1]"),
        (validate_system, "positions", np.ones((5, 3), "f4"), "shape [atoms, 3] = [20, 3], not [5, 3]"),
        (validate_system, "positions", np.ones((ATOMS, 3), "f2"), "positions must be float32 or float64, not float16"),
        (validate_system, "cell", np.ones(9, "f4"), "cell must have the shape [3, 3], not [9]"),
        (validate_system, "cell", np.eye(3), "cell must be float32, not float64"),
        (validate_system, "cell", np.eye(3, dtype=">f4"), "cell must be float32, not >f4"),
        (validate_system, "pbc", np.ones(2, bool), "pbc must have the shape [3], not [2]"),
        (validate_system, "pbc", np.ones(3, "u1"), "pbc must be bool, not uint8"),
        (validate_system, "pbc", [True] * 3, "pbc: expected an array, got list"),
        (validate_pairs, "pairs", np.ones((2, 1000), "i4"), "pairs must have the shape [pairs, 2], not [2, 1000]"),
        (validate_pairs, "shifts", np.ones((1000, 3), "f4"), "shifts must be int32 or int64, not float32"),
        (validate_pairs, "vectors", np.ones((999, 3), "f4"), "shape [pairs, 3] = [1000, 3], not [999, 3]"),
        (validate_pairs, "vectors", np.ones((1000, 3)), "vectors must be float32, not float64"),
    ],
)
def test_malformed_input_is_named(check, name, value, message):
    with pytest.raises(ValidationError) as caught:
        check(**(system() if check is validate_system else pair_list()) | {name: value})
    assert isinstance(caught.value, kk.ArgumentError)
    assert str(caught.value).startswith(f"{check.__name__}: {name}") and str(caught.value).endswith(message)


def test_arrays_must_share_a_device(device):
    if device.kind == "cpu":
        pytest.skip("needs a second device")
    arrays = system()
    with pytest.raises(ValidationError, match=f"pbc must be on cpu, as types is, not {device}"):
        validate_system(**arrays | {"pbc": kk.asarray(arrays["pbc"], device)})


@pytest.mark.parametrize(("dtype", "index"), [("float32", "int32"), ("float32", "int64"), ("float64", "int32")])
def test_the_lowest_bad_pair_is_named(device, dtype, index):
    needs(device, dtype)
    arrays, far = pair_list(dtype, index=index), np.iinfo(index).max // 2 + 2
    assert verdict(validate_pairs, arrays, device) is None
    assert verdict(validate_pairs, poisoned(arrays), device) is None
    for name, row, column, value, words in [
        ("vectors", 999, 2, np.nan, "row 999 of vectors"),
        ("pairs", 700, 1, ATOMS, f"row 700 of pairs is [{arrays['pairs'][700, 0]}, 20], but there is no atom 20"),
        ("pairs", 512, 0, far, f"there is no atom {far} in a system of 20"),
        ("shifts", 511, 1, 3, "row 511 of vectors"),
        ("vectors", 256, 0, -np.inf, "row 256 of vectors is [-inf, "),
        ("pairs", 0, 0, -1, "row 0 of pairs"),
    ]:
        arrays[name][row, column] = value
        assert words in verdict(validate_pairs, arrays, device)
        assert verdict(validate_pairs, poisoned(arrays), device) == verdict(validate_pairs, arrays, device)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-6)])
def test_the_tolerance_is_a_distance(device, dtype, tolerance):
    needs(device, dtype)
    arrays = pair_list(dtype)
    arrays["vectors"] += 0.5 * tolerance  # 0.87 of it in all
    assert verdict(validate_pairs, arrays, device) is None
    arrays["vectors"][300:] += 0.2 * tolerance
    message = verdict(validate_pairs, arrays, device)
    assert "row 300 of vectors" in message and message.endswith(f"apart, and {dtype} allows {tolerance:g}")


def test_devices_agree_at_the_edge_of_the_tolerance(device):
    arrays = pair_list(count=60)
    arrays["vectors"] += np.float32(1e-4 / 3**0.5)
    rows = [arrays | {name: arrays[name][row:][:1] for name in ("pairs", "shifts", "vectors")} for row in range(60)]
    passed = [verdict(validate_pairs, row, device) is None for row in rows]
    assert passed == [verdict(validate_pairs, row, kk.device("cpu")) is None for row in rows]
    assert 5 < sum(passed) < 55


def test_no_pairs_and_no_atoms(device):
    nobody = {"positions": np.ones((0, 3), np.float32)}
    assert verdict(validate_pairs, pair_list(count=0) | nobody, device) is None
    assert "row 0 of pairs" in verdict(validate_pairs, pair_list() | nobody, device)


@reals
def test_long_lists_take_several_launches(device, dtype, monkeypatch):
    needs(device, dtype)
    monkeypatch.setattr(_rows, "_ROWS_IN_LAUNCH", 300)
    arrays = pair_list(dtype)
    assert verdict(validate_pairs, arrays, device) is None
    arrays["vectors"][[650, 950]] += 1
    assert "row 650 of vectors" in verdict(validate_pairs, arrays, device)


@pytest.mark.gpu
def test_a_row_past_32_bits():
    torch, _ = torch_on(kk.device("cuda"))
    types = torch.ones((1 << 32) + 10, dtype=torch.int32, device="cuda")
    types[-3:] = 5
    with pytest.raises(ValidationError, match=f"row {(1 << 32) + 7} of types is 5"):
        check_atomic_types(types, [1])


def test_atomic_types(device):
    allowed = [8, -(1 << 31), 1, 6, 1, (1 << 31) - 1]
    types = np.resize(np.array(allowed, np.int32), 700)
    for form in (allowed, set(allowed), np.array(allowed), kk.asarray(np.array(allowed), device)):
        assert verdict(partial(check_atomic_types, allowed=form), poisoned({"types": types}), device) is None
    for row, stranger in [(699, 0), (300, 7), (5, 9)]:
        types[row] = stranger
        message = verdict(partial(check_atomic_types, allowed=allowed), poisoned({"types": types}), device)
        assert f"row {row} of types is {stranger}, which is not among the allowed types [-2147483648, 1, 6" in message
    assert "row 0 of types is 8" in verdict(partial(check_atomic_types, allowed=range(8)), {"types": types}, device)
    assert "row 0 of types" in verdict(partial(check_atomic_types, allowed=[]), {"types": types}, device)
    assert verdict(partial(check_atomic_types, allowed=[]), {"types": types[:0]}, device) is None


@pytest.mark.parametrize("allowed", [None, 1, [1.0], "1", [[1]], np.ones(2), np.ones((1, 1), int), [1 << 31]], ids=repr)
def test_allowed_types_are_integers(allowed):
    with pytest.raises(kk.ArgumentError, match="check_atomic_types: allowed must"):
        check_atomic_types(np.ones(3, np.int32), allowed)


def test_threads_get_their_own_answers(device):
    def answers(row):
        types = np.ones(100, np.int32)
        types[row:] = 2
        return {verdict(partial(check_atomic_types, allowed=[1]), {"types": types}, device) for _ in range(40)}

    with ThreadPoolExecutor(4) as pool:
        first, second, third, clean = pool.map(answers, [3, 50, 99, 100])
    assert clean == {None}
    for (message,), row in [(first, 3), (second, 50), (third, 99)]:
        assert f"row {row} of" in message


@reals
def test_convert_gives_the_bits_of_one_multiplication(device, dtype):
    needs(device, dtype)
    x = pattern((37, 3), dtype, low=-50, high=50)
    x[0] = -0.0, np.inf, -np.inf
    for view in (x, x.ravel()[1:], scattered(x, np.nan), x[1, 1, ...], x[:0]):
        got = convert(placed(view, device), "Bohr", "Å")
        assert got.device is device
        assert_exact(got, np.asarray(view * BOHR))


def test_convert_in_place_and_into_a_view(device):
    x = pattern((37, 3), "float32")
    array = placed(scattered(x, np.nan), device)
    assert convert(array, "nm", "A", out=array) is array
    assert_exact(array, x * 10)
    assert_exact(convert(kk.asarray(x, device), "", "A", out=array), x)


def test_a_factor_beyond_float32(device):
    for x, units in [(1e-30, ("kg*m^2", "u*A^2")), (1e30, ("u*A^2", "kg*m^2"))]:
        values = np.array([0, x, -3 * x], np.float32)
        want = (values.astype(np.float64) * conversion_factor(*units)).astype(np.float32)
        assert_close(convert(kk.asarray(values, device), *units), want, ulps=1)


def test_convert_refuses_before_it_writes():
    x = pattern(8, "float32")
    before = x.copy()
    for error, message, call in [
        (ValidationError, "cannot be converted", lambda: convert(x, "eV", "A", out=x)),
        (kk.ArgumentError, "x must be float32 or float64, not int64", lambda: convert(np.arange(3), "nm", "A")),
        (kk.ArgumentError, "x: expected an array, got float", lambda: convert(1.0, "nm", "A")),
        (kk.ArgumentError, "out may be x itself", lambda: convert(x[1:], "nm", "A", out=x[:-1])),
        (kk.ArgumentError, "out must be float64", lambda: convert(x.astype("f8"), "nm", "A", out=x)),
        (kk.ArgumentError, "out of the range of float32", lambda: convert(x, "mol^4", "1", out=x)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_exact(x, before)


def test_float64_is_refused_where_there_is_none(device):
    if device.supports("float64"):
        pytest.skip("the device has float64")
    with pytest.raises(kk.UnsupportedError, match=r"validate_pairs: .* has no float64"):
        verdict(validate_pairs, pair_list("float64"), device)
    with pytest.raises(kk.UnsupportedError, match=r"convert: .* has no float64"):
        convert(kk.zeros(3, "float64", device=device), "nm", "A")


def test_checks_take_tensors_that_need_gradients(device):
    torch, where = torch_on(device)

    def tensors(arrays):
        return {name: torch.tensor(x, device=where, requires_grad=x.dtype.kind == "f") for name, x in arrays.items()}

    assert validate_system(**tensors(system())) is None and validate_pairs(**tensors(pair_list())) is None
    with pytest.raises(ValidationError, match="row 2 of cell"):
        validate_system(**tensors(system(pbc=np.array([True, True, False]))))
    with pytest.raises(ValidationError, match="of vectors"):
        validate_pairs(**tensors(pair_list() | {"cell": np.eye(3, dtype="f4")}))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyTorch's own, from forward mode
def test_convert_keeps_the_gradient_in_torch(device):
    torch, where = torch_on(device)
    to_angstrom = partial(convert, from_unit="Bohr", to_unit="A")
    x = torch.tensor(pattern((5, 3), "float32"), device=where, requires_grad=True)
    plain, ones = x.detach(), torch.ones_like(x)
    y = to_angstrom(x)
    assert_exact(y.detach(), to_angstrom(plain))
    assert_exact(torch.autograd.grad(y.sum(), x)[0], ones * BOHR)
    assert_exact(torch.vmap(to_angstrom)(plain), y.detach())
    with torch.autograd.forward_ad.dual_level():
        dual = to_angstrom(torch.autograd.forward_ad.make_dual(plain, ones))
        assert_exact(torch.autograd.forward_ad.unpack_dual(dual).tangent, ones * BOHR)
    with pytest.raises(kk.ArgumentError, match="would lose the gradient"):
        to_angstrom(x, out=ones)
    with torch.no_grad():
        assert_exact(to_angstrom(x, out=x).detach(), y.detach())


def test_convert_compiles_in_torch():
    torch = pytest.importorskip("torch")
    compiled, x = torch.compile(convert, backend="eager", fullgraph=True), torch.ones(3)
    assert_exact(compiled(x, "Bohr", "A"), x * BOHR)
    assert_exact(compiled(x, "nm", "A"), x * 10)


def test_jax_arrays_and_tracers():
    jax = pytest.importorskip("jax")
    types, positions, cell, pbc = map(jax.numpy.asarray, system().values())

    def energy(positions, cell):
        validate_system(types, positions, cell, pbc)
        return convert(positions, "Bohr", "A").sum()

    eager = convert(positions, "Bohr", "A")
    assert isinstance(eager, jax.Array)
    assert_exact(eager, jax.jit(lambda x: convert(x, "Bohr", "A"))(positions))
    assert_exact(jax.grad(energy, (0, 1))(positions, cell)[0], np.full((ATOMS, 3), BOHR, np.float32))
    with pytest.raises(kk.UnsupportedError, match="JAX"):
        jax.jit(energy)(positions, cell)


def test_mlx_arrays():
    mx = pytest.importorskip("mlx.core")
    types, positions, cell, pbc = map(mx.array, system().values())

    def energy(positions):
        validate_system(types, positions, cell, pbc)
        return convert(positions, "Bohr", "A").sum()

    assert_exact(mx.grad(energy)(positions), np.full((ATOMS, 3), BOHR, np.float32))
    assert_exact(convert(positions, "Bohr", "A"), system()["positions"] * BOHR)


@pytest.mark.gpu
def test_a_check_waits_for_the_stream_that_makes_its_data():
    torch, _ = torch_on(kk.device("cuda"))
    types = torch.ones(1000, dtype=torch.int32, device="cuda")
    check_atomic_types(types, [1])
    with torch.cuda.stream(torch.cuda.Stream()), pytest.raises(ValidationError, match="row 0 of types is 2"):
        torch.cuda._sleep(100_000_000)
        check_atomic_types(types.add_(1), [1])


@pytest.mark.gpu
def test_a_check_cannot_pass_by_being_captured():
    torch, _ = torch_on(kk.device("cuda"))
    x, graph = torch.ones(10, device="cuda"), torch.cuda.CUDAGraph()
    assert ops.equal(x, x) and convert(x, "", "", out=x) is x
    with torch.cuda.graph(graph):
        with pytest.raises(kk.LaunchError, match="captured"):
            ops.equal(x, x)
        convert(x, "nm", "A", out=x)
    graph.replay()
    assert x.tolist() == [10] * 10 and ops.equal(x, x)


def test_the_example(device, capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "system_check.py"))["main"](device)
    printed = capsys.readouterr().out
    assert f"32 atoms and 384 pairs on {device} are valid" in printed
    for refusal in ("row 2 of cell", "row 100 of vectors", "row 0 of types is 29", "'MeV'"):
        assert refusal in printed
