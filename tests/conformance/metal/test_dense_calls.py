"""What holds for all dense ops: refusals, libraries, memory and very large arrays."""

import re
import tracemalloc

import numpy as np
import pytest
from dense import also_compiled_by_nvrtc as also_compiled_by_nvrtc
from placing import torch_on

import kernelkit as kk
from kernelkit import ops
from kernelkit.testing import assert_close, assert_exact, pattern

CALLS = {
    "add": lambda x, **options: ops.add(x, x, **options),
    "sum": lambda x, **options: ops.sum(x, 0, **options),
    "softmax": ops.softmax,
    "matmul": lambda x, **options: ops.matmul(x, x, **options),
}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, out: ops.add(x, x[:, :3], out=out), "add: the shapes [4, 4] and [4, 3] do not broadcast"),
        (lambda x, out: ops.add(1, 2.0, out=out), "add: at least one of a and b must be an array"),
        (lambda x, out: ops.add(x, "1", out=out), "add: b: "),
        (lambda x, out: ops.add(x, 1j, out=out), "add: b: "),
        (lambda x, out: ops.add(x, 1e39, out=out), "add: the number 1e+39 is beyond the range of float32"),
        (lambda x, out: ops.add(x, 10**400, out=out), "is beyond the range of float32"),
        (lambda x, out: ops.add(x, -(2**20_000), out=out), "add: the number of 20001 bits is beyond the range"),
        (lambda x, out: ops.add(x, 2.0**128 - 2.0**103, out=out), "is beyond the range of float32"),
        (lambda x, out: ops.add(x, np.timedelta64(3, "s"), out=out), "add: b: expected an array, got timedelta64"),
        (lambda x, out: ops.rms_norm(x, eps=np.timedelta64(3, "s"), out=out), "rms_norm: eps must be a number"),
        (lambda x, out: ops.rms_norm(x, eps=np.True_, out=out), "rms_norm: eps must be a number"),
        (lambda x, out: ops.rms_norm(x, eps=10**400, out=out), "rms_norm: eps is beyond the range of float32"),
        (lambda x, out: ops.add(x.astype("u1"), -1), "add: the number -1 is beyond the range of uint8"),
        (lambda x, out: ops.add(x.astype("u8"), x.astype("i1")), "no integer type holds both uint64 and int8"),
        (lambda x, out: ops.silu_mul(x.astype("c8"), x, out=out), "silu_mul: gate must be float32, "),
        (lambda x, out: ops.exp(x.astype(">f4"), out=out), "exp: x"),
        (lambda x, out: ops.exp(x.astype("f2"), out=out), "exp: out must be float16, not float32"),
        (lambda x, out: ops.relu(x[:2], out=out), "relu: out must have the shape [2, 4], not [4, 4]"),
        (lambda x, out: ops.relu(out.T, out=out), "relu: out may be x itself, but must not overlap it"),
        (lambda x, out: ops.add(out, out[0], out=out), "add: out may be b itself, but must not overlap it"),
        (lambda x, out: ops.cast(out.view("f2")[:, ::2], "f4", out=out), "cast: out may be x itself"),
        (lambda x, out: ops.cast(x, "complex64"), "cast: dtype must be bool, an integer or a float"),
        (lambda x, out: ops.cast(x, "no such type"), "cast: "),
        (lambda x, out: ops.sum(x, 2, out=out[0]), "sum: axis 2 is out of range for the shape [4, 4]"),
        (lambda x, out: ops.sum(x, (0, -2)), "sum: axis (0, -2) names an axis of the shape [4, 4] twice"),
        (lambda x, out: (ops.sum(x, (1,)), ops.sum(x, (1.0,))), "sum: axis must be an integer"),
        (lambda x, out: ops.mean(x, True), "mean: axis must be an integer"),
        (lambda x, out: ops.max(x[:0], 0, out=out[0]), "max: there is nothing to compare along the axes [0]"),
        (lambda x, out: ops.min(out, 0, out=out[0]), "min: out is written, so it must not overlap x"),
        (lambda x, out: ops.softmax(out, out=out), "softmax: out is written, so it must not overlap x"),
        (lambda x, out: ops.softmax(x.astype(float)), "softmax: x must be float32, float16 or bfloat16, not float64"),
        (lambda x, out: ops.softmax(x[0, 0, ...]), "softmax: x must have an axis"),
        (lambda x, out: ops.rms_norm(x, x[0, :3], out=out), "rms_norm: weight must have the shape [N] = [4], not [3]"),
        (lambda x, out: ops.layer_norm(x, eps=-1, out=out), "layer_norm: eps must be at least 0"),
        (
            lambda x, out: ops.matmul(x, x[:3], out=out),
            "matmul: the inner sizes of the shapes [4, 4] and [3, 4] differ",
        ),
        (lambda x, out: ops.matmul(x.reshape(2, 4, 2), x.reshape(4, 2, 2)), "[2, 4, 2] and [4, 2, 2] do not broadcast"),
        (lambda x, out: ops.matmul(x, x[0, 0, ...]), "matmul: both arrays need an axis"),
        (lambda x, out: ops.matmul(x.astype("i4"), x), "matmul: a must be float32, float16 or bfloat16, not int32"),
        (lambda x, out: ops.matmul(x, out, out=out), "matmul: out is written, so it must not overlap b"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(call, message):
    out = np.full((4, 4), 7, "float32")
    with pytest.raises(kk.ArgumentError, match=re.escape(message)):
        call(np.ones((4, 4), "float32"), out)
    assert (out == 7).all()


@pytest.mark.parametrize("library", ["torch", "jax.numpy", "mlx.core", "cupy"])
@pytest.mark.parametrize("name", CALLS)
def test_results_are_of_the_callers_library(library, name):
    module, x = pytest.importorskip(library), pattern((32, 32), "float32")
    given = module.asarray(x.copy()) if library != "mlx.core" else module.array(x)
    got = CALLS[name](given)
    assert type(got) is type(given)
    assert_close(got, CALLS[name](x))


def test_a_type_that_jax_would_narrow_is_refused():
    jax = pytest.importorskip("jax")
    with pytest.raises(kk.ArgumentError, match=r"^sum: .*int64"):
        ops.sum(jax.numpy.full(4, 2**30, "int32"))


@pytest.mark.parametrize("name", CALLS)
def test_a_gradient_is_never_dropped(name):
    torch = pytest.importorskip("torch")
    x = torch.ones(32, 32)
    CALLS[name](x)
    with pytest.raises(kk.ArgumentError, match=f"^{name}: [ax] has requires_grad"):
        CALLS[name](x.requires_grad_())


@pytest.mark.parametrize("name", CALLS)
def test_host_arrays_on_a_stream_of_any_device(device, name):
    x = pattern((300, 300), "float32")
    with kk.Stream(device) as stream:
        got = CALLS[name](x)
    stream.synchronize()
    assert_close(got, CALLS[name](x), rtol=1e-5, atol=1e-4)


def test_a_result_that_only_has_dlpack():
    out = np.zeros((), "float32")

    class Foreign:
        __dlpack__, __dlpack_device__ = out.__dlpack__, out.__dlpack_device__

    ops.sum(np.ones(300_000, "float32"), out=Foreign())
    assert out == 300_000


@pytest.mark.kk_unsanitized  # which takes memory of its own
@pytest.mark.parametrize("name", CALLS)
def test_no_temporary_of_full_size(name):
    x = pattern((512, 512), "float32")
    out = CALLS[name](x)
    CALLS[name](x, out=out)
    before = kk.device("cpu").memory().reserved
    tracemalloc.start()
    CALLS[name](x, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + kk.device("cpu").memory().reserved - before < x.nbytes // 16


@pytest.mark.parametrize("name", CALLS)
def test_offsets_past_32_bits(name):
    try:
        memory = np.zeros((1 << 32) + 1024, "float16")  # untouched pages cost nothing
    except MemoryError:
        pytest.skip("cannot reserve 8 GiB")
    x = np.lib.stride_tricks.as_strided(memory, (17, 17), ((1 << 29) + 2, 2))
    x[...] = pattern((17, 17), "float16")
    assert_close(CALLS[name](x), CALLS[name](x.copy()))


@pytest.mark.gpu
def test_more_than_2_to_the_32_elements():
    torch, _ = torch_on(kk.device("cuda"))
    x = torch.empty(65_600, 65_544, dtype=torch.bfloat16, device="cuda").normal_()
    last, out = x[-8:].float(), torch.empty_like(x)
    assert_exact(ops.add(x, x[0], out=out)[-8:], x[-8:] + x[0])
    assert_exact(ops.relu(x, out=out)[-8:], x[-8:].relu())
    assert_close(ops.softmax(x, out=out)[-8:], last.softmax(-1).bfloat16(), ulps=1)
    assert_close(ops.sum(x, 1)[-8:], last.sum(1).bfloat16(), ulps=1, atol=1e-3)
    assert_close(ops.sum(x, 0)[-8:], x[:, -8:].float().sum(0).bfloat16(), ulps=1, atol=1e-3)
    flat = ops.rms_norm(x.view(-1), out=out.view(-1))
    assert_close(flat[-9999:], x.view(-1)[-9999:], ulps=1)
    for inner in (64, 63):
        a, b = x[:, :inner].contiguous(), x[:inner].contiguous()
        assert_close(ops.matmul(a, b, out=out)[-8:], (a[-8:].float() @ b.float()).bfloat16(), ulps=1, atol=1e-4)
    x[-1, -1] = 100
    assert ops.max(x).item() == 100
