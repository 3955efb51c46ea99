"""What the scans compute."""

import ml_dtypes
import numpy as np
import pytest
from placing import on, placed, scattered
from recurrences import DELTA, FUSED, LAYERS, MAMBA, Layer, by_token, cut, every_op, lattice, sigmoid, softplus
from recurrences import also_compiled_by_nvrtc as also_compiled_by_nvrtc

import kernelkit as kk
from kernelkit import ops
from kernelkit.ops import _scans
from kernelkit.testing import assert_close, assert_exact


def check(layer, device, inputs, state):
    """A narrow result is the float32 one rounded once: half a ULP, and a little for float32's own error."""
    y, last = layer.run(device, inputs, state=state)
    want_y, want_last, _ = layer.expected(inputs, state)
    assert_close(y, want_y, **{"ulps": 0.55, "atol": 1e-5} if y.itemsize == 2 else {})
    assert_close(last, want_last)
    return y, last


@pytest.mark.parametrize(
    "layer",
    [
        *(Layer("gated_delta_fused", 16, heads, 128, 128, "bfloat16") for heads in (16, 48, 64)),  # Qwen3.5
        Layer("gated_delta", 16, 32, 128, 128, "bfloat16"),  # Qwen3-Next
        Layer("mamba2_scan", 8, 128, 64, 128, "bfloat16"),  # Nemotron-H
        Layer("mamba2_scan", 8, 64, 64, 128, "float32"),  # Nemotron 3 Nano
        Layer("mamba2_scan", 1, 24, 64, 128, "float16"),  # mamba2-130m
    ],
    ids=str,
)
def test_real_models(device, layer):
    check(layer, device, layer.inputs(2, 3), layer.state(2))


@pytest.mark.parametrize(
    "layer",
    [
        *LAYERS,
        MAMBA.but(groups=1, heads=1, height=1, width=1),
        DELTA.but(groups=3, heads=3, height=67, width=131, dtype="float16"),
        FUSED.but(groups=1, heads=2, height=3, width=1100),
    ],
    ids=str,
)
def test_sizes_that_divide_by_nothing(device, layer):
    check(layer, device, layer.inputs(3, 70), layer.state(3))


@pytest.mark.parametrize("sizes", [(16, 32, 128, 128), (4, 8, 32, 64)], ids=str)
def test_the_fused_cases_of_ollama(device, sizes):
    layer, bfloat = Layer("gated_delta_fused", *sizes), ml_dtypes.bfloat16
    key_heads, heads, height, width = sizes
    for batch, tokens in [*((1, tokens) for tokens in range(1, 12)), (3, 1), (3, 11)]:
        inputs = {
            "packed": lattice((batch, tokens, 2 * key_heads * width + heads * height), bfloat, 0.01, 0.003, 37, 257),
            "ba": lattice((batch, tokens, 2 * heads), bfloat, 0, 0.4, 13, 37),
            "dt_bias": lattice(heads, bfloat, -2.5, 0.08, 5, 29),
            "a_exp": lattice(heads, np.float32, 0.12, 0.002, 3, 19),
            "eps": width * 1e-6,
        }
        check(layer, device, inputs, lattice((batch, heads, height, width), np.float32, 0, 1e-4, 17, 101))


@pytest.mark.parametrize(("heads", "width"), [(2, 32), (4, 31)])
def test_the_mamba_cases_of_ollama(device, heads, width):
    layer = Layer("mamba2_scan", 2, heads, 2, width)
    for tokens in range(1, 5):
        inputs, state = layer.inputs(2, tokens), layer.state(2)
        assert_close(layer.run(device, inputs, state=state), layer.expected(inputs, state)[:2], atol=1e-5)


def test_a_decay_just_under_one_is_not_rounded_away(device):
    layer = Layer("gated_delta_fused", 4, 8, 32, 64, "bfloat16")
    inputs = {name: np.zeros_like(x) for name, x in layer.inputs(1, 33).items()}
    inputs |= {"dt_bias": np.zeros(8, ml_dtypes.bfloat16), "a_exp": np.full(8, 0.00434, np.float32)}
    y, state = layer.run(device, inputs, state=np.ones((1, 8, 32, 64), np.float32))
    assert_close(state, 2 ** (-0.00434 * 33), rtol=1e-5)
    assert_close(y, 0, atol=0)


