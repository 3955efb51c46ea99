"""`metal_kernel` with the arrays of each library."""

import functools

import numpy as np
import pytest
from mlx_calls import DOUBLE, GATHER, INDEX, doubled, on_host, run
from placing import torch_on

import kernelkit as kk


@pytest.fixture
def mx():
    return pytest.importorskip("mlx.core")


@pytest.fixture
def eagerly():
    """On a Mac, MLX would run the kernel itself."""
    return functools.partial(doubled, device="cpu")


@pytest.fixture(params=["kernelkit", "torch", "cupy", "jax"])
def place(request, device):
    """Puts a NumPy array on the device, as an array of each library."""
    if request.param == "kernelkit":
        return lambda x: kk.asarray(x, device)
    if device.kind not in {"torch": ("cpu", "cuda"), "cupy": ("cuda",), "jax": ("cpu", "cuda")}[request.param]:
        pytest.skip(f"{request.param} has no arrays there")
    if request.param == "torch":
        torch, name = torch_on(device)
        return lambda x: torch.from_numpy(x).to(name)
    library = pytest.importorskip(request.param)
    if request.param == "cupy":
        return library.asarray
    if device.kind == "cuda" and library.default_backend() == "cpu":
        pytest.skip("this JAX has no CUDA")
    return lambda x: library.device_put(x, library.devices(device.kind)[0])


def test_outputs_follow_the_first_array(device, place):
    x = place(np.arange(12, dtype=np.float32).reshape(3, 4))
    inputs = {"a": 2.0, "table": [1, 2], "x": x, "b": place(np.array(3, np.int32)), "c": np.array(4, np.float32)}
    source = INDEX + "out[i] = a * x[i] + table[1] * b + c + x_shape[1];"
    out = run(source, inputs, x.shape, x.dtype, template=[("T", x.dtype)])
    assert type(out) is type(x)
    assert kk.asarray(out).device is device
    assert (on_host(out) == 2 * on_host(x) + 14).all()


@pytest.mark.parametrize("value", [0, -2.5])
def test_init_value_in_each_library(place, value):
    out = run("out[1] = x[0];", {"x": place(np.ones(1, np.float32))}, (3,), "float16", init_value=value)
    assert on_host(out).tolist() == [value, 1, value]


@pytest.mark.parametrize("copied", [True, False])
def test_strided_inputs_of_each_library(place, copied):
    expected = np.arange(24, dtype=np.int32).reshape(4, 6)
    x = place(expected)
    if isinstance(x, kk.Array) and x.device.kind != "cpu":
        pytest.skip("a kk.Array has no views")
    x = kk.asarray(expected.T) if isinstance(x, kk.Array) else x.T
    out = run(GATHER, {"x": x}, x.shape, x.dtype, definition={"ensure_row_contiguous": copied})
    assert (on_host(out) == expected.T).all()


def test_the_device_of_a_call_overrides_that_of_the_kernel(device):
    x, definition = np.ones(9, np.float32), {"device": "cuda:99"}
    assert (doubled(x, definition=definition, device=device) == 2).all()
    with pytest.raises(kk.DeviceError, match="cuda:99"):
        doubled(x, definition=definition)


@pytest.mark.gpu
def test_streams_and_graphs_with_an_input_that_has_no_axes():
    torch = pytest.importorskip("torch")
    x, scale, stream = torch.ones(100, device="cuda"), torch.tensor(2.0, device="cuda"), torch.cuda.Stream()
    scaled = functools.partial(run, INDEX + "out[i] = x[i] * scale * x_shape[0];", {"x": x, "scale": scale}, (100,))
    out = scaled(stream=stream)
    stream.synchronize()
    assert out.tolist() == [200] * 100
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = scaled()
    scale.fill_(3)
    graph.replay()
    assert out.tolist() == [300] * 100


@pytest.mark.parametrize("shape", [(), (9,)])
def test_torch_gradients_are_refused_outside_a_function(shape):
    torch = pytest.importorskip("torch")
    x = torch.ones(shape, requires_grad=True)

    def twice(x):
        return run("out[0] = 2 * " + ("x[0];" if shape else "x;"), {"x": x}, ())

    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda _, x: twice(x))
        backward = staticmethod(lambda _, gradient: gradient.expand(shape) * 5)

    with pytest.raises(kk.ArgumentError, match=r"'x'.*gradient"):
        twice(x)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(kk.ArgumentError, match="gradient"):
        twice(torch.autograd.forward_ad.make_dual(x.detach(), x.detach()))
    with pytest.raises(kk.ArgumentError, match="no memory"):
        torch.vmap(twice)(torch.ones((2, *shape)))
    Twice.apply(x).backward()
    assert (x.grad == 5).all()


@pytest.mark.parametrize("transformation", ["grad", "jit", "vmap"])
def test_jax_tracers_are_refused(transformation):
    jax = pytest.importorskip("jax")
    with pytest.raises(kk.UnsupportedError, match="traced by JAX"):
        getattr(jax, transformation)(lambda x: doubled(x).sum())(jax.numpy.ones((2, 9)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "complex64"])
