"""Kernels, and calls of the built-in ops, for the tests of tracing."""

import numpy as np

import kernelkit as kk
from kernelkit.testing import pattern

kernels = kk.program("""
__global__ void cube(const float* x, float a, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] * x[i] * x[i];
}
__global__ void cube_gradient(const float* dy, const float* x, float a, float* dx, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) dx[i] = 3 * a * x[i] * x[i] * dy[i];
}
__global__ void accumulate(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += x[i];
}
// Reads late and writes later, so that work on another stream would overtake it.
__global__ void slow_increment(const float* x, float* y, int steps) {
    float zero = 0;
    for (int step = 0; step < steps; ++step) zero = sinf(zero * x[0]);
    y[threadIdx.x] = x[threadIdx.x + int(zero)] + 1;
}""")


def values(*shape, seed=0, dtype="float32", **limits):
    return pattern(shape, dtype, seed=seed, **limits)


def inputs_of(name, batch=2, tokens=5):
    """An op's arguments without the options, and the shape of one sequence's state."""
    lead = batch, tokens
    if name == "causal_conv":
        arrays = {"x": values(*lead, 6), "weight": values(6, 4, seed=1), "bias": values(6, seed=2)}
        return arrays | {"activation": "silu"}, (3, 6)
    if name == "mamba2_scan":
        vectors = {"x": values(*lead, 4, 3), "B": values(*lead, 2, 8, seed=1), "C": values(*lead, 2, 8, seed=2)}
        return vectors | {"dt": values(*lead, 4, seed=3), "A": values(4, high=0), "dt_limit": (0.5, np.inf)}, (4, 3, 8)
    if name == "gated_delta":
        vectors = {"q": values(*lead, 2, 8), "k": values(*lead, 2, 8, seed=1), "v": values(*lead, 4, 3, seed=2)}
        gates = {"g": values(*lead, 4, high=0), "beta": values(*lead, 4, low=0)}
        return vectors | gates | {"l2norm": True, "scale": 0.3}, (4, 3, 8)
    gates = {"ba": values(*lead, 8, seed=1), "dt_bias": values(4, seed=2), "a_exp": values(4, low=0)}
    return {"packed": values(*lead, 44)} | gates | {"eps": 1e-3}, (4, 3, 8)


RECURRENT = ["causal_conv", "mamba2_scan", "gated_delta", "gated_delta_fused"]


def call_of(name, kind, tokens=5):
    """Keyword arguments, with NumPy arrays."""
    arguments, state = inputs_of(name, 1 if kind == "packed" else 2, tokens)
    if kind == "plain":
        return arguments | ({"state": values(2, *state)} if name == "gated_delta_fused" else {})
    if kind == "packed":
        return arguments | {"state": values(3, *state), "cu_seqlens": np.int32([0, 1, 1, tokens]), "all_states": True}
    indices = {"state_indices": np.int32([3, 1]), "has_state": np.array([True, False])}
    return arguments | indices | {"state": values(5, *state), "mask": values(2, tokens) > -0.5}


def converted(arguments, convert):
    return {name: convert(x) if isinstance(x, np.ndarray) else x for name, x in arguments.items()}


def split(arguments):
    """The arrays, and the rest."""
    arrays = {name: x for name, x in arguments.items() if hasattr(x, "shape")}
    return arrays, {name: x for name, x in arguments.items() if name not in arrays}


def eagerly(name, arguments, device):
    """The results of an untraced call on copies, which a traced one must match bit for bit."""
    results = getattr(kk.ops, name)(**converted(arguments, lambda x: kk.asarray(x.copy(), device)))
    return tuple(each.numpy() for each in results)
