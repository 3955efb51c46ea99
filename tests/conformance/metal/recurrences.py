"""The scans in float64, written as their papers have them, and inputs for them."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from placing import on

import kernelkit as kk
from kernelkit import ops
from kernelkit.testing import pattern


@pytest.fixture(autouse=True)
def also_compiled_by_nvrtc():
    """Overrides that fixture, since no GPU gets the CPU's form of a scan. A test of its own compiles the GPUs' form."""


def softplus(x):
    return np.logaddexp(x, 0)


def sigmoid(x):
    return np.exp(-softplus(-x))


def lattice(shape, dtype, bias, scale, stride, modulus):
    """The inputs of Ollama's tests."""
    steps = np.arange(np.prod(shape)) * stride % modulus - modulus // 2
    return (bias + steps * scale).reshape(shape).astype(dtype)


def mamba_token(S, x, dt, A, B, C, D=None, dt_bias=None, dt_limit=(0, np.inf)):
    group = np.arange(len(x)) // (len(x) // len(B))
    step = np.clip(softplus(dt if dt_bias is None else dt + dt_bias), *dt_limit)
    S = np.exp(step * A)[:, None, None] * S + np.einsum("h,hp,hn->hpn", step, x, B[group])
    return np.einsum("hpn,hn->hp", S, C[group]) + (0 if D is None else D[:, None] * x), S


def delta_token(S, q, k, v, g, beta, scale=None, l2norm=False, eps=1e-6):
    """S (Id - beta k k^T) exp(g) + beta v k^T, multiplied out."""
    if l2norm:
        q, k = (x / np.sqrt((x * x).sum(1, keepdims=True) + eps) for x in (q, k))
    q, k = (x[np.arange(len(v)) // (len(v) // len(x))] for x in (q, k))
    erased = S - np.einsum("h,hv,hk->hvk", beta, np.einsum("hvk,hk->hv", S, k), k)
    S = np.exp(g)[:, None, None] * erased + np.einsum("h,hv,hk->hvk", beta, v, k)
    return np.einsum("hvk,hk->hv", S, q) * (k.shape[1] ** -0.5 if scale is None else scale), S


def fused_token(S, packed, ba, dt_bias, a_exp, eps=1e-6):
    heads, height, width = S.shape
    q, k = packed[: -heads * height].reshape(2, -1, width)
    v, g = packed[-heads * height :].reshape(heads, height), -a_exp * softplus(ba[heads:] + dt_bias)
    return delta_token(S, q, k, v, g, sigmoid(ba[:heads]), l2norm=True, eps=eps)


BY_HEAD = ("A", "D", "dt_bias", "a_exp")
TOKEN = {"mamba2_scan": mamba_token, "gated_delta": delta_token, "gated_delta_fused": fused_token}


@dataclass(frozen=True)
class Layer:
    """An op and its sizes: `heads` states of `height` by `width`, which read `groups` pairs of vectors."""

    name: str
    groups: int = 2
    heads: int = 6
    height: int = 5
    width: int = 36
    dtype: str = "float32"

    def __str__(self):
        return "-".join(map(str, vars(self).values()))

    def but(self, **changes):
        return replace(self, **changes)

    @property
    def op(self):
        return getattr(ops, self.name)

    def state(self, rows):
        return pattern((rows, self.heads, self.height, self.width), "float32", seed=99)

    def inputs(self, batch, tokens):
        """Keyword arguments of the op, without the state."""
        seeds = iter(range(9))

        def by_token(*shape, low=-1, high=1):
            return pattern((batch, tokens, *shape), self.dtype, seed=next(seeds), low=low, high=high)

        def by_head(low, high):
            return pattern(self.heads, "float32", seed=next(seeds), low=low, high=high)

        across, down = (self.groups, self.width), (self.heads, self.height)
        if self.name == "mamba2_scan":
            vectors = {"x": by_token(*down), "B": by_token(*across), "C": by_token(*across)}
            gates = {"dt": by_token(self.heads, low=-3), "A": by_head(-4, -0.1), "dt_bias": by_head(-2, 0)}
            return vectors | gates | {"D": by_head(-1, 1)}
        if self.name == "gated_delta":
            vectors = {"q": by_token(*across), "k": by_token(*across), "v": by_token(*down)}
            return vectors | {"g": by_token(self.heads, high=0), "beta": by_token(self.heads, low=0), "l2norm": True}
        packed = by_token(2 * self.groups * self.width + self.heads * self.height)
        gates = {"ba": by_token(2 * self.heads, low=-3, high=3), "dt_bias": by_head(-2, 0), "a_exp": by_head(0.01, 4)}
        return {"packed": packed} | gates

    def expected(self, inputs, state):
        """The result, the last state, and the state after each token."""
        wide = {name: x.astype(float) if isinstance(x, np.ndarray) else x for name, x in inputs.items()}
        batch, tokens = next(iter(wide.values())).shape[:2]
        y, history = np.zeros((batch, tokens, self.heads, self.height)), np.zeros((tokens, *state.shape))
        last = state.astype(float)
        for b, t in np.ndindex(batch, tokens):
            y[b, t], last[b] = TOKEN[self.name](last[b], **cut(wide, np.s_[b, t]))
            history[t, b] = last[b]
        return y, last, history

    def run(self, device, inputs, **options):
        """NumPy arrays go to the device with their strides, and the results come back."""
        return tuple(each.numpy().copy() for each in self.op(**on(device, inputs | options)))


def by_token(inputs):
    return [name for name, x in inputs.items() if isinstance(x, np.ndarray | kk.Array) and name not in BY_HEAD]


def cut(inputs, index):
    """Indexes the batch and token axes of the inputs that have them."""
    return inputs | {name: inputs[name][index] for name in by_token(inputs)}


MAMBA, DELTA, FUSED = LAYERS = [Layer(name) for name in TOKEN]
every_op = pytest.mark.parametrize("layer", LAYERS, ids=str)
