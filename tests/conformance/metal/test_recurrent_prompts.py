"""The scans on the tensor cores. The CPU runs that kernel here too, which it otherwise never does."""

import logging

import numpy as np
import pytest
from placing import on
from recurrences import LAYERS, by_token, cut
from recurrences import also_compiled_by_nvrtc as also_compiled_by_nvrtc

import kernelkit as kk
from kernelkit.ops import _calls, _chunked, _sources
from kernelkit.testing import assert_exact

pytestmark = pytest.mark.translated
MAMBA, DELTA, FUSED = SMALL = [each.but(groups=1, heads=2, height=32, width=32, dtype="bfloat16") for each in LAYERS]
every_op = pytest.mark.parametrize("layer", SMALL, ids=str)
both_rules = pytest.mark.parametrize("layer", SMALL[:2], ids=str)


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    """The plan of each run of the chunked kernel. No plan outlives the test, or comes from another."""
    runs, run, planned = [], _chunked.ChunkedScan.run, _chunked.has_tensor_cores
    monkeypatch.setattr(_chunked, "has_tensor_cores", lambda device: device.kind == "cpu" or planned(device))
    monkeypatch.setattr(_chunked.ChunkedScan, "run", lambda *given: (runs.append(given[0]), run(*given))[1])
    _calls.forget_plans()
    yield runs
    _calls.forget_plans()


def error(got, want):
    return np.linalg.norm(got.astype(float) - want) / np.linalg.norm(want)


def check(device, layer, inputs, state, launches):
    before, (y, last) = len(launches), layer.run(device, inputs, state=state)
    want_y, want_last, _ = layer.expected(inputs, state)
    assert len(launches) == before + 1
    assert error(y, want_y) < 0.005 and error(last, want_last) < 0.005, (error(y, want_y), error(last, want_last))


@every_op
@pytest.mark.parametrize("tokens", [32, 33, 63, 64, 65, 300])
def test_lengths_around_the_edges_of_chunks(device, layer, tokens, launches):
    check(device, layer, layer.inputs(1, tokens), layer.state(1), launches)


@pytest.mark.parametrize(
    "layer",
    [
        DELTA.but(groups=1, heads=3, height=128, width=128),
        MAMBA.but(groups=2, heads=4, height=64, width=128),
        DELTA.but(heads=1, height=48, width=64),
        MAMBA.but(heads=1, height=16, width=16),
    ],
    ids=str,
)
def test_other_sizes(device, layer, launches):
    check(device, layer, layer.inputs(2, 70 if device.kind == "cpu" else 700), layer.state(2), launches)


@both_rules
@pytest.mark.parametrize("decay", ["none", "extreme", "mixed"])
@pytest.mark.parametrize("repeats", [False, True])
def test_hard_inputs(device, layer, decay, repeats, launches):
    inputs = layer.inputs(1, 200)
    if layer.name == "mamba2_scan":
        inputs["A"] = np.array({"none": [0, 0], "extreme": [-1e4, -1e30], "mixed": [-1e-3, -30]}[decay], "f4")
    else:
        logs = {"none": [0], "extreme": [-1e4, -np.inf, -40], "mixed": [0, -1e-3, 0, 0, -1e30, 0, -0.1]}[decay]
        inputs["g"][:] = np.resize(logs, 200)[:, None]
        inputs["beta"][:, :, 0] = 1
    if repeats:
        for name in ("B", "C") if layer.name == "mamba2_scan" else ("k", "q"):
            inputs[name][:] = inputs["B" if "B" in inputs else "k"][:, :1]
    check(device, layer, inputs, layer.state(1), launches)


def test_keys_that_are_not_normalised(device, launches):
    inputs = DELTA.inputs(1, 100) | {"l2norm": False, "scale": 0.5}
    inputs["k"] = (inputs["k"].astype("f4") / 4).astype(inputs["k"].dtype)
    check(device, DELTA, inputs, DELTA.state(1), launches)


def test_limits_of_the_step_and_no_optional_input(device, launches):
    inputs = MAMBA.inputs(1, 100) | {"D": None, "dt_bias": None, "dt_limit": (0.2, 0.7)}
    y, last = MAMBA.run(device, inputs)
    want_y, want_last, _ = MAMBA.expected(inputs, 0 * MAMBA.state(1))
    assert launches and error(y, want_y) < 0.005 and error(last, want_last) < 0.005


