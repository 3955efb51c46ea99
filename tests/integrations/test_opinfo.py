"""The dense ops on the sample inputs of PyTorch's own operator tests, against PyTorch in float64."""

import pytest

from kernelkit import ops
from kernelkit.testing import assert_close

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")


def binary(op):
    return lambda a, b, alpha=1, rounding_mode=None: op(a, b) if alpha == 1 and not rounding_mode else None


def reduction(op):
    def call(x, dim=None, keepdim=False):
        axis = None if dim in ((), []) or not x.ndim else dim  # PyTorch lets an array of no axes have an axis 0
        return op(x, axis)

    return call


def along_last_axes(op):
    def call(x, shape, *parameters, eps=1e-5, **named):
        flat = [each if each is None else each.flatten() for each in (*parameters, *named.values())]
        return op(x.flatten(x.ndim - len(shape)), *flat, eps=eps)

    return call


def softmax(x, dim, dtype=None):
    return None if dtype or not x.ndim else ops.softmax(x.transpose(dim, -1)).transpose(dim, -1)


# None for a sample with an option that the op does not have.
OURS = {
    "add": binary(ops.add),
    "sub": binary(ops.subtract),
    "mul": binary(ops.multiply),
    "true_divide": binary(ops.divide),
    "nn.functional.relu": ops.relu,
    "nn.functional.gelu": lambda x, approximate="none": ops.gelu(x) if approximate == "none" else None,
    "nn.functional.silu": ops.silu,
    "sigmoid": ops.sigmoid,
    "tanh": ops.tanh,
    "exp": ops.exp,
    "half": lambda x, memory_format=None: ops.cast(x, torch.float16),
    "contiguous": lambda x, memory_format=None: ops.contiguous(x),
    "sum": reduction(ops.sum),
    "mean": reduction(ops.mean),
    "amax": reduction(ops.max),
    "amin": reduction(ops.min),
    "softmax": softmax,
    "nn.functional.rms_norm": along_last_axes(ops.rms_norm),
    "nn.functional.layer_norm": along_last_axes(ops.layer_norm),
    "matmul": ops.matmul,
}


def widened(value):
    return value.double() if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("name", OURS)
def test_sample_inputs(device, name):
    from torch.testing._internal.common_methods_invocations import op_db

    if device.kind == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    info, compared = next(each for each in op_db if each.name == name and not each.variant_test_name), 0
    for dtype in [torch.float32, torch.bfloat16][: 1 if device.kind == "cpu" else 2]:  # each takes its own compiles
        for sample in info.sample_inputs(str(device), dtype):
            arguments, options = (sample.input, *sample.args), dict(sample.kwargs)
            if name.endswith("norm"):
                options["eps"] = abs(options.get("eps") or 1e-5)  # the ops refuse a negative one
            if (got := OURS[name](*arguments, **options)) is None:
                continue
            want = info(*map(widened, arguments), **{key: widened(value) for key, value in options.items()})
            assert got.dtype == (torch.float16 if name == "half" else dtype)
            want = want.reshape(got.shape) if options.get("keepdim") or name.endswith("norm") else want
            # A product's terms reach 81 here, and their sum may cancel.
            assert_close(got, want.to(got.dtype), ulps=1, rtol=4e-6, atol=1e-4 if name == "matmul" else 1e-5)
            compared += 1
    assert compared
