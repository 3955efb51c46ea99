"""ops.causal_conv, against a float64 reference that joins the inputs and slides over them."""

import ml_dtypes
import numpy as np
import pytest
from placing import on, placed, scattered, torch_on
from recurrences import lattice

import kernelkit as kk
from kernelkit.ops import _causal_conv, _sequences, causal_conv
from kernelkit.testing import assert_close, assert_exact, pattern

NAN = float("nan")
LONG = 11  # more taps than registers hold
WIDE = 136  # channels: whole runs on every device, and on the CPU a ragged one too


@pytest.fixture
def also_compiled_by_nvrtc():
    """The CPU's tiling is never launched on a GPU. The test below compiles the one that is."""


@pytest.mark.parametrize(("taps", "itemsize", "element"), [(4, 2, "bfloat"), (0, 4, "float")])
def test_the_gpu_form_compiles_and_keeps_its_window_in_registers(taps, itemsize, element):
    kernel = _causal_conv._kernel(taps, itemsize, _causal_conv._ON_A_GPU)
    assert kernel.specialize(Tx=element, Tw=element, Tbias=element, Ts=element).compile("sm_90").local_bytes <= 32


def reference(x, weight, bias=None, activation=None, state=None, mask=None):
    """Gives y in float64, the last state, and the state after each token."""
    (batch, tokens, channels), taps = x.shape, weight.shape[1]
    state = np.zeros((batch, taps - 1, channels), x.dtype) if state is None else state
    y, last, after = np.zeros(x.shape), state.copy(), np.empty((tokens, *state.shape), state.dtype)
    for b, real in enumerate(np.ones((batch, tokens), bool) if mask is None else mask):
        inputs = np.concatenate([state[b].astype(float), x[b, real].astype(float)])
        u = sum(inputs[k : k + real.sum()] * weight[:, k].astype(float) for k in range(taps))
        u += 0 if bias is None else bias.astype(float)
        y[b, real] = u * np.exp(-np.logaddexp(0, -u)) if activation else u
        last[b] = inputs[real.sum() :]
        after[:, b] = inputs[np.cumsum(real)[:, None] + np.arange(taps - 1)]
    return y, last, after


def problem(batch, tokens, channels=WIDE, taps=4, dtype="float32"):
    return {
        "x": pattern((batch, tokens, channels), dtype, seed=1, low=-3, high=3),
        "weight": pattern((channels, taps), dtype, seed=2, low=-2 / taps**0.5, high=2 / taps**0.5),
        "bias": pattern(channels, dtype, seed=3),
        "state": pattern((batch, taps - 1, channels), dtype, seed=4),
        "activation": "silu",
    }


def run(device, arguments, **more):
    return [result.numpy().copy() for result in causal_conv(**on(device, arguments | more))]


def assert_right(got, want):
    """y is rounded once from a float32 sum, and states are copies."""
    assert_close(got[0], want[0], rtol=float(ml_dtypes.finfo(kk.asarray(got[0]).dtype).eps) / 2, atol=4e-6)
    assert_exact(got[1:], want[1 : len(got)])


def check(device, arguments):
    """With the state in place too, where another thread's write would show."""
    want = reference(**arguments)
    for all_states in (False, True):
        there = on(device, arguments)
        out = placed(np.full(want[0].shape, NAN, arguments["x"].dtype), device)
        got = causal_conv(**there, out=out, all_states=all_states)
        assert got[0] is out and len(got) == 2 + all_states
        assert_right(got, want)
        if "state" in there:
            assert_exact(there["state"], arguments["state"])
            in_place = causal_conv(**there, state_out=there["state"], all_states=all_states)
            assert in_place[1] is there["state"]
            assert_exact(in_place, got)


