"""kernelkit.testing."""

import dataclasses
import re

import ml_dtypes
import numpy as np
import pytest

import kernelkit as kk
from kernelkit.testing import assert_close, assert_exact, assert_parity, pattern

pytest_plugins = ["pytester"]

FLOATS = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
NAN, INF = float("nan"), float("inf")


def failure(check, *args, **options):
    with pytest.raises(AssertionError) as caught:
        check(*args, **options)
    return str(caught.value)


def stepped(values, steps):
    return (values.view(f"i{values.itemsize}") + steps).view(values.dtype)


@dataclasses.dataclass(frozen=True)
class Box:
    content: object


def test_a_failure_shows_the_worst_element_and_the_count():
    want = np.ones((3, 4), np.float32)
    got = want.copy()
    got[0, 1], got[2, 3] = 1.25, 1.5
    assert failure(assert_close, (None, got), (None, want)).splitlines() == [
        "[1]: 2 of 12 elements differ (rtol=1e-05, atol=1e-05); the first is at (0, 1)",
        "  worst at (2, 3): 4,194,304 ULPs apart",
        "  got  1.5 (float32)",
        "  want 1.0 (float32)",
    ]


def test_the_worst_is_the_furthest_outside_its_own_tolerance():
    assert "worst at (1,)" in failure(assert_close, np.array([1100.0, 2]), np.array([1000.0, 1]), rtol=0.01)


@pytest.mark.parametrize("dtype", FLOATS)
def test_ulps_are_counted_across_binades_subnormals_and_zero(dtype):
    tiny = ml_dtypes.finfo(dtype).smallest_subnormal
    want = np.array([0, tiny, ml_dtypes.finfo(dtype).smallest_normal, 1, -2], dtype)
    want[2:] = stepped(want[2:], -1)
    assert_close(stepped(want, 3), want, ulps=3)
    assert re.search(r"5 of 5 .*: 3 ULPs", failure(assert_close, stepped(want, 3), want, ulps=2), re.DOTALL)
    assert " 2 ULPs" in failure(assert_close, -want[1:2], want[1:2], ulps=1)
    assert " 1 ULPs" in failure(assert_exact, stepped(want, 1), want)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_default_tolerance_is_that_of_the_coarser_dtype(dtype):
    want = pattern(500, "float64", low=1, high=9)
    assert_close(want.astype(dtype), want)
    assert_close(want, want.astype(dtype))
    assert_close(want.astype(np.float32).astype(dtype), want.astype(np.float32), ulps=0)
    off = 1 + max(4 * float(ml_dtypes.finfo(dtype).eps), 1e-11 if dtype == "float64" else 1e-4)
    assert "500 of 500" in failure(assert_close, (want * off).astype(dtype), want)


def test_one_tolerance_turns_the_defaults_off():
    assert "(rtol=0.1)" in failure(assert_close, np.float32(1e-9), np.float32(0), rtol=0.1)
    assert "1.25 ULPs" in failure(assert_close, np.float16(1), 1 + 1.25 / 1024, ulps=1)
    assert_close(1.5, 1.0, rtol=0.25, atol=0.25)


@pytest.mark.parametrize("dtype", [*FLOATS, "complex64"])
def test_a_nan_never_matches_a_number(dtype):
    nan, one = np.array([1, NAN], dtype), np.array([1, 1], dtype)
    assert_close(nan, nan)
    for got, want in [(nan, one), (one, nan), (nan, [1, 1e30])]:
        assert "1 with a NaN on one side" in failure(assert_close, got, want, rtol=1e300, atol=1e300, ulps=1e300)
        assert "worst at (1,)" in failure(assert_exact, got, want)


def test_infinities():
    assert_close(np.array([INF, -INF]), [INF, -INF])
    assert_close(np.float16([INF, -INF]), np.array([65520.0, -1e9]))
    for got, want in [(INF, -INF), (65504, INF), (INF, 65519.0), (INF, -1e9), (INF, NAN), (INF, np.float16(65504))]:
        assert "1 of 1" in failure(assert_close, np.float16(got), want, rtol=1, ulps=5)
    assert "1 of 1" in failure(assert_close, complex(INF, 1), complex(INF, 2))


def test_only_exactness_tells_zeros_and_nans_apart():
    assert_close(np.float32(-0.0), np.float32(0), ulps=0)
    assert "-0.0 (float32, 0x80000000)" in failure(assert_exact, np.float32(-0.0), 0)
    nan = np.array([NAN], np.float32)
    assert_exact(nan, nan)
    assert_close(stepped(nan, 1), nan)
    assert "0x7fc00001" in failure(assert_exact, stepped(nan, 1), nan)


@pytest.mark.parametrize("check", [assert_close, assert_exact])
def test_integers_and_bools_are_exact(check):
    big = np.array([2**63 - 1, -(2**63)])
    check(big, [2**63 - 1, -(2**63)])
    assert ": 1 ULPs" in failure(check, big, big - [1, 0])
    assert f"{2**64 - 1:,} ULPs" in failure(check, big, big[::-1])
    assert f"{2**64:,} ULPs" in failure(check, np.uint64(2**64 - 1), -1)
    assert "got  True" in failure(check, np.array([True, False]), np.array([False, False]))
    check(np.array([-8, 7], ml_dtypes.int4), [-8, 7])