def test_the_fused_op_is_gated_delta(device):
    inputs, state = FUSED.inputs(2, 6), FUSED.state(2)
    q, k, v = (
        each.reshape(2, 6, *shape)
        for each, shape in zip(np.split(inputs["packed"], [72, 144], 2), [(2, 36), (2, 36), (6, 5)], strict=True)
    )
    b, a = np.split(inputs["ba"], 2, 2)
    apart = {"q": q, "k": k, "v": v, "g": -inputs["a_exp"] * softplus(a + inputs["dt_bias"]), "beta": sigmoid(b)}
    want = DELTA.run(device, apart, state=state, l2norm=True, eps=0.5)
    assert_close(FUSED.run(device, inputs, state=state, eps=0.5), want, atol=1e-6)


def test_gated_delta_without_the_norm_and_with_a_scale(device):
    inputs = DELTA.inputs(2, 9) | {"l2norm": False}
    inputs["k"] /= 4
    check(DELTA, device, inputs, DELTA.state(2))
    check(DELTA, device, inputs | {"scale": -2}, DELTA.state(2))


@pytest.mark.parametrize("absent", [("D",), ("dt_bias",), ("D", "dt_bias")], ids=str)
def test_mamba_without_its_optional_inputs(device, absent):
    check(MAMBA, device, MAMBA.inputs(2, 4) | dict.fromkeys(absent), MAMBA.state(2))


def test_dt_limit(device):
    inputs = MAMBA.inputs(2, 9)
    limited, _ = check(MAMBA, device, inputs | {"dt_limit": (0.1, 0.3)}, MAMBA.state(2))
    assert np.abs(limited - MAMBA.run(device, inputs, state=MAMBA.state(2))[0]).max() > 0.1


@every_op
def test_each_input_has_its_own_dtype(device, layer):
    inputs, dtypes = layer.inputs(2, 4), [np.float16, ml_dtypes.bfloat16, ml_dtypes.bfloat16, np.float32] * 2
    inputs |= {name: x.astype(to) for (name, x), to in zip(inputs.items(), dtypes, strict=False) if name != "l2norm"}
    y, state = check(layer, device, inputs, layer.state(2))
    values = next(inputs[name] for name in ("x", "v", "packed") if name in inputs)
    assert (y.dtype, state.dtype) == (values.dtype, np.float32)


@pytest.mark.parametrize("layer", [MAMBA, FUSED], ids=str)
def test_gates_far_from_zero(device, layer):
    inputs = layer.inputs(1, 8)
    logits = np.array([-np.inf, -1e30, -100, -20, 20, 100, 1e4, 0], np.float32)[:, None]
    inputs["dt" if layer is MAMBA else "ba"][0] = logits
    y, state = layer.run(device, inputs, state=layer.state(1))
    want_y, want_state, _ = layer.expected(inputs, layer.state(1))
    largest = np.abs(want_y).max((2, 3), keepdims=True)  # of each token, since a step of 10,000 scales all its terms
    assert_close((y / largest).astype(np.float32), want_y / largest)
    assert_close(state, want_state)


@every_op
def test_a_nan_reaches_its_own_head_and_no_other(device, layer):
    inputs = layer.inputs(2, 3)
    next(inputs[name] for name in ("dt", "g", "ba") if name in inputs)[1, 1, -1] = np.nan
    y, state = layer.run(device, inputs, state=layer.state(2))
    poisoned = np.zeros(y.shape, bool)
    poisoned[1, 1:, -1] = True
    assert_exact(np.isnan(y), poisoned)
    assert np.isnan(state[1, -1]).all() and np.isnan(state).sum() == state[1, -1].size


@every_op
def test_a_batch_row_equals_its_solo_run(device, layer):
    inputs, state = layer.inputs(3, 5), layer.state(3)
    y, last = layer.run(device, inputs, state=state)
    for row in (np.s_[b : b + 1] for b in range(3)):
        assert_exact(layer.run(device, cut(inputs, row), state=state[row]), (y[row], last[row]))