def test_a_known_answer(device):
    x, state = np.float32([1, 2]).reshape(1, 2, 1), np.float32([7, 8, 9]).reshape(1, 3, 1)
    y, state = run(device, {"x": x, "weight": np.float32([[1000, 100, 10, 1]]), "state": state})
    assert y.ravel().tolist() == [7891, 8912] and state.ravel().tolist() == [9, 1, 2]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "shape",
    [(1, 1, 64, 4), (1, 4, 64, 4), (1, 11, 96, 4), (1, 64, 64, 4), (1, 333, 64, 4), (3, 7, 64, 4), (2, 5, 32, 2)],
)
def test_the_shapes_of_ollama_whose_history_precedes_x_in_one_array(device, shape, dtype):
    batch, tokens, channels, taps = shape
    joined = lattice((batch, taps - 1 + tokens, channels), dtype, 0, 0.02, 37, 257)
    arguments = {"x": joined[:, taps - 1 :], "state": joined[:, : taps - 1], "activation": "silu"}
    arguments["weight"] = lattice((channels, taps), dtype, 0, 0.05, 13, 37)
    check(device, arguments)
    check(device, arguments | {"bias": lattice(channels, dtype, 0, 0.1, 5, 29)})


@pytest.mark.parametrize("channels", [6144, 8192, 10240, 12288])
def test_the_widths_of_real_models(device, channels):
    check(device, problem(2, 19, channels, dtype="bfloat16"))


@pytest.mark.parametrize("taps", [1, 2, 4, 7, LONG, 70])
def test_any_size(device, taps):
    for tokens in (0, 1, 2, 3, 8, 9, 16, 17, 65, 130):
        check(device, problem(2, tokens, taps=taps))
    for batch, channels in ((0, 8), (1, 0), (3, 1), (2, 13)):
        check(device, problem(batch, 21, channels, taps))


@pytest.mark.parametrize("missing", ["bias", "state", "activation"])
def test_each_optional_argument_may_be_left_out(device, missing):
    check(device, {name: each for name, each in problem(1, 1026).items() if name != missing})


def test_each_input_has_its_own_dtype(device):
    arguments = problem(2, 37)
    for name, dtype in (("x", "float16"), ("bias", "bfloat16")):
        arguments[name] = arguments[name].astype(dtype)
    check(device, arguments)
    del arguments["state"]
    y, state = run(device, arguments, state_out=np.empty((2, 3, WIDE), np.float32))
    assert y.dtype == np.float16
    assert_exact(state, arguments["x"][:, -3:].astype(np.float32))


def test_silu_at_any_input(device):
    values = [*np.linspace(-80, 80, 4088), -1e30, -200, 200, 1e30, 0, np.inf, -np.inf, NAN]
    x = np.float32(values).reshape(1, 32, 128)
    y, _ = run(device, {"x": x, "weight": np.ones((128, 1), np.float32), "activation": "silu"})
    u = x.ravel()[:-8].astype(float)
    assert_close(y.ravel()[:-8], u / (1 + np.exp(-u)), ulps=6)
    assert_close(y.ravel()[-8:], [0, 0, 200, 1e30, 0, np.inf, 0, NAN], ulps=0)


def channels_first(x, filler):
    return np.asfortranarray(x)


def within(before, after):
    def surround(x, filler):
        memory = np.pad(x, [(1, 1)] * (x.ndim - 1) + [(before, after)], constant_values=filler)
        return memory[(*[slice(1, -1)] * (x.ndim - 1), slice(before, before + x.shape[-1]))]

    return surround


@pytest.mark.parametrize(("taps", "dtype"), [(4, "bfloat16"), (4, "float32"), (LONG, "float32")])
@pytest.mark.parametrize("arrange", [scattered, channels_first, within(8, 8), within(1, 7), within(0, 1)])
def test_layouts_change_no_bit_and_nothing_around_an_array_is_used(device, arrange, taps, dtype):
    arguments = problem(2, 41, taps=taps, dtype=dtype) | {"mask": pattern((2, 41), "int8", high=9) >= 0}
    want = run(device, arguments)
    arguments |= {"out": np.zeros_like(want[0]), "state_out": np.zeros_like(want[1])}
    moved = {name: arrange(each, NAN) for name, each in arguments.items() if name != "activation"}
    for change in [moved, *({name: each} for name, each in moved.items())]:
        assert_exact(run(device, arguments | change), want)


