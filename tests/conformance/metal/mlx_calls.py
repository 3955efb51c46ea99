"""Short ways to call `metal_kernel`, for its tests."""

import ml_dtypes
import numpy as np

import kernelkit as kk
from kernelkit.integrations.mlx import metal_kernel

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", BFLOAT16, "float32", "complex64"]
INDEX = "uint i = thread_position_in_grid.x;\n"
DOUBLE = INDEX + "out[i] = x[i] + x[i];"
GATHER = INDEX + "out[i] = x[elem_to_loc(long(i), x_shape, x_strides, x_ndim)];"


def run(source, inputs, shape, dtype="float32", *, definition=(), **call):
    """With one output, `out`, and by default one thread for each of its elements."""
    kernel = metal_kernel("probe", list(inputs), ["out"], source, **dict(definition))
    call = {"grid": (int(np.prod(shape)), 1, 1), "threadgroup": (64, 1, 1), **call}
    (out,) = kernel(inputs=list(inputs.values()), output_shapes=[shape], output_dtypes=[dtype], **call)
    return out


def evaluate(expressions, dtype="float32", inputs=(), setup="", **call):
    source = setup + "".join(f"out[{n}] = {text};\n" for n, text in enumerate(expressions))
    return run(source, dict(inputs), (len(expressions),), dtype, grid=(1, 1, 1), **call).tolist()


def doubled(x, **call):
    return run(DOUBLE, {"x": x}, x.shape, x.dtype, **call)


def on_host(array):
    return kk.asarray(array).numpy()