@every_op
def test_steps_one_at_a_time_equal_one_call(device, layer):
    inputs, state = layer.inputs(2, 7), layer.state(2)
    y, last = layer.run(device, inputs, state=state)
    for token in (np.s_[:, t : t + 1] for t in range(7)):
        step, state = layer.run(device, cut(inputs, token), state=state)
        assert_exact(step, y[token])
    assert_exact(state, last)


@pytest.mark.parametrize("layer", [MAMBA, DELTA], ids=str)
def test_no_state_means_zeros(device, layer):
    inputs = layer.inputs(2, 3)
    assert_close(layer.run(device, inputs), layer.expected(inputs, 0 * layer.state(2))[:2])


@every_op
def test_no_tokens_and_no_batch(device, layer):
    y, state = layer.run(device, layer.inputs(2, 0), state=layer.state(2))
    assert y.shape == (2, 0, 6, 5)
    assert_exact(state, layer.state(2))
    y, state = layer.run(device, layer.inputs(0, 3), state=layer.state(0))
    assert (y.shape, state.shape) == ((0, 3, 6, 5), (0, 6, 5, 36))


def test_a_state_without_columns(device):
    inputs = (layer := MAMBA.but(width=0)).inputs(2, 3)
    assert_exact(layer.run(device, inputs)[0], inputs["D"][:, None] * inputs["x"])


@every_op
def test_any_strides_with_nan_between_the_elements(device, layer):
    inputs, state = layer.inputs(2, 4), layer.state(2)
    want = layer.run(device, inputs, state=state)
    apart = {name: scattered(x, np.nan) if isinstance(x, np.ndarray) else x for name, x in inputs.items()}
    out, state_out = (placed(scattered(np.zeros_like(each), 7), device) for each in want)
    results = layer.op(**on(device, apart | {"state": scattered(state, np.nan)}), out=out, state_out=state_out)
    assert results[0] is out and results[1] is state_out
    assert_exact(results, want)


@pytest.mark.parametrize("name", ["packed", "ba"])
def test_strided_parts_of_one_element_each(device, name):
    inputs = (layer := FUSED.but(groups=1, heads=1, height=1, width=1)).inputs(2, 3)
    check(layer, device, inputs | {name: scattered(inputs[name], np.nan)}, layer.state(2))


def test_inputs_that_are_broadcast(device):
    inputs = MAMBA.inputs(2, 4)
    shared = {name: np.broadcast_to(inputs[name][:1, :, :1], inputs[name].shape) for name in ("B", "dt")}
    check(MAMBA, device, inputs | shared, np.broadcast_to(MAMBA.state(1), (2, 6, 5, 36)))


def amid_nan(x, before, gap):
    """With `before` elements ahead of it in memory, and `gap` after each entry of its first axis."""
    memory = np.full(before + len(x) * (x[0].size + gap) + 64, np.nan, x.dtype)
    view = memory[before:-64].reshape(len(x), -1)[:, : x[0].size].reshape(x.shape)
    view[...] = x
    return view


@every_op
@pytest.mark.parametrize(("before", "gap"), [(64, 0), (64, 64), (1, 0), (2, 4), (4, 1)])
def test_any_alignment_with_nan_beyond_the_ends(device, layer, before, gap):
    inputs, state = layer.inputs(2, 1), layer.state(2)
    want = layer.run(device, inputs, state=state)
    for name in by_token(inputs):
        assert_exact(layer.run(device, inputs | {name: amid_nan(inputs[name], before, gap)}, state=state), want)
    assert_exact(layer.run(device, inputs, state=amid_nan(state, before, gap)), want)
    assert_exact(layer.run(device, inputs, state=state, state_out=amid_nan(state, before, gap)), want)


@every_op
def test_batch_size_and_length_cause_no_compile(device, layer):
    def builds():
        return kk.cache.info().compiles + kk.cache.info().hits

    layer.run(device, layer.inputs(1, 1), state=layer.state(1))
    before, longer = builds(), layer.inputs(5, 40)
    for batch, tokens in ((1, 2), (2, 1), (5, 33), (3, 0), (0, 3)):
        layer.run(device, layer.inputs(batch, tokens), state=layer.state(batch))
        layer.run(device, cut(longer, np.s_[:batch, 1 : 1 + tokens]), state=layer.state(batch))
    assert builds() == before


