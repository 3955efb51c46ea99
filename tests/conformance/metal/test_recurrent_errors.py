"""Bad arguments to the scans are named, and nothing is written."""

import re

import numpy as np
import pytest
from placing import on, torch_on
from recurrences import DELTA, FUSED, MAMBA, every_op
from recurrences import also_compiled_by_nvrtc as also_compiled_by_nvrtc

import kernelkit as kk
from kernelkit.testing import assert_exact


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def refused(layer, changes, message):
    state, out = layer.state(2), zeros(2, 3, 6, 5)
    arguments = layer.inputs(2, 3) | {"state": state, "state_out": state, "out": out}
    for _ in range(2):  # the second time, nothing may have been remembered
        with pytest.raises(kk.ArgumentError, match=f"^{layer.name}: .*{re.escape(message)}"):
            layer.op(**arguments | (changes(arguments) if callable(changes) else changes))
    assert_exact((state, out), (layer.state(2), 0))


@pytest.mark.parametrize(
    ("layer", "changes", "message"),
    [
        (MAMBA, {"x": zeros(2, 3, 30)}, "x must have the shape [B, T, H, P], not [2, 3, 30]"),
        (MAMBA, {"dt": zeros(2, 4, 6)}, "dt must have the shape [B, T, H] = [2, 3, 6], not [2, 4, 6]"),
        (MAMBA, {"A": zeros(6, 5)}, "A must have the shape [H] = [6]"),
        (MAMBA, {"C": zeros(2, 3, 2, 35)}, "C must have the shape [B, T, G, N] = [2, 3, 2, 36]"),
        (MAMBA, dict.fromkeys("BC", zeros(2, 3, 4, 36)), "B has G = 4, which must divide H = 6"),
        (MAMBA, dict.fromkeys("BC", zeros(2, 3, 0, 36)), "B has G = 0, which must divide H = 6"),
        (MAMBA, {"D": zeros(6, dtype=float)}, "D must be float32, float16 or bfloat16, not float64"),
        (MAMBA, {"dt_bias": [0.0] * 6}, "dt_bias: "),
        (MAMBA, {"A": None}, "A: "),
        (MAMBA, {"dt_limit": 1.0}, "dt_limit must be a pair of numbers"),
        (MAMBA, {"dt_limit": (2, 1)}, "dt_limit[1] must be at least 2, not 1"),
        (MAMBA, {"dt_limit": (np.nan, 1)}, "dt_limit[0] must be a number, not nan"),
        (DELTA, {"k": zeros(2, 3, 6, 36)}, "k must have the shape [B, T, Hk, Dk] = [2, 3, 2, 36]"),
        (DELTA, dict.fromkeys("qk", zeros(2, 3, 4, 36)), "q has Hk = 4, which must divide Hv = 6"),
        (DELTA, {"beta": zeros(2, 3, 6, dtype=np.int32)}, "beta must be float32, float16 or bfloat16, not int32"),
        (DELTA, {"state": zeros(2, 6, 36, 5)}, "state must have the shape [B, Hv, Dv, Dk] = [2, 6, 5, 36]"),
        (DELTA, {"scale": "1"}, "scale must be a number, not str"),
        (DELTA, {"eps": -1}, "eps must be at least 0, not -1"),
        (DELTA, {"eps": 1e-50}, "eps must be 0 or at least 1.2e-38, not 1e-50"),
        (DELTA, {"scale": 1e300}, "scale is beyond the range of float32"),
        (MAMBA, {"dt_limit": (0, 10**400)}, "dt_limit[1] is beyond the range of float32"),
        (DELTA, {"l2norm": "yes"}, "l2norm must be True or False, not str"),
        (FUSED, {"state": None}, "state must be an array"),
        (FUSED, {"packed": zeros(2, 3, 175)}, "packed must be 2*Hk*Dk+Hv*Dv = 72*Hk+30, going by state, not 175"),
        (FUSED, {"packed": zeros(2, 3, 30)}, "packed must be 2*Hk*Dk+Hv*Dv"),
        (FUSED, {"packed": zeros(2, 3, 318)}, "packed has Hk = 4, which must divide Hv = 6"),
        (FUSED, {"ba": zeros(2, 3, 6)}, "ba must have the shape [B, T, 2*Hv] = [2, 3, 12]"),
        (FUSED, {"a_exp": zeros(5)}, "a_exp must have the shape [Hv] = [6]"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_inputs(layer, changes, message):
    refused(layer, changes, message)


@every_op
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state": zeros(3, 6, 5, 36)}, "state must have the shape [B, "),
        ({"state": zeros(2, 6, 5, 36, dtype=np.float16)}, "state must be float32, not float16"),
        ({"state_out": zeros(2, 6, 5, 35)}, "state_out must have the shape"),
        ({"out": zeros(2, 3, 6, 5, dtype=np.float16)}, "out must be float32, not float16"),
        ({"out": zeros(2, 3, 30)}, "out must have the shape"),
        ({"mask": zeros(2, 3, dtype=np.int8)}, "mask must be bool, not int8"),
        ({"mask": zeros(3, dtype=bool)}, "mask must have the shape [B, T] = [2, 3]"),
        ({"cu_seqlens": np.arange(3)}, "B must be 1, not 2"),
        ({"cu_seqlens": zeros(3)}, "cu_seqlens must be int32 or int64, not float32"),
        ({"state_indices": np.arange(3)}, "state_indices must have the shape [B] = [2]"),
        ({"state_indices": np.arange(2), "state": None}, "state"),
        ({"state_indices": np.arange(2), "state_out": zeros(2, 6, 5, 36)}, "state_out must be state"),
        ({"has_state": np.arange(2)}, "has_state must be bool, not int64"),
        ({"all_states": 1}, "all_states must be True or False, not int"),
        (lambda given: {"state_out": given["state"][::-1]}, "state_out may be state itself, but must not overlap it"),
        (lambda given: {"out": given["state"].ravel()[:180].reshape(2, 3, 6, 5)}, "must not overlap state"),
        (
            lambda given: {"out": np.lib.stride_tricks.as_strided(given["out"], strides=(0, 120, 20, 4))},
            "out is written",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_options(layer, changes, message):
    refused(layer, changes, message)


def test_out_may_not_be_an_input():
    refused(MAMBA, lambda given: {"out": given["x"]}, "out is written, so it must not overlap x")


def test_packed_sequences_need_a_row_of_state_each():
    for boundaries, message in (
        (np.arange(4), r"state must have the shape \[n, H, P, N\] = \[3, "),
        (np.arange(0), "empty"),
    ):
        with pytest.raises(kk.ArgumentError, match=message):
            MAMBA.op(**MAMBA.inputs(1, 3), state=MAMBA.state(2), cu_seqlens=boundaries)


def test_a_read_only_result():
    state, out = MAMBA.state(2), zeros(2, 3, 6, 5)
    out.flags.writeable = False
    with pytest.raises(kk.ArgumentError, match=r"out.*read-only"):
        MAMBA.op(**MAMBA.inputs(2, 3), state=state, state_out=state, out=out)
    assert_exact(state, MAMBA.state(2))


def test_a_state_that_is_too_wide():
    layer = MAMBA.but(heads=2, height=1, width=16385)
    with pytest.raises(kk.UnsupportedError, match="at most 16384, not 16385"):
        layer.op(**layer.inputs(1, 1))


def test_arrays_on_two_devices(device):
    if device.kind == "cpu":
        pytest.skip("needs a second device")
    with pytest.raises(kk.ArgumentError, match=f"state must be on {device}, as x is, not cpu"):
        MAMBA.op(**on(device, MAMBA.inputs(2, 3)), state=MAMBA.state(2))


def test_a_tensor_that_needs_a_gradient(device):
    torch, name = torch_on(device)
    inputs = {each: torch.from_numpy(x).to(name) for each, x in MAMBA.inputs(2, 3).items()}
    want = MAMBA.op(**inputs)
    inputs["A"].requires_grad_()
    with torch.no_grad():
        assert_exact(MAMBA.op(**inputs), want)
    with pytest.raises(kk.ArgumentError, match=r"mamba2_scan.*\bA\b.*gradient"):
        MAMBA.op(**inputs)


def test_mlx_never_gets_a_gradient_of_zero():
    mx = pytest.importorskip("mlx.core")
    x, weight = mx.ones((1, 3, 4)), mx.ones((4, 2))
    inputs = {name: mx.array(value) for name, value in MAMBA.inputs(2, 3).items()}
    for op, function, at in (
        ("causal_conv", lambda weight: kk.ops.causal_conv(x, weight)[0], weight),
        ("contiguous", lambda x: kk.ops.contiguous(x.T), weight),
        ("mamba2_scan", lambda A: MAMBA.op(**inputs | {"A": A})[0], inputs["A"]),
    ):
        assert function(at).size  # so that the plan is known
        with pytest.raises(kk.UnsupportedError, match=f"{op} is forward-only"):
            mx.grad(lambda value, function=function: function(value).sum())(at)
    assert mx.grad(lambda value: value.sum() * kk.ops.equal(value, weight))(weight).tolist() == [[1, 1]] * 4