def test_mlx_arrays(device, mx, dtype):
    x = mx.arange(24).reshape(4, 6).astype(getattr(mx, dtype))[::2].T
    inputs = {"x": x, "one": mx.array(1, x.dtype)}
    source = INDEX + "out[i] = x[i] + T(one);"
    out = run(source, inputs, x.shape, x.dtype, template=[("T", x.dtype)], stream=mx.gpu, device=device)
    assert out.dtype == x.dtype
    assert mx.array_equal(out, x + 1)


def test_without_arrays_the_outputs_follow_their_dtype(mx):
    out = run("out[0] = n;", {"n": 3}, (1,), mx.int32)
    assert isinstance(out, mx.array)
    assert out.tolist() == [3]


def test_mlx_transformations_are_refused(mx, eagerly):
    x = mx.ones((2, 9))
    for transformed in (
        lambda: mx.grad(lambda x: (eagerly(3 * x) + x).sum())(x),
        lambda: mx.vjp(eagerly, [x], [x]),
        lambda: mx.jvp(eagerly, [x], [x]),
        lambda: mx.vmap(eagerly)(x),
        lambda: mx.compile(lambda x: eagerly(x))(x),
        lambda: mx.grad(lambda x: mx.array(run(DOUBLE, {"a": np.ones(1, "f"), "x": x}, x.shape)).sum())(x),
    ):
        with pytest.raises(kk.UnsupportedError, match="metal_kernel 'probe'") as caught:
            transformed()
        assert isinstance(caught.value, ValueError)
    assert (run(DOUBLE, {"a": np.ones(1, "f"), "x": x}, x.shape) == 2).all()


def test_mlx_gradients_that_do_not_need_the_kernels(mx, eagerly):
    twice = mx.custom_function(lambda x: eagerly(x))
    twice.vjp(lambda x, cotangent, _: eagerly(cotangent))
    x = mx.arange(9.0)
    assert mx.array_equal(mx.grad(lambda x: (twice(x) ** 2).sum())(x), 8 * x)
    assert mx.array_equal(mx.grad(lambda y: (eagerly(x) * y).sum())(mx.ones(9)), 2 * x)
    assert mx.array_equal(mx.grad(lambda x: (mx.stop_gradient(eagerly(x)) * x).sum())(x), 2 * x)


def test_mlx_arrays_on_an_apple_gpu_go_to_mlx(mx, monkeypatch):
    from kernelkit.integrations._mlx import mlx_calls

    seen, x = [], mx.ones(9)

    def define(**definition):
        seen.append(definition)
        return lambda **call: seen.append(call) or ["of MLX"]

    monkeypatch.setattr(mlx_calls, "_is_on_apple_gpu", lambda _: True)
    monkeypatch.setattr(mx.fast, "metal_kernel", define)
    source, definition = DOUBLE + "// not for here", {"compile_options": {"math_mode": "fast"}}
    template = [("T", np.float16), ("N", np.int64(2)), ("B", False)]
    assert run(source, {"x": x}, (9,), definition=definition, template=template, stream=mx.gpu) == "of MLX"
    flags = {"ensure_row_contiguous": True, "atomic_outputs": False, **definition}
    names = {"name": "probe", "input_names": ["x"], "output_names": ["out"]}
    assert seen[0] == {**names, "source": source, "header": "", **flags}
    assert seen[1].pop("inputs")[0] is x
    assert seen[1] == {
        "output_shapes": [(9,)],
        "output_dtypes": [mx.float32],
        "grid": (9, 1, 1),
        "threadgroup": (64, 1, 1),
        "template": [("T", mx.float16), ("N", 2), ("B", False)],
        "init_value": None,
        "verbose": False,
        "stream": mx.gpu,
    }
    assert doubled(x, device="cpu").tolist() == [2] * 9


def test_no_framework_is_imported(run_python):
    script = """
        import sys
        print("kernelkit.integrations" in sys.modules)
        kernel = kk.integrations.mlx.metal_kernel("one", [], ["out"], "out[0] = 1;")
        print(*kernel(inputs=[], output_shapes=[()], output_dtypes=["int8"], grid=(1, 1, 1), threadgroup=(1, 1, 1)))
        print(sys.modules.keys() & {"mlx", "torch", "jax", "cupy"})
    """
    assert run_python(script).split() == ["False", "1", "set()"]


def test_a_process_ends_quietly(device, start_python):
    script = f"""
        import sys
        from kernelkit.integrations.mlx import metal_kernel
        kernel = metal_kernel("length", ["x"], ["out"], "out[0] = x_shape[0];", device="{device}")
        one = (1, 1, 1)
        print(*kernel(inputs=[[1, 2]], output_shapes=[()], output_dtypes=["int8"], grid=one, threadgroup=one))
        sys.kept = list(sys.modules.values())  # as large libraries do, so that the modules are emptied one by one
    """
    assert start_python(script).communicate(timeout=240) == ("2\n", "")