@pytest.mark.metal
def test_nothing_is_written_around_the_results():
    memory = np.full((2, 30, 160), 7, np.float32)
    arguments = problem(2, 20, 133)
    cuts = np.s_[:, 1:21, 8:141], np.s_[:, 23:26, 8:141]

    def into_views(x, weight, bias, state, out, state_out, whole):
        causal_conv(x, weight, bias, activation="silu", state=state, state_out=state_out, out=out)
        assert (whole.numpy() == 7).sum() == memory.size - 2 * 23 * 133

    def by_reference(x, weight, bias, state, out, state_out, whole):
        out[...], state_out[...], _ = reference(x, weight, bias, "silu", state)

    del arguments["activation"]
    kk.testing.assert_parity(into_views, by_reference, *arguments.values(), *(memory[cut] for cut in cuts), memory)


def test_broadcast_inputs(device):
    arguments = problem(3, 20)
    for name in ("x", "weight", "bias"):
        arguments[name] = np.broadcast_to(arguments[name][:1].copy(), arguments[name].shape)
    check(device, arguments)


def masks(tokens):
    t = np.arange(tokens)
    rows = [t >= 0, t < 0, t < 2, t < 70, t >= 70, t >= tokens - 1, t % 2 == 0, t % 37 == 5, (t < 1) | (t > 100)]
    return np.array([*rows, t % 23 != 22, pattern(tokens, bool)])


@pytest.mark.parametrize("taps", [1, 4, 7, LONG])
def test_a_masked_token_is_skipped_wherever_it_stands(device, taps):
    mask = masks(150)
    arguments = problem(*mask.shape, taps=taps)
    arguments["x"][~mask] = NAN
    check(device, arguments | {"mask": mask})
    y, state = run(device, arguments, mask=mask)
    assert_exact(y[~mask], 0)
    for b, real in enumerate(mask):
        alone = run(device, arguments, x=arguments["x"][b, real][None], state=arguments["state"][b : b + 1])
        assert_exact(alone, [y[b, real][None], state[b : b + 1]])


@pytest.mark.parametrize(("taps", "dtype"), [(4, "bfloat16"), (4, "float32"), (LONG, "float32")])
def test_steps_equal_one_call(device, taps, dtype):
    arguments = problem(2, 40, taps=taps, dtype=dtype)
    y, _, after = run(device, arguments, all_states=True)
    assert_exact(run(device, arguments), [y, after[-1]])
    there = on(device, arguments)
    for t in range(40):
        there["x"] = placed(arguments["x"][:, t : t + 1], device)
        assert_exact(causal_conv(**there, state_out=there["state"]), (y[:, t : t + 1], after[t]))


def test_a_state_in_place_under_many_threads(device):
    mask = np.arange(700) >= np.array([0, 0, 63, 500, 698, 699])[:, None]
    arguments = problem(6, 700, 4096 if device.kind == "cuda" else 256, dtype="bfloat16") | {"mask": mask}
    want = run(device, arguments)
    assert_right(want, reference(**arguments))
    there = on(device, arguments)
    for _ in range(5):
        there["state"].copy_from(arguments["state"])
        assert_exact(causal_conv(**there, state_out=there["state"]), want)