def test_integers_take_tolerances():
    assert_close(np.int8([127, -128]), np.int64([128, -129]), ulps=1)
    assert "1 of 2" in failure(assert_close, np.uint8([0, 5]), np.uint8([255, 6]), atol=1)


def test_nothing_overflows_near_the_largest_number():
    for got, want, rtol in ((0j, 1.5e308 + 1.5e308j, 1e-12), (1e308, -1e308, 1.9)):
        with pytest.raises(AssertionError, match="1 of 1"):
            assert_close(np.array([got]), np.array([want]), rtol=rtol)
    assert_close(np.array([1e308]), np.array([-1e308]), rtol=2)


def test_lists_keep_every_bit_of_their_integers():
    got = np.array([2**63 + 1, 1], np.uint64)
    assert_exact(got, [2**63 + 1, 1])
    for want, words in (([2**63, 1], "1 of 2"), ([[1], [1, 2]], "different lengths")):
        with pytest.raises(AssertionError, match=words):
            assert_exact(got, want)


def test_complex_parts_are_measured_against_the_modulus():
    assert_close(np.complex64(1000 + 1e-3j), 1000)
    assert "got  (1+2j)" in failure(assert_close, np.complex64(1 + 2j), np.complex128(1 - 2j))


@pytest.mark.parametrize("check", [assert_close, assert_exact])
@pytest.mark.parametrize(
    ("got", "want", "message"),
    [
        (np.ones((2, 1)), np.ones(2), "got shape (2, 1), want (2,)"),
        (np.ones(2), np.array(1.0), "got shape (2,), want ()"),
        (np.ones(0), np.ones((0, 3)), "got shape (0,), want (0, 3)"),
        (np.ones(2), np.ones(2, np.int32), "got dtype float64, want int32"),
        (np.ones(2, np.int32), 1.5, "got dtype int32, want float64"),
        ((1, 2), (1, 2, 3), "got a tuple of 2, want a tuple of 3"),
        ({"a": 1}, {"b": 1}, "got the keys ['a'], want the keys ['b']"),
        ({"a": [None]}, {"a": [np.ones(1)]}, "['a'][0]: got None, want an array"),
        (np.ones((1, 1)), (np.ones(1),), "got an array, want a tuple of 1"),
        (Box(1), Box(2), ".content: 1 of 1"),
        (np.zeros(2, "f4,i4"), np.array([(0, 0), (0, 1)], "f4,i4"), "['f1']: 1 of 2"),
    ],
)
def test_mismatched_structure(check, got, want, message):
    check(got, got)
    assert failure(check, got, want).startswith(message)


def test_exactness_needs_one_dtype_but_not_one_layout():
    assert failure(assert_exact, np.ones(1, "f4"), np.ones(1)) == "got dtype float32, want float64"
    x = pattern((3, 4), "float32")
    assert_exact(np.asfortranarray(x), x.astype(">f4"))
    assert_exact(np.float32([0.1, 2]), [0.1, 2])
    assert_exact(x.astype(np.longdouble), x.astype(np.longdouble) * 1)


@pytest.mark.parametrize("library", ["torch", "jax.numpy", "mlx.core"])
def test_arrays_of_other_libraries(library):
    module = pytest.importorskip(library)
    x = module.arange(6, dtype=module.bfloat16).reshape(2, 3).T
    want = np.arange(6).reshape(2, 3).T.astype(ml_dtypes.bfloat16)
    assert_exact(x, want)
    assert "6 of 6" in failure(assert_close, want, x + 1)
    assert pattern(2, module.bfloat16).dtype == want.dtype
    if library == "torch":
        assert_exact(module.tensor([1j], requires_grad=True).conj(), [complex(0, -1)])


