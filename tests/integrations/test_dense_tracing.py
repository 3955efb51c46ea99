"""Every dense op gives the same bits traced as it does eagerly."""

import ml_dtypes
import numpy as np
import pytest

import kernelkit as kk
from kernelkit import ops
from kernelkit.testing import assert_exact, pattern


def everything(x, weight, row, counts):
    """Of x [rows, 32], weight [32, 32], row [32] and integers [32]."""
    y = ops.silu_mul(ops.matmul(ops.rms_norm(x, row), weight), x)
    y = ops.divide(ops.subtract(1, ops.multiply(y, 0.5)), ops.add(ops.sigmoid(x), counts))
    y = ops.layer_norm(ops.gelu(ops.silu(ops.tanh(y))), row, row, eps=1e-3)
    narrow = ops.cast(ops.softmax(y), "bfloat16")
    reduced = ops.sum(y, -1), ops.mean(y, (0, 1)), ops.max(narrow, 0), ops.min(counts), ops.matmul(x, row)
    return narrow, ops.relu(counts), ops.exp(counts), ops.multiply(counts, 2), ops.multiply(counts, 2.0), *reduced


def inputs(rows=6):
    reals = (pattern(shape, "float32", seed=seed) for seed, shape in enumerate([(rows, 32), (32, 32), 32]))
    return *reals, pattern(32, "int32", low=1, high=9)


def eagerly(arrays, device):
    return tuple(each.numpy() for each in everything(*(kk.asarray(each, device) for each in arrays)))


def test_torch_compile_with_dynamic_shapes(torch, fresh_torch_compiler, device):
    compiled = torch.compile(everything, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (6, 9):
        got = compiled(*(torch.tensor(x, device=str(device)) for x in inputs(rows)))
        assert_exact(got, eagerly(inputs(rows), device))


def test_torch_compile_in_place(torch, fresh_torch_compiler, device):
    x = torch.ones(40, device=str(device))
    assert torch.compile(lambda x: ops.add(x, x, out=x) + 1, fullgraph=True, backend="aot_eager")(x).sum() == 120
    assert x.sum() == 80


def test_torch_compile_does_not_read_the_table_of_modules(torch, fresh_torch_compiler):
    """It copies a dict that it reads, which fails if a module is imported meanwhile."""
    convert = kk.atomistic.convert
    explained = torch._dynamo.explain(lambda x: convert(ops.relu(x), "m", "mm"))(torch.ones(3))
    names = [guard.name for guard in explained.out_guards]
    assert names and not [name for name in names if "modules" in name]


@pytest.mark.gpu
def test_a_cuda_graph(torch, fresh_torch_compiler):
    a = torch.randn(1024, 1024, device="cuda").bfloat16()

    def step():
        return ops.sum(ops.softmax(ops.matmul(a, a.T)), 0)

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    a.normal_()
    graph.replay()
    assert_exact(result, step())


def test_jit_and_vmap(device):
    jax = pytest.importorskip("jax")
    place = jax.devices("gpu" if device.kind == "cuda" else "cpu")[0]
    x, *others = inputs()
    want = eagerly((x, *others), device)
    assert_exact(jax.jit(everything)(*jax.device_put((x, *others), place)), want)
    mapped = jax.jit(jax.vmap(everything, (0, None, None, None)))(*jax.device_put((np.stack([-x, x]), *others), place))
    assert_exact(tuple(each[1] for each in mapped), want)


@pytest.mark.parametrize("kind", [np.float16, ml_dtypes.bfloat16, np.longdouble])
def test_pytorch_traces_a_float_of_any_numpy_type(torch, kind):
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(lambda x: ops.multiply(x, kind(1.5)))(torch.ones(2))
    assert_exact(graph(torch.full((2,), 2.0)), np.full(2, 3, "float32"))


def test_jax_tells_the_zeros_of_bfloat16_apart():
    jax = pytest.importorskip("jax")
    zeros = ml_dtypes.bfloat16(0.0), ml_dtypes.bfloat16(-0.0)
    got = jax.jit(lambda x: [ops.divide(x, zero) for zero in zeros])(jax.numpy.ones(1))
    assert [each.item() for each in got] == [np.inf, -np.inf]


def test_jax_is_never_given_a_type_that_it_would_narrow():
    jax = pytest.importorskip("jax")
    with pytest.raises(kk.Error, match="int64"):
        jax.jit(ops.sum)(jax.numpy.full(4, 2**30, "int32"))