@pytest.mark.parametrize("taps", [4, LONG])
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("index", ["int32", "int64"])
@pytest.mark.parametrize("bounds", [(0, 1, 1, 3, 64, 65, 128, 200), (20, 32, 32, 32, 33, 35, 110, 150), (0,) * 8])
def test_packed_sequences_in_a_pool(device, bounds, index, masked, taps):
    arguments, pool = problem(1, 200, taps=taps), pattern((9, taps - 1, WIDE), "float32", seed=5)
    rows, resumes = np.array([3, 0, 8, -1, 5, 1, 9], index), np.array([1, 0, 1, 1, 1, 0, 1], bool)
    rows = np.roll(rows, 3 * masked)  # so that each length is live in some case
    mask = pattern((1, 200), bool) if masked else np.ones((1, 200), bool)
    pool[[row for row in rows[~resumes] if 0 <= row < 9]] = NAN
    y, last, after = np.zeros((1, 200, WIDE)), pool.copy(), np.zeros((200, 1, taps - 1, WIDE), np.float32)
    for row, resume, span in zip(rows, resumes, map(slice, bounds, bounds[1:]), strict=True):
        if 0 <= row < 9:
            part = {"x": arguments["x"][:, span], "state": pool[row : row + 1] if resume else None}
            y[:, span], last[row : row + 1], after[span] = reference(**arguments | part, mask=mask[:, span])
    options = {"cu_seqlens": np.array(bounds, index), "state_indices": rows, "has_state": resumes}
    options |= {"state": pool, "mask": mask if masked else None, "out": np.full_like(arguments["x"], NAN)}
    for all_states in (False, True):
        there = on(device, arguments | options)
        got = causal_conv(**there, all_states=all_states)
        assert got[1] is there["state"]
        assert_right(got, (y, last, after))


def test_packed_sequences_equal_a_batch(device):
    arguments = problem(5, 27)
    y, state = run(device, arguments)
    packed = run(device, arguments, x=arguments["x"].reshape(1, -1, WIDE), cu_seqlens=np.arange(6) * 27)
    assert_exact(packed, [y.reshape(1, -1, WIDE), state])
    assert_exact(run(device, arguments, x=y[:1], state=None, cu_seqlens=np.array([9]))[0], 0)


def test_a_pool_for_a_batch(device):
    arguments, pool = problem(4, 30), pattern((5, 3, WIDE), "float32", seed=5)
    want, rows = reference(**arguments | {"state": pool[[4, 0, 1, 0]]}), np.array([4, -1, 1, 2**40])
    got = run(device, arguments, state=pool, state_indices=rows)
    want[0][[1, 3]], pool[[4, 1]] = 0, want[1][[0, 2]]
    assert_right(got, (want[0], pool))


def test_boundaries_out_of_range_are_clamped(device):
    arguments = problem(1, 50) | {"state": None}
    want = run(device, arguments, cu_seqlens=np.array([0, 20, 50, 50]))
    assert_exact(run(device, arguments, cu_seqlens=np.array([-(2**62), 20, 2**40, 2**62])), want)


def test_no_batch_size_length_or_layout_compiles_again(device):
    run(device, problem(1, 1))
    before = kk.cache.info()
    for batch, tokens in ((3, 1), (1, 2), (5, 301)):
        arguments = problem(batch, tokens)
        run(device, arguments, x=np.asfortranarray(arguments["x"]), mask=np.ones((batch, tokens), bool))
    assert (kk.cache.info().compiles, kk.cache.info().hits) == (before.compiles, before.hits)


def test_a_step_in_place_allocates_nothing(device, monkeypatch):
    there = on(device, problem(2, 1) | {"out": np.empty((2, 1, WIDE), np.float32)})
    for module in (kk, _sequences):
        monkeypatch.delattr(module, "empty")
    in_use = device.memory().in_use
    results = causal_conv(**there, state_out=there["state"])
    assert device.memory().in_use <= in_use and results == (there["out"], there["state"])


def test_tensors_give_tensors(device):
    torch, name = torch_on(device)
    x, weight = (torch.from_numpy(problem(2, 33)[each]).to(name) for each in ("x", "weight"))
    first = x.mT.contiguous()
    y, state = causal_conv(first.mT, weight)
    assert (type(y), y.device, type(state)) == (torch.Tensor, x.device, torch.Tensor)
    want = torch.nn.functional.conv1d(first.cpu().double(), weight.cpu().double()[:, None], padding=3, groups=WIDE)
    assert_right((y, state), (want[..., :33].mT, x[:, -3:]))