@pytest.mark.parametrize(
    "call",
    [
        lambda: assert_close(1.0, 1.0, rtol=-1),
        lambda: assert_close(1.0, 1.0, atol=NAN),
        lambda: assert_close(1.0, 1.0, ulps="1"),
        lambda: assert_close("a", "a"),
        lambda: assert_exact(object, object),
        lambda: assert_close(np.ma.array([1.0]), [1.0]),
        lambda: pattern(-1, "float32"),
        lambda: pattern(1, "float33"),
        lambda: pattern(1, "float32", seed=0.5),
        lambda: pattern(1, "float32", high=INF),
        lambda: pattern(1, "float32", low=2),
        lambda: pattern(1, "int32", low=0.2, high=0.8),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(kk.ArgumentError):
        call()


def test_pattern_is_splitmix64():
    def splitmix(state, position):
        z = (state + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    assert splitmix(0, 0) == 0xE220A8397B1DCDAF
    bits = [splitmix(splitmix(7, 0), position) for position in range(70_000)]
    assert pattern(70_000, "uint64", seed=7, low=0, high=2**64 - 1).tolist() == bits
    assert pattern(70_000, "int8", seed=7).tolist() == [each % 3 - 1 for each in bits]
    reals = np.array([(each >> 11) / 2**52 - 1 for each in bits])
    assert_exact(pattern((700, 100), "float64", seed=7), reals.reshape(700, 100))
    assert_exact(pattern(70_000, "float16", seed=7), reals.astype(np.float16))
    assert_exact(pattern(35_000, "complex64", seed=7), reals.astype(np.float32).view(np.complex64))


@pytest.mark.parametrize("dtype", FLOATS)
def test_pattern_stays_within_bounds_that_the_dtype_lacks(dtype):
    values = pattern(5000, dtype, low=0.1, high=0.7).astype(float)
    assert 0.1 <= values.min() < 0.12 and 0.6 < values.max() <= 0.7
    assert np.isfinite(pattern(100, dtype, low=-1e308, high=1e308).astype(float)).all()
    with pytest.raises(kk.ArgumentError, match="finite"):
        pattern(3, dtype, low=0, high=10**400)


def test_pattern_of_other_shapes_and_kinds():
    assert set(pattern(100, bool).tolist()) == set(pattern(100, "uint8").tolist()) == {0, 1}
    assert pattern((), "float32").shape == () and pattern((0, 3), "int32").shape == (0, 3)
    assert (pattern(100, "float32", seed=1) != pattern(100, "float32", seed=2)).all()


ADD = kk.kernel("""
kernel void add(const device float* x, device float* y, constant long& x_step, constant long& y_step,
                uint i [[thread_position_in_grid]]) { y[i * y_step] += x[i * x_step]; }""")


def add(x, y):
    ADD(kk.strided(x), kk.strided(y), *x.strides, *y.strides, threads=len(y))


def add_in_numpy(x, y):
    y += x


@pytest.mark.metal
def test_parity_keeps_strides_and_overlaps_and_leaves_the_arguments_alone():
    seen = []

    def run(x, y, whole):
        seen.append((x.device, x.strides, y.strides))
        add(x, y)

    whole = pattern(41, "float32")
    assert_parity(run, lambda x, y, whole: add_in_numpy(x, y), whole[39::-2], whole[2::2], whole)
    assert seen == [(device, (-2,), (2,)) for device in kk.devices()]
    assert_exact(whole, pattern(41, "float32"))


@pytest.mark.any_language
def test_parity_takes_nested_repeated_and_odd_arguments_from_any_device(device):
    def run(box, parts, number):
        assert box.content is parts["same"][0]
        return parts, number

    x = kk.asarray(pattern((2, 3), "bfloat16"), device)
    odd = [np.ones((0, 2)), np.array(3), np.ones(2, "f4,i4"), np.broadcast_to(np.float16(2), (3, 2)), None]
    assert_parity(run, run, Box(x), {"same": (x,), "odd": odd}, np.float32(2))


def test_parity_names_the_device_and_what_differs():
    x, y = pattern(8, "float32"), pattern(8, "float32", seed=1)
    assert "on cpu, args[1]: 8 of 8" in failure(assert_parity, add, lambda x, y: add_in_numpy(-x, y), x, y)
    assert "args[1], which the reference leaves alone" in failure(assert_parity, add, lambda x, y: None, x, y)
    assert "on cpu, result: got None" in failure(assert_parity, add, np.add, x, y)


def test_parity_says_which_devices_refused(monkeypatch):
    answers = [kk.UnsupportedError("no textures"), None, kk.UnsupportedError("a"), kk.UnsupportedError("b"), KeyError()]

    def run():
        if error := answers.pop(0):
            raise error

    monkeypatch.setattr(kk, "devices", lambda: [kk.device("cpu")] * 2)
    with pytest.warns(UserWarning, match="cpu refused: no textures"):
        assert_parity(run, lambda: None)
    assert failure(assert_parity, run, lambda: None) == "no device ran it\ncpu refused: a\ncpu refused: b"
    with pytest.raises(KeyError, match="running on cpu"):
        assert_parity(run, lambda: None)


def test_the_fixture_gives_every_device_unless_a_test_chooses(pytester):
    pytester.makepyfile("""
        import pytest, kernelkit as kk
        seen = []

        @pytest.fixture(scope="module")
        def array(kk_device):
            return kk.zeros(1, "int32", device=kk_device)

        def test_each(array):
            seen.append(array.device)

        @pytest.mark.parametrize("kk_device", ["cuda:99"], indirect=True)
        def test_absent(kk_device):
            pass

        def test_all_were_seen():
            assert seen == kk.devices()
    """)
    result = pytester.runpytest_subprocess("-v")
    result.stdout.fnmatch_lines(["*test_each?cpu? PASSED*", "*test_all_were_seen PASSED*", "*DeviceError*cuda:99*"])
    assert result.parseoutcomes()["errors"] == 1


def test_the_plugin_costs_nothing_unless_it_is_used(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile("""
        import sys

        def test_imports():
            assert "kernelkit.testing._plugin" in sys.modules
            assert not {"numpy", "kernelkit._backends.cuda.driver", "kernelkit._backends.metal.api"} & set(sys.modules)
    """)
    pytester.runpytest_subprocess("-p", "kernelkit").assert_outcomes(passed=1)
