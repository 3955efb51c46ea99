"""An array that a trial makes never holds an earlier answer, whichever memory its allocator picks."""

import contextlib
import threading

import numpy as np
import pytest
from tuning_kernels import statuses, twice, twice_slow_if_right

import kernelkit as kk
from kernelkit.testing import assert_exact, pattern

pytestmark = [pytest.mark.any_language, pytest.mark.usefixtures("no_results")]


def like(x):
    return kk.empty(x.shape, x.dtype, like=x)


def module(name):
    return pytest.importorskip(name)


MAKERS = {
    "kernelkit": like,
    "kernelkit by device": lambda x: kk.empty(x.shape, x.dtype, device=x.device),
    "numpy by kernelkit": like,
    "numpy empty": lambda x: np.empty(x.shape, x.dtype),
    "numpy empty_like": np.empty_like,
    "torch by kernelkit": like,
    "torch empty": lambda x: module("torch").empty(x.shape, device=x.device),
    "torch empty_like": lambda x: module("torch").empty_like(x),
    "torch empty_strided": lambda x: module("torch").empty_strided(x.shape, x.stride(), device=x.device),
    "torch new_empty": lambda x: x.new_empty(x.shape),
    "cupy by kernelkit": like,
    "cupy empty_like": lambda x: module("cupy").empty_like(x),
}


def input_of(library, device, size):
    x = kk.asarray(pattern(size, "float32", low=1, high=2), device)
    if library == "numpy":
        return x.numpy()
    if (library, device.kind) in [("torch", "metal"), ("cupy", "metal"), ("cupy", "cpu")]:
        pytest.skip(f"needs {library} on that device")
    return x if library == "kernelkit" else module(library).from_dlpack(x)


def bits_of(array):
    return kk.asarray(array).numpy().view(np.uint32).copy()


@pytest.mark.parametrize("size", [100, 5000])
@pytest.mark.parametrize("maker", MAKERS)
def test_every_new_array_of_a_trial_is_nan(device, maker, size):
    """There are more of them than a heap has dropped blocks, and the first run has no earlier one to learn from."""
    x, make, seen = input_of(maker.split()[0], device, size), MAKERS[maker], []
    for dropped in [make(x) for _ in range(40)]:
        twice(x, dropped)

    def doubled(x, *, delay):
        made = [make(x) for _ in range(40)]
        seen.append({value for each in made for value in np.unique(bits_of(each)).tolist()})
        twice(x, made[0], delay=delay)
        return made[0]

    assert statuses(kk.autotune({"delay": [0]}, reference=lambda x: 2 * x)(doubled).tune(x)) == ["ok"]
    assert seen[0] == {0xFFFFFFFF}


@pytest.mark.parametrize("maker", MAKERS)
def test_a_result_does_not_inherit_the_answer_of_the_trial_before(device, maker):
    def doubled(x, *, flaw):
        y = MAKERS[maker](x)
        twice_slow_if_right(x, y, flaw=flaw)
        return y

    x = input_of(maker.split()[0], device, 100)
    flaws = ["none", "half_done", "none", "idle"]
    tuned = kk.autotune({"flaw": flaws}, reference=lambda x: 2 * x.astype(float))(doubled)
    assert statuses(tuned.tune(x)) == ["ok", "wrong", "ok", "wrong"]
    assert type(tuned(x)) is type(x)
    assert_exact(tuned(x), 2 * kk.asarray(x).numpy())


def test_initialised_arrays_keep_their_values(torch):
    def doubled(x, *, delay):
        given = torch.ones(3)
        torch.empty(3, out=given)
        grown = np.ones(2)
        grown.resize(3, refcheck=False)
        assert (given.tolist(), grown.tolist()) == ([1, 1, 1], [1, 1, 0])
        assert not np.zeros(3).any() and not torch.zeros(3).any() and not kk.zeros(3, "int32", like=x).any()
        assert torch.empty(3, device="meta").is_meta and torch.empty(3, layout=torch.sparse_coo).is_sparse
        assert torch.empty(3, requires_grad=True).is_leaf and not torch.empty(0).numel()
        twice(x, y := np.empty_like(x), delay=delay)
        return y

    tuned = kk.autotune({"delay": [0, 1]}, reference=lambda x: 2 * x)(doubled)
    assert statuses(tuned.tune(np.ones(8, "f4"))) == ["ok", "ok"]


def test_rivals_that_pytorch_transforms_are_right(torch):
    def plain(x):
        return torch.empty_like(x).copy_(2 * x)

    ways = [torch.vmap(plain), torch.func.functionalize(plain), torch.compile(plain, fullgraph=True, backend="eager")]
    tuned = kk.autotune({"way": [0, 1, 2]}, reference=lambda x: 2 * x)(lambda x, *, way: ways[way](x))
    assert statuses(tuned.tune(torch.ones(4, 100))) == ["ok"] * 3


@pytest.mark.parametrize("fails", [False, True])
def test_other_threads_and_later_code_keep_their_allocators(torch, fails):
    name_of, elsewhere = np.empty.__self__.get_handler_name, set()

    def allocators():
        return name_of(), torch.overrides.has_torch_function((torch.ones(1),))

    def doubled(x, *, delay):
        thread = threading.Thread(target=lambda: elsewhere.add(allocators()))
        thread.start()
        thread.join()
        twice(x, y := np.empty_like(x), delay=delay)
        return y[fails:]

    before = allocators()
    with pytest.raises(kk.TuneError) if fails else contextlib.nullcontext():
        kk.autotune({"delay": [0]}, reference=lambda x: 2 * x)(doubled).tune(np.ones(8, "f4"))
    assert elsewhere == {before} == {allocators()}