@pytest.mark.parametrize("library", ["numpy", "jax.numpy", "mlx.core"])
def test_results_are_of_the_library_of_x(library):
    module, arguments = pytest.importorskip(library), problem(2, 9)
    theirs = {name: each if name == "activation" else module.array(each) for name, each in arguments.items()}
    got = causal_conv(**theirs)
    assert {type(each) for each in got} == {type(theirs["x"])}
    assert_right(got, reference(**arguments))


@pytest.mark.gpu
@pytest.mark.parametrize("tokens_first", [True, False])
def test_offsets_past_32_bits(tokens_first):
    torch, name = torch_on(kk.device("cuda"))
    tokens, channels = 2**19 + 100, 8192
    x = torch.empty((1, tokens, channels) if tokens_first else (1, channels, tokens), dtype=torch.bfloat16, device=name)
    x = x.normal_() if tokens_first else x.normal_().mT
    weight = pattern((channels, 4), "bfloat16")
    y, state = causal_conv(x, kk.asarray(weight, name), activation="silu")
    assert_exact(state, x[:, -3:].contiguous())
    for start in (3, 2**18 - 50, tokens - 150):
        inputs = kk.asarray(x[:, start - 3 : start + 150].cpu()).numpy()
        want = reference(inputs[:, 3:], weight, activation="silu", state=inputs[:, :3])
        assert_right([y[:, start : start + 150].cpu()], want[:1])


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": zeros(5, 8)}, r"x must have the shape \[B, T, C\]"),
        ({"x": zeros(2, 5, 8, dtype="float64")}, "x must be float32, float16 or bfloat16, not float64"),
        ({"x": [1.0]}, "x: expected an array"),
        ({"weight": zeros(4, 8)}, r"weight must have the shape \[C, K\] = \[8, K\], not \[4, 8\]"),
        ({"weight": zeros(8, 0)}, "weight .* K at least 1"),
        ({"bias": zeros(7)}, "bias must have the shape"),
        ({"activation": "relu"}, "activation must be None or 'silu', not 'relu'"),
        ({"activation": ["silu"]}, "activation must be"),
        ({"state": zeros(2, 4, 8)}, r"state must have the shape \[B, K-1, C\] = \[2, 3, 8\]"),
        ({"state": zeros(2, 3, 8, dtype="int32")}, "state must be float32, float16 or bfloat16"),
        ({"state_out": zeros(2, 3, 8, dtype="float16")}, "state_out must be float32"),
        ({"mask": zeros(2, 5)}, "mask must be bool"),
        ({"cu_seqlens": np.array([0, 5])}, "B must be 1"),
        ({"state_indices": np.array([0, 1, 2])}, "state_indices must have the shape"),
        ({"out": zeros(2, 5, 8, dtype="float16")}, "out must be float32"),
        ({"out": np.broadcast_to(zeros(8), (2, 5, 8))}, "out"),
        (lambda given: {"out": given["x"]}, "out is written, so it must not overlap x"),
        (lambda given: {"state_out": given["x"][:, -3:]}, "state_out is written, so it must not overlap x"),
        (lambda given: {"state_out": given["state"][::-1]}, "state_out may be state itself"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(change, message):
    arguments = problem(2, 5, 8)
    change = change(arguments) if callable(change) else change
    with pytest.raises(kk.ArgumentError, match=f"causal_conv.*{message}"):
        causal_conv(**arguments | {"state_out": arguments["state"]} | change)
    assert_exact(arguments["state"], problem(2, 5, 8)["state"])


def test_arrays_on_two_devices(device):
    if device.kind == "cpu":
        pytest.skip("needs a second device")
    arguments = problem(1, 2)
    with pytest.raises(kk.ArgumentError, match=f"weight must be on {device}"):
        causal_conv(placed(arguments["x"], device), arguments["weight"])