def test_more_sequences_than_a_grid_has_along_y(device):
    layer = MAMBA.but(groups=1, heads=1, height=1, width=1)
    count = 70_000 if device.kind != "metal" else 700  # the fake of Metal is slow
    inputs, state = layer.inputs(count, 1), layer.state(count)
    y, last = layer.run(device, inputs, state=state)
    assert_close((y[-50:], last[-50:]), layer.expected(cut(inputs, np.s_[-50:]), state[-50:])[:2])


@pytest.mark.translated
@pytest.mark.parametrize("name", ["mamba2_scan", "gated_delta_fused"])
def test_the_form_for_gpus_on_any_device(device, name, monkeypatch):
    tiling_for, layer = _scans.tiling_for, Layer(name, 1, 2, 20, 72, "bfloat16")  # no other test has these sizes
    monkeypatch.setattr(_scans, "tiling_for", lambda _, *sizes: tiling_for("cuda", *sizes))
    inputs, state = layer.inputs(2, 3), layer.state(2)
    want = check(layer, device, inputs, state)
    assert_exact(layer.run(device, inputs, state=amid_nan(state, 1, 0)), want)


@pytest.mark.parametrize("layer", [Layer(each.name, 8, 16, 64, 128, "bfloat16") for each in LAYERS], ids=str)
@pytest.mark.parametrize("is_plain", [True, False])
def test_the_form_for_gpus_keeps_its_state_in_registers(layer, is_plain, monkeypatch):
    tiling_for, compiled = _scans.tiling_for, []
    monkeypatch.setattr(_scans, "tiling_for", lambda _, *sizes: tiling_for("cuda", *sizes))
    monkeypatch.setattr(_scans.Scan, "run", lambda scan, *_: compiled.append(scan._kernel.compile("sm_90a")))
    layer = layer if is_plain else layer.but(height=61, width=125)
    state = layer.state(1) if is_plain else scattered(layer.state(1), 0)
    layer.op(**layer.inputs(1, 1), state=state, all_states=not is_plain)
    assert [(each.local_bytes, each.shared_bytes) for each in compiled] == [(0, 0)]


@pytest.mark.gpu
@every_op
def test_offsets_past_two_to_the_31(layer):
    torch, far = pytest.importorskip("torch"), 2**31 + 64
    layer = layer.but(dtype="float16")
    inputs, state = layer.inputs(2, 2), layer.state(2)
    want = layer.run(kk.device("cuda"), inputs, state=state, state_indices=np.arange(2))
    arguments = {name: torch.from_numpy(x).cuda() if isinstance(x, np.ndarray) else x for name, x in inputs.items()}
    memory, start = torch.empty(far + 8192, dtype=torch.float16, device="cuda"), 0

    def far_apart(x, axis):
        nonlocal start
        strides, start = [far if each == axis else stride for each, stride in enumerate(x.stride())], start + 1024
        return memory.as_strided(x.shape, strides, start).copy_(x)

    arguments |= {name: far_apart(arguments[name], number % 2) for number, name in enumerate(by_token(inputs))}
    pool = torch.empty(far // state[0].size + 2, *state.shape[1:], device="cuda")
    indices = torch.tensor([len(pool) - 1, 1], dtype=torch.int32, device="cuda")
    pool[indices] = torch.from_numpy(state).cuda()
    out = far_apart(torch.zeros(want[0].shape, dtype=torch.float16, device="cuda"), 1)
    layer.op(**arguments, state=pool, state_indices=indices, out=out)
    assert_exact((out, pool[indices]), want)
    del pool
    torch.cuda.empty_cache()


@pytest.mark.gpu
def test_all_states_past_two_to_the_31():
    torch, layer = pytest.importorskip("torch"), Layer("mamba2_scan", 8, 128, 64, 128)
    inputs = {name: torch.from_numpy(x).cuda() for name, x in layer.inputs(1, 2050).items()}
    _, state, history = ops.mamba2_scan(**inputs, all_states=True)
    assert history[:-1].numel() > 2**31 and state.abs().max() > 0
    assert_exact(history[-1], state)
    del history
    torch.cuda.empty_cache()
