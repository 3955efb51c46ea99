"""Masks, packed sequences, pools and the other options of the scans, and the arrays of each library."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from placing import all_memory_of, converted, on, placed, scattered, torch_on
from recurrences import MAMBA, by_token, cut, every_op
from recurrences import also_compiled_by_nvrtc as also_compiled_by_nvrtc

import kernelkit as kk
from kernelkit.ops import _sequences
from kernelkit.testing import assert_close, assert_exact

every_width = pytest.mark.parametrize("integer", [np.int32, np.int64])


def poisoned(inputs, where):
    copies = {name: inputs[name].copy() for name in by_token(inputs)}
    for each in copies.values():
        each[where] = np.nan
    return inputs | copies


@every_op
def test_masked_tokens_are_as_if_left_out(device, layer):
    mask = np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1], [1, 0, 1, 0, 1], [0, 0, 0, 0, 0], [1, 1, 1, 1, 1]], bool)
    inputs, state = layer.inputs(5, 5), layer.state(5)
    state[3, 0, 0, :2] = -0.0, np.inf
    y, last = layer.run(device, poisoned(inputs, ~mask), state=state, mask=scattered(mask, True))
    assert_exact(y[~mask], 0)
    for b, real in enumerate(mask):
        row = np.s_[b : b + 1]
        alone = cut(inputs, np.ix_([b], real))
        assert_exact((y[row][:, real], last[row]), layer.run(device, alone, state=state[row]))


@every_op
def test_all_states(device, layer):
    inputs, state = layer.inputs(2, 4), layer.state(2)
    results = layer.run(device, inputs, state=state, all_states=True)
    assert_close(results, layer.expected(inputs, state))
    assert_exact(results[2][-1], results[1])
    assert_exact(results[2][1], layer.run(device, cut(inputs, np.s_[:, :2]), state=state)[1])
    assert layer.run(device, layer.inputs(2, 0), state=state, all_states=True)[2].shape == (0, 2, 6, 5, 36)


@every_op
def test_all_states_repeat_where_tokens_are_masked(device, layer):
    mask, state = np.array([[False, True, False]]), layer.state(1)
    _, last, history = layer.run(device, poisoned(layer.inputs(1, 3), ~mask), state=state, mask=mask, all_states=True)
    assert_exact(history, np.stack([state, last, last]))
    assert np.isfinite(last).all() and not np.array_equal(state, last)


@every_op
@every_width
def test_packed_sequences_equal_their_solo_runs(device, layer, integer):
    boundaries, state = np.array([1, 4, 4, 5, 10], integer), layer.state(4)
    inputs = poisoned(layer.inputs(1, 12), np.s_[0, [0, 10, 11]])
    out = np.full((1, 12, 6, 5), np.nan, np.float32)
    y, last, history = layer.run(
        device, inputs, state=state, cu_seqlens=scattered(boundaries, 99), all_states=True, out=out
    )
    for n in range(4):
        tokens, row = slice(*boundaries[n : n + 2]), np.s_[n : n + 1]
        alone = layer.run(device, cut(inputs, np.s_[:, tokens]), state=state[row], all_states=True)
        assert_exact((y[:, tokens], last[row], history[tokens]), alone)
    assert_exact((y[0, [0, 10, 11]], history[[0, 10, 11]]), (0, 0))


@every_op
def test_no_packed_sequences(device, layer):
    out = np.ones((1, 3, 6, 5), np.float32)
    y, state = layer.run(device, layer.inputs(1, 3), state=layer.state(0), cu_seqlens=np.zeros(1, int), out=out)
    assert_exact(y, 0)
    assert state.shape == (0, 6, 5, 36)


@every_op
def test_a_state_updated_in_place(device, layer):
    inputs, first = layer.inputs(2, 3), layer.state(2)
    want = layer.run(device, inputs, state=first)
    state = placed(first, device)
    layer.op(**on(device, inputs), state=state)
    assert_exact(state, first)
    results = layer.op(**on(device, inputs), state=state, state_out=state)
    assert results[1] is state
    assert_exact(results, want)


@every_op
@every_width
def test_a_pool(device, layer, integer):
    limits = np.iinfo(integer)
    indices = np.array([4, -1, 0, 6, 2, limits.max, limits.min, 2 ** (limits.bits // 2) + 1], integer)
    has_state, live, before = np.arange(8) != 4, [0, 2, 4], layer.state(6)
    inputs = poisoned(layer.inputs(8, 3), [1, 3, 5, 6, 7])
    before[2] = np.nan  # a row that has no state yet may hold anything
    pool = placed(before, device)
    options = {"state_indices": scattered(indices, 1), "has_state": scattered(has_state, False)}
    y, returned, history = layer.op(**on(device, inputs | options), state=pool, all_states=True)

    want_y, want_pool, want_history = np.zeros(y.shape, np.float32), before.copy(), np.zeros(history.shape, np.float32)
    first = np.nan_to_num(before[indices[live]])
    want_y[live], want_pool[indices[live]], want_history[:, live] = layer.run(
        device, cut(inputs, live), state=first, all_states=True
    )
    assert returned is pool
    assert_exact((y, pool, history), (want_y, want_pool, want_history))


@every_op
def test_has_state_without_a_pool(device, layer):
    inputs, state = layer.inputs(2, 2), layer.state(2)
    state[0] = np.nan
    got = layer.run(device, inputs, state=state, has_state=np.array([False, True]))
    assert_exact(got, layer.run(device, inputs, state=np.nan_to_num(state)))


@every_op
def test_every_option_at_once_on_a_strided_pool(device, layer):
    mask, before = np.array([[1, 0, 1, 1, 1, 1, 0]], bool), layer.state(4)
    inputs, pool = poisoned(layer.inputs(1, 7), ~mask), placed(scattered(before, np.nan), device)
    options = {"cu_seqlens": np.array([0, 3, 4, 7]), "state_indices": np.array([3, -1, 1], np.int32), "mask": mask}
    options["has_state"] = np.array([True, True, False])
    y, _, history = layer.op(**on(device, inputs | options), state=pool, state_out=pool, all_states=True)

    want_y, want_pool = np.zeros(y.shape), before.astype(float)
    for tokens, row, first in (([0, 2], 3, before[3:]), ([4, 5], 1, 0 * before[:1])):
        want_y[:, tokens], want_pool[row : row + 1], _ = layer.expected(cut(inputs, np.s_[:, tokens]), first)
    assert_close((y, pool, history.numpy()[[2, 6], 0]), (want_y, want_pool, want_pool[[3, 1]]))


@every_op
@pytest.mark.parametrize("boundaries", [[0, 2, 9], [-5, 2, 4], [3, 1, 4], [4, 2, 0], [2**40, -(2**40), 2**62]], ids=str)
@pytest.mark.kk_unsanitized  # sequences that overlap do race
def test_bad_boundaries_stay_inside_the_arrays(device, layer, boundaries):
    longer = poisoned(layer.inputs(1, 12), np.s_[0, np.r_[:4, 8:12]])
    out, state_out = np.full((1, 12, 6, 5), 77, np.float32), np.full((4, 6, 5, 36), 77, np.float32)
    views = [placed(view, device) for view in (out[:, 4:8], state_out[1:3])]
    arguments = cut(longer, np.s_[:, 4:8]) | {"state": layer.state(2), "cu_seqlens": np.array(boundaries)}
    layer.op(**on(device, arguments), out=views[0], state_out=views[1])
    for view, whole, inside in zip(views, (out, state_out), (np.s_[:, 4:8], np.s_[1:3]), strict=True):
        whole[inside] = view.numpy()
        assert (np.abs(whole[inside]) < 77).all()
        assert_exact(all_memory_of(view, whole), whole)


@every_op
def test_a_step_with_out_and_a_state_in_place_allocates_nothing(device, layer, monkeypatch):
    arguments = on(device, layer.inputs(2, 1) | {"state": layer.state(2), "out": np.zeros((2, 1, 6, 5), np.float32)})
    want = layer.run(device, layer.inputs(2, 1), state=layer.state(2))
    for module, name in ((kk, "empty"), (kk, "zeros"), (_sequences, "empty")):
        monkeypatch.delattr(module, name)
    before = device.memory().in_use
    results = layer.op(**arguments, state_out=arguments["state"])
    assert device.memory().in_use <= before
    monkeypatch.undo()
    assert_exact(results, want)


def test_calls_that_differ_only_in_a_number_or_an_overlap_do_not_share_a_plan(device):
    arguments, state, other = on(device, MAMBA.inputs(1, 2)), *(placed(MAMBA.state(1), device) for _ in range(2))
    want = MAMBA.op(**arguments, state=state, state_out=other)[1].numpy().copy()
    assert not np.array_equal(MAMBA.op(**arguments, state=state, state_out=other, dt_limit=(0, 0.01))[1].numpy(), want)
    assert_exact(MAMBA.op(**arguments, state=state, state_out=state)[1], want)


def check_library(layer, convert):
    inputs, state, mask = layer.inputs(2, 3), layer.state(2), np.ones((2, 3), bool)
    arguments = converted(inputs | {"state": state, "mask": mask}, convert)
    results = layer.op(**arguments, all_states=True)
    assert {type(each) for each in results} == {type(arguments["state"])}
    assert {kk.asarray(each).device for each in results} == {kk.asarray(arguments["state"]).device}
    assert_close(results, layer.expected(inputs, state))
    return arguments


@every_op
def test_numpy(layer):
    check_library(layer, np.copy)


@every_op
def test_torch(device, layer):
    torch, name = torch_on(device)
    arguments = check_library(layer, lambda x: torch.from_numpy(x).to(name))
    state, version = arguments["state"], arguments["state"]._version
    assert layer.op(**arguments, state_out=state)[1] is state and state._version > version


@every_op
@pytest.mark.parametrize("library", ["jax.numpy", "mlx.core"])
def test_libraries_whose_arrays_are_read_only(layer, library):
    arguments = check_library(layer, pytest.importorskip(library).array)
    with pytest.raises(kk.ArgumentError, match=r"state_out.*read-only"):
        layer.op(**arguments, state_out=arguments["state"])


@pytest.mark.gpu
@every_op
def test_a_captured_step_reads_its_indices_at_each_replay(layer):
    torch = pytest.importorskip("torch")
    inputs, before = layer.inputs(1, 1), layer.state(3)
    arguments = converted(inputs | {"state": before, "state_indices": np.array([-1])}, lambda x: torch.tensor(x).cuda())
    layer.op(**arguments)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y, pool = layer.op(**arguments)
    arguments["state_indices"].fill_(2)
    graph.replay()
    assert_close((y, pool[2:]), layer.expected(inputs, before[2:])[:2])
    assert_exact(pool[:2], before[:2])


def test_the_example(device, capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "decode_loop.py"))["main"](device)
    printed = capsys.readouterr().out
    assert printed.count("equals its solo run") == 5 and f"on {device}" in printed