@every_op
def test_masked_tokens_may_hold_anything(device, layer, launches):
    inputs, state, mask = layer.inputs(1, 130), layer.state(1), np.arange(130) % 7 != 3
    mask[30:70] = mask[-1] = False
    want_y, want_last, _ = layer.expected(cut(inputs, np.s_[:, mask]), state)
    for name in by_token(inputs):
        inputs[name][:, ~mask] = np.nan
    y, last = layer.run(device, inputs, state=state, mask=mask[None])
    assert launches and error(y[:, mask], want_y) < 0.005 and error(last, want_last) < 0.005
    assert not y[:, ~mask].any()


@every_op
def test_packed_sequences_in_a_pool(device, layer, launches):
    inputs, pool = layer.inputs(1, 190), layer.state(6)
    edges, rows, resumes = [3, 40, 40, 41, 110, 185], [4, 0, 2, -1, 1], [True, True, True, True, False]
    options = {"cu_seqlens": edges, "state_indices": rows, "has_state": resumes}
    y, after = layer.run(device, inputs, state=pool.copy(), **{name: np.array(each) for name, each in options.items()})
    assert launches and not y[0, np.r_[:3, 41:110, 185:190]].any()
    assert_exact(after[[0, 3, 5]], pool[[0, 3, 5]])
    for number in (0, 2, 4):
        tokens, row = np.s_[:, edges[number] : edges[number + 1]], np.s_[rows[number] : rows[number] + 1]
        want_y, want_last, _ = layer.expected(cut(inputs, tokens), pool[row] * resumes[number])
        assert error(y[tokens], want_y) < 0.005 and error(after[row], want_last) < 0.005


@every_op
@pytest.mark.parametrize("placing", ["tokens innermost", "misaligned", "reversed"])
def test_any_strides_give_the_same_bits(device, layer, placing, launches):
    def placed(x):
        if placing == "tokens innermost":
            return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
        return np.concatenate([x[..., :1], x], -1)[..., 1:] if placing == "misaligned" else x[:, ::-1].copy()[:, ::-1]

    inputs, state = layer.inputs(2, 40), layer.state(2)
    want = layer.run(device, inputs, state=state)
    inputs |= {name: placed(inputs[name]) for name in by_token(inputs)}
    results = {"out": placed(0 * want[0]), "state_out": placed(0 * state)}
    assert_exact(layer.run(device, inputs, state=placed(state), **results), want)
    assert len(launches) == 2


@both_rules
def test_however_a_state_is_divided_the_bits_are_the_same(device, layer, monkeypatch, launches):
    inputs, state, results = layer.inputs(1, 170), layer.state(1), []
    for division in [(16, 1), (32, 2), (16, 7)]:
        monkeypatch.setattr(_chunked, "divide", lambda *_, division=division: division)
        _calls.forget_plans()
        results.append(layer.run(device, inputs, state=state))
    assert [plan._rows for plan in launches] == [16, 32, 16]
    assert_exact(results[1:], results[:1] * 2)


@pytest.fixture
def split_and_whole(device, monkeypatch, launches):
    """Runs Mamba-2 both ways. Gives the results, and the blocks that shared each sequence."""

    def run(inputs, **options):
        results = []
        monkeypatch.setattr(_chunked, "_LEAST_SPLIT_LENGTH", 0)
        for has_room in (True, False):
            monkeypatch.setattr(_chunked, "leaves_room", lambda *_, has_room=has_room: has_room)
            _calls.forget_plans()
            results.append(MAMBA.run(device, inputs, **{name: each.copy() for name, each in options.items()}))
        return *results, [plan._grid[1] for plan in launches]

    return run


@pytest.mark.parametrize("tokens", [32, 96, 97, 128, 129, 161, 700])
@pytest.mark.parametrize("decays", [True, False])
def test_a_split_sequence_gives_the_same_bits(tokens, decays, split_and_whole):
    inputs, state = MAMBA.inputs(2, tokens), MAMBA.state(2)
    inputs["A"] *= decays / 100
    out = np.full_like(inputs["x"], np.nan)
    split, whole, segments = split_and_whole(inputs, state=state, out=out)
    assert segments == [2, 1] and error(split[0], MAMBA.expected(inputs, state)[0]) < 0.005
    assert_exact(split, whole)


def test_split_sequences_that_are_packed_and_masked(split_and_whole):
    inputs, mask = MAMBA.inputs(1, 700), np.arange(700)[None] % 7 != 3
    inputs["A"] /= 100
    inputs["x"][~mask] = np.nan
    options = {"cu_seqlens": np.array([130, 370, 370, 375, 560]), "has_state": np.array([False, True, True, True])}
    out = np.full_like(inputs["x"], np.nan)
    split, whole, segments = split_and_whole(inputs, state=MAMBA.state(4), mask=mask, out=out, **options)
    assert segments == [2, 1] and np.isfinite(split[0].astype("f4")).all()
    assert_exact(split, whole)


def test_a_sequence_is_not_split_if_its_state_is_updated_in_place(split_and_whole):
    *_, segments = split_and_whole(MAMBA.inputs(1, 200), state=MAMBA.state(2), state_indices=np.array([1]))
    assert segments == [1, 1]


@every_op
def test_decoding_after_a_prompt_agrees_with_a_longer_prompt(device, layer, launches):
    inputs = layer.inputs(1, 68)
    want_y, want_last = layer.run(device, inputs, state=layer.state(1))
    _, state = layer.run(device, cut(inputs, np.s_[:, :65]), state=layer.state(1))
    for token in range(65, 68):
        y, state = layer.run(device, cut(inputs, np.s_[:, token : token + 1]), state=state)
        assert error(y, want_y[:, token : token + 1].astype(float)) < 0.005
    assert len(launches) == 2 and error(state, want_last) < 0.005


@pytest.mark.parametrize(
    ("layer", "options", "reason"),
    [
        (DELTA.but(dtype="float32"), {}, "bfloat16"),
        (MAMBA.but(width=36), {}, "a state of 32x36"),
        (MAMBA, {"all_states": True}, "all_states"),
    ],
    ids=str,
)
def test_what_does_not_suit_runs_token_by_token_and_says_why(device, layer, options, reason, launches, caplog):
    inputs, state = layer.inputs(1, 40), layer.state(1)
    with caplog.at_level(logging.INFO, "kernelkit"):
        y = layer.run(device, inputs, state=state, **options)[0]
    assert not launches and reason in caplog.text
    assert error(y, layer.expected(inputs, state)[0]) < (1e-6 if layer.dtype == "float32" else 0.002)


@pytest.mark.parametrize("target", ["sm_80", "sm_86", "sm_90a", "sm_120"])
@pytest.mark.parametrize(("is_delta", "splits"), [(False, False), (False, True), (True, False)])
def test_it_compiles_for_every_card_with_little_spilt(target, is_delta, splits):
    macros = {"HEADS": 32, "SHARING": 2, "HEIGHT": 128, "WIDTH": 128, "SLOT_BYTES": _chunked._slot_bytes(128, is_delta)}
    macros |= {"DELTA": int(is_delta), "L2NORM": int(is_delta), "FUSED": 0, "SPLITS": int(splits)}
    types = dict.fromkeys(("Decay", "Rate", "Factor", "Bias", "Skip"), "float")
    compiled = _sources.kernel_in("chunked_scan.cu", **macros).specialize(**types).compile(target)
    assert compiled.spill_bytes <= 256


@pytest.mark.gpu
@pytest.mark.parametrize("layer", [each.but(height=64, width=128) for each in SMALL[:2]], ids=str)
def test_a_long_prompt_with_no_decay_and_offsets_past_two_to_the_31(layer, launches):
    torch = pytest.importorskip("torch")
    inputs = layer.inputs(1, 65536)
    inputs["A" if "A" in inputs else "g"][...] = 0
    given = {
        name: torch.from_dlpack(x) if isinstance(x, kk.Array) else x
        for name, x in on(kk.device("cuda"), inputs).items()
    }
    out = torch.empty(1, 65536, 1 << 16, dtype=torch.bfloat16, device="cuda")[..., :128].unflatten(2, (2, 64))
    y, last = layer.op(**given, out=out)
    want_y, want_last = layer.op(**given | {name: given[name].float() for name in by_token(inputs)})
    assert len(launches) == 1
    for got, want in [(y, want_y), (y[:, -100:], want_y[:, -100:]), (last, want_last)]:
        assert (got.float() - want).norm() / want.norm() < 0.005
