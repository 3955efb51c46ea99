"""`integrations.mlx.metal_kernel`: MLX's signature, meaning and errors, for arrays of any library."""

import functools
import itertools

import ml_dtypes
import numpy as np
import pytest

import kernelkit as kk
from kernelkit.integrations._mlx.source import PRELUDE_DIRECTORY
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
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        if device.kind == "cuda" and not library.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        return lambda x: library.from_numpy(x).to(str(device))
    if request.param == "cupy":
        return library.asarray
    if device.kind == "cuda" and library.default_backend() == "cpu":
        pytest.skip("this JAX has no CUDA")
    return lambda x: library.device_put(x, library.devices(device.kind)[0])


# The signature


def test_the_generated_source(capsys):
    source = "// x_shape s_shape out_shape\nout[thread_index_in_simdgroup] = x[0] * x_ndim + few[few_strides[0]] + s;"
    inputs = {"x": np.ones((2, 4), np.float16), "few": np.arange(7, dtype=np.uint8), "s": 2**40}
    header = "// few_ndim threads_per_grid"
    template = [("T", BFLOAT16), ("N", 3), ("B", True)]
    run(source, inputs, (1,), template=template, definition={"header": header}, verbose=True)
    name = "custom_kernel_probe__bfloat16_t_3_1_float16_t_uint8_tc_int64_ts_float"
    instance = f"{name}<bfloat16_t, 3, true>"
    expected = f"""{header}
template <typename T, int N, bool B>
[[kernel]] void {name}(
  const device float16_t* x [[buffer(0)]],
  const constant int* x_shape [[buffer(1)]],
  const constant int& x_ndim [[buffer(2)]],
  const constant uint8_t* few [[buffer(3)]],
  const constant int64_t* few_strides [[buffer(4)]],
  const constant int64_t& s [[buffer(5)]],
  device float* out [[buffer(6)]],
  uint thread_index_in_simdgroup [[thread_index_in_simdgroup]]) {{
{source}
}}

template [[host_name("{name}")]] [[kernel]] decltype({instance}) {instance};
"""
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype):
    x = (np.arange(70) * (1 + 2j if dtype == "complex64" else 1)).astype(dtype)
    source = INDEX + "T value = x[i]; out[i] = i ? value : last;"
    out = run(source, {"x": x, "last": x[-1, ...]}, x.shape, dtype, template=[("T", x.dtype)], device=device)
    assert out.dtype == x.dtype
    assert out.tolist() == [x[-1], *x[1:]]


def test_numbers_and_lists_have_the_types_that_mlx_gives_them(device):
    typed = {
        "bool": True,
        "int": -(2**31),
        "long": 2**31,
        "float": np.float64(0.1),
        "half": np.float16(1.5),
        "complex64_t": 3 - 4j,
    }
    lists = {"flags": [False, True], "table": [[1, 2], [3, 4]], "wide": (1, 2**40), "reals": [1, 2.5]}
    inputs = {f"a_{type_}": value for type_, value in typed.items()} | lists
    same = [f"is_same_v<decltype(copy_{type_}), {type_}>" for type_ in typed]
    setup = "".join(f"auto copy_{type_} = a_{type_};" for type_ in typed)
    values = ["a_long", "a_float", "a_complex64_t.imag", "flags[1]", "table[3]", "table_shape[1]", "reals[1]"]
    sizes = [f"sizeof({name}[0])" for name in lists]
    found = evaluate(same + values + sizes, inputs=inputs, setup=setup, device=device)
    assert found == [*[1] * 6, 2**31, np.float32(0.1), -4, 1, 4, 2, 2.5, 1, 4, 8, 4]


def test_template_values_that_python_holds_equal_are_told_apart(device):
    found = [evaluate(["sizeof(V)", "V"], template=[("V", value)], device=device) for value in (1, True, np.int64(-2))]
    assert found == [[4, 1], [1, 1], [4, -2]]
    with pytest.raises(ValueError, match="V is a dtype, an int or a bool, not float"):
        evaluate(["sizeof(V)", "V"], template=[("V", 1.0)], device=device)


def test_several_outputs_and_a_header(device):
    header = "template <typename T> T square(T x) { return x * x; } // ends in a comment"
    source = INDEX + "squares[i] = square(x[i]); if (!i) count[0] = x_shape[0];"
    kernel = metal_kernel("both", ["x"], ["squares", "count"], source, header, device=device)
    for length in (7, 8):
        x = np.arange(length, dtype=np.float32)
        shapes, dtypes = [x.shape, ()], [np.float32, np.int16]
        squares, count = kernel(
            inputs=[x], output_shapes=shapes, output_dtypes=dtypes, grid=(length, 1, 1), threadgroup=(4, 1, 1)
        )
        assert (squares.tolist(), count.shape, count.dtype, count) == ((x * x).tolist(), (), np.int16, length)


@pytest.mark.parametrize("view", [np.transpose, lambda x: x[::-1, 1::2], lambda x: np.broadcast_to(x[1], (3, 6))])
@pytest.mark.parametrize("copied", [True, False])
def test_strided_inputs(device, view, copied):
    x = view(np.arange(24, dtype=np.float32).reshape(4, 6))
    call = {"definition": {"ensure_row_contiguous": copied}, "device": device}
    assert (run(GATHER, {"x": x}, x.shape, **call) == x).all()
    strides = [stride // 4 for stride in (x.copy() if copied else x).strides]
    assert evaluate(["x_strides[0]", "x_strides[1]"], inputs={"x": x}, **call) == strides


def test_atomic_outputs(device):
    source = INDEX + "atomic_fetch_add_explicit(&out[x[i]], 1, memory_order_relaxed);"
    x = np.arange(1000, dtype=np.int32) % 7
    for dtype in ("float32", "uint32"):
        call = {"definition": {"atomic_outputs": True}, "grid": (1000, 1, 1), "device": device}
        assert run(source, {"x": x}, (7,), dtype, init_value=5, **call).tolist() == (np.bincount(x) + 5).tolist()


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("float32", -0.0, -0.0),
        ("float16", -1e9, -np.inf),
        (BFLOAT16, 1.5, 1.5),
        ("int64", 2**24 + 1, 2**24),
        ("int32", -2.7, -2),
        ("int32", np.inf, 2**31 - 1),
        ("bool", 0.5, True),
        ("complex64", 2, 2),
    ],
)
def test_init_value_is_a_float_first(dtype, value, expected):
    out = run("", {}, (2, 3), dtype, init_value=value)
    assert out.tobytes() == np.full((2, 3), expected, dtype).tobytes()


@pytest.mark.parametrize(("mode", "is_fast"), [("safe", 0), ("relaxed", 0), ("fast", 1)])
def test_math_modes(device, mode, is_fast):
    setup = "#ifndef __FAST_MATH__\n#define __FAST_MATH__ 0\n#endif\n"
    definition = {"compile_options": {"math_mode": mode}}
    assert evaluate(["__FAST_MATH__"], setup=setup, definition=definition, device=device) == [is_fast]


def test_a_kernel_is_compiled_once_even_if_it_is_defined_again(cache_dir):
    def compiles_after(source, length):
        assert (run(source, {"x": np.ones(length, np.float32)}, (length,)) == 2).all()
        info = kk.cache.info()
        return info.compiles, info.hits

    first = compiles_after(DOUBLE + "// once", 10)
    assert compiles_after(DOUBLE + "// once", 20) == first
    assert compiles_after(INDEX + "out[i] = 2;", 20)[0] == first[0] + 1


# Geometry


def test_every_attribute(device):
    vectors = {
        "thread_position_in_grid": [21, 5, 0],
        "thread_position_in_threadgroup": [5, 2, 0],
        "threadgroup_position_in_grid": [1, 1, 0],
        "threadgroups_per_grid": [2, 2, 1],
        "threads_per_grid": [30, 6, 1],
        "threads_per_threadgroup": [14, 3, 1],
        "dispatch_threads_per_threadgroup": [16, 3, 1],
    }
    expected = {f"{name}.{axis}": value[n] for name, value in vectors.items() for n, axis in enumerate("xyz")}
    expected |= {"thread_index_in_threadgroup": 33, "thread_index_in_simdgroup": 1, "thread_index_in_quadgroup": 1}
    expected |= {"simdgroup_index_in_threadgroup": 1, "quadgroup_index_in_threadgroup": 8}
    expected |= {"simdgroups_per_threadgroup": 2, "dispatch_simdgroups_per_threadgroup": 2}
    expected |= {"quadgroups_per_threadgroup": 11, "dispatch_quadgroups_per_threadgroup": 12}
    expected |= {"thread_execution_width": 32, "threads_per_simdgroup": 32}
    source = "if (any(thread_position_in_grid != uint3(21, 5, 0))) return;"
    source += "".join(f"out[{n}] = {name};" for n, name in enumerate(expected))
    out = run(source, {}, (len(expected),), "int32", grid=(30, 6, 1), threadgroup=(16, 3, 1), device=device)
    assert dict(zip(expected, out.tolist(), strict=True)) == expected


def test_the_group_is_clamped_to_the_grid(device):
    source = "out[0] = dispatch_threads_per_threadgroup.x; out[1] = dispatch_threads_per_threadgroup.y;"
    assert run(source, {}, (2,), grid=(5, 9, 1), threadgroup=(256, 2, 2), device=device).tolist() == [5, 2]


def test_an_empty_grid_runs_nothing(device):
    assert doubled(np.ones((0, 3), np.float32), threadgroup=(0, 1, 1), device=device).shape == (0, 3)
    assert run("out[0] = 1;", {}, (1,), grid=(4, 0, 1), init_value=7, device=device) == 7


@pytest.mark.parametrize("axis", [1, 2])
def test_a_grid_of_more_groups_than_cuda_has_along_an_axis(device, axis):
    count = 2 * 65535 * 2 + 5
    names = ["thread_position_in_grid", "threadgroup_position_in_grid", "threads_per_grid", "threadgroups_per_grid"]
    names.append("threads_per_threadgroup")
    source = "".join(f"out[5 * {names[0]}[{axis}] + {n}] = {name}[{axis}];" for n, name in enumerate(names))
    grid, group = (np.roll([extent, 1, 1], axis) for extent in (count, 2))
    out = run(source, {}, (count, 5), "int32", grid=grid, threadgroup=group, device=device)
    i = np.arange(count)
    expected = np.broadcast_arrays(i, i // 2, count, count // 2 + 1, np.where(i == count - 1, 1, 2))
    assert (out == np.transpose(expected)).all()


def test_a_full_group_of_a_kernel_that_wants_many_registers(device):
    source = """
        float held[96];
        MLX_MTL_PRAGMA_UNROLL for (int n = 0; n < 96; ++n) held[n] = x[(i + n) % 1024];
        for (int round = 0; round < rounds; ++round) {
            MLX_MTL_PRAGMA_UNROLL for (int n = 0; n < 96; ++n) held[n] = max(held[n], held[(n + 1) % 96] - 1);
        }
        float total = 0;
        MLX_MTL_PRAGMA_UNROLL for (int n = 0; n < 96; ++n) total += held[n];
        out[i] = total;"""
    inputs = {"x": np.ones(1024, np.float32), "rounds": 3}
    for _ in range(2):
        assert (run(INDEX + source, inputs, (1024,), threadgroup=(1024, 1, 1), device=device) == 96).all()


# Array libraries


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


# The prelude


def test_limits(device):
    types = {"float": np.float32, "float16_t": np.float16, "bfloat16_t": BFLOAT16}
    members = ("max", "min", "finite_max", "finite_min")
    found = evaluate([f"Limits<{type_}>::{member}" for type_ in types for member in members], device=device)
    largest = [float(ml_dtypes.finfo(dtype).max) for dtype in types.values()]
    assert found == [value for most in largest for value in (np.inf, -np.inf, most, -most)]
    others = ["Limits<int64_t>::min", "Limits<uint8_t>::finite_max", "Limits<bool>::max", "WorkPerThread<half>::n"]
    others += ["Limits<complex64_t>::min.imag < -FLT_MAX", "max(Limits<int>::min, n)"]
    assert evaluate(others, "int64", {"n": 5}, device=device) == [-(2**63), 255, 1, 4, 1, 5]


def test_casts_and_arithmetic(device):
    expressions = {
        "ceildiv(9, 4u)": 3,
        "bfloat16_to_uint16(bfloat16_t(1.0f))": 0x3F80,
        "uint16_to_bfloat16(0x4000)": 2,
        "sizeof(ConditionalType<false, char, int>::type) + REDUCE_N_READS": 8,
        "cast_to<int>(2.5f)": 2,
        "cast_to<bool>(-0.0f)": 0,
        "cast_to<bool>(complex64_t(0, 1))": 1,
        "log1p(bfloat16_t(1e-20f))": float(BFLOAT16.type(1e-20)),
        "log1p(INFINITY)": np.inf,
        "log1p(-1.0f)": -np.inf,
    }
    assert evaluate(list(expressions), device=device) == list(expressions.values())
    x = np.array([-0.9, -1e-5, 1e-9, 3e-7, 0.2, 5, 1e30], np.float32)
    found = run(INDEX + "out[i] = log1p(x[i]);", {"x": x}, x.shape, device=device)
    np.testing.assert_allclose(found, np.log1p(x.astype(float)), rtol=5e-7)


def test_complex_numbers(device):
    z, w = 3 - 2j, -1.5 + 4j
    expressions = {
        "z + w": z + w,
        "z - w": z - w,
        "z * w": z * w,
        "z / w": z / w,
        "-z": -z,
        "z + 1": z + 1,
        "2.0f - z": 2 - z,
        "z - 0.5h": z - 0.5,
        "2 / z": 2 / z,
        "z % w": 2j,
        "z > w": 1,
        "z <= w": 0,
        "z == z": 1,
        "z < complex64_t(3, 0)": 1,
        "float(z)": 3,
        "float2(w).y": 4,
        "complex64_t(complex32_t(z))": z,
        "kept[1]": z + w,
        "simd_shuffle(w, 0)": w,
        "complex64_t()": 0,
        "log1p(z)": np.log1p(z),
        "log1p(complex64_t(1e-3f, 2e-3f))": np.log1p(1e-3 + 2e-3j),
    }
    setup = "threadgroup complex64_t kept[2]; kept[1] = z; kept[1] += w;"
    found = evaluate(list(expressions), "complex64", {"z": z, "w": w}, setup, device=device)
    np.testing.assert_allclose(found, list(expressions.values()), rtol=5e-7)


def test_indexing(device):
    x = np.zeros((3, 5, 4, 6), np.float32).transpose(2, 0, 3, 1)[::2]
    strides = np.array(x.strides) // 4
    at = "uint3(4, 2, 5), x_shape, x_strides"
    expressions = {
        f"elem_to_loc({at}, x_ndim)": strides @ (1, 2, 2, 4),
        f"elem_to_loc_2_nd<int>({at}, x_strides, x_ndim).y": strides @ (1, 2, 2, 4),
        f"elem_to_loc_3_nd({at}, x_strides, x_strides, x_ndim).z": strides @ (1, 2, 2, 4),
        "elem_to_loc_1(3, x_strides[1])": 3 * strides[1],
        "elem_to_loc_2(uint2(2, 1), x_strides)": strides[:2] @ (1, 2),
        "elem_to_loc_3(uint3(5, 2, 1), x_strides)": strides[:3] @ (1, 2, 5),
    }
    call = {"definition": {"ensure_row_contiguous": False}, "device": device}
    assert evaluate(list(expressions), "int64", {"x": x}, **call) == list(expressions.values())
    source = """
        LoopedElemToLoc<2> walk(x_ndim);
        for (int n = 0; n < 18; ++n) {
            out[n] = walk.location();
            n % 2 ? walk.next(x_shape, x_strides) : walk.next(n + 1, x_shape, x_strides);
        }"""
    numbers = list(itertools.accumulate([1 if n % 2 else n + 1 for n in range(17)], initial=0))
    expected = strides @ np.unravel_index(numbers, x.shape)
    assert run(source, {"x": x}, (18,), "int64", grid=(1, 1, 1), **call).tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["int64", "bool", BFLOAT16], ids=str)
def test_shuffles_of_types_that_metal_itself_cannot_shuffle(device, dtype):
    x = (np.arange(32) % 3 << 40).astype(dtype)
    source = INDEX + "out[i] = simd_shuffle_and_fill_up(simd_shuffle(x[i], 31 - i), x[1], 1);"
    assert run(source, {"x": x}, (32,), dtype, device=device).tolist() == [x[1], *x[:0:-1]]


def test_the_overloads_for_apples_compiler_agree_with_the_translators():
    """This shows that they are sound C++; only a Mac can show that its compiler takes them."""
    x = np.linspace(1, 3, 32).astype(BFLOAT16)
    source = """
        out[i] = fast::exp(x[i]) + fma(x[i], x[0], x[1]) + simd_sum(x[i]) + simd_shuffle_xor(x[i], 1)
            + (simd_shuffle(long(i) << 40, 3) >> 40) + simd_shuffle(complex64_t(0, i), 5).imag;"""
    header = f'#include "{PRELUDE_DIRECTORY / "mlx_overloads.h"}"'
    assert (
        run(INDEX + source, {"x": x}, (32,), definition={"header": header}) == run(INDEX + source, {"x": x}, (32,))
    ).all()


# Errors


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"output_names": []}, "at least one output"),
        ({"input_names": "x"}, "input_names takes a list"),
        ({"input_names": ["out"]}, "two parameters are named 'out'"),
        ({"output_names": ["a b"]}, "'a b' in output_names"),
        ({"name": "a-b"}, "letters, digits and _"),
        ({"source": None}, "source is text"),
        ({"compile_options": "fast"}, "takes a dict"),
        ({"compile_options": {"unroll": 1}}, "no compile option 'unroll'"),
        ({"compile_options": {"math_mode": "precise"}}, "'safe', 'relaxed' or 'fast'"),
    ],
)
def test_bad_definitions(changes, message):
    with pytest.raises(kk.ArgumentError, match=message) as caught:
        metal_kernel(**{"name": "k", "input_names": ["x"], "output_names": ["out"], "source": "", **changes})
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": []}, "inputs must have size 1.* has size 0"),
        ({"inputs": np.ones((1, 9), "f")}, "inputs takes a list"),
        ({"inputs": [None]}, "'x': expected an array, a number or a list of numbers, got NoneType"),
        ({"inputs": [np.ones(9)]}, "'x': Metal has no type for float64"),
        ({"inputs": [np.ones(9, ">f4")]}, "'x': .*byte order"),
        ({"inputs": [np.ma.ones((), "f")]}, "'x': .*mask"),
        ({"inputs": [[[1], [2, 3]]]}, "'x': .*equal lengths"),
        ({"inputs": [[[np.ones((), "f")]]]}, "'x': a list must hold numbers"),
        ({"inputs": [2**63]}, "'x': .*64 bits"),
        ({"output_shapes": [(9,), (9,)]}, "output_shapes must have size 1"),
        ({"output_shapes": [(-1,)]}, "negative extent"),
        ({"output_dtypes": []}, "output_dtypes must have size 1"),
        ({"output_dtypes": [np.float64]}, "output_dtypes: Metal has no type for float64"),
        ({"output_dtypes": [[1]]}, "output_dtypes: expected a dtype"),
        ({"template": {"T": 1}}, r"\(name, value\) pairs"),
        ({"template": [("T", "float")]}, "T is a dtype, an int or a bool, not str"),
        ({"template": [("T", None)]}, "T is a dtype, an int or a bool"),
        ({"template": [("T", np.ones(2))]}, "T is a dtype, an int or a bool, not ndarray"),
        ({"template": [("N", 2**31)]}, "N does not fit in an int"),
        ({"grid": (9,)}, "grid takes three integers"),
        ({"grid": (9.0, 1, 1)}, "grid takes three integers"),
        ({"grid": (9, -1, 1)}, "negative extent"),
        ({"grid": (2**32, 1, 1)}, "4294967296|4,294,967,296"),
        ({"threadgroup": (0, 1, 1)}, "has no threads"),
        ({"threadgroup": (64, 32, 1)}, "2048 threads, and the most is 1024"),
        ({"init_value": "0"}, "init_value is a real number"),
        ({"init_value": 10**400}, "init_value is a real number"),
        ({"stream": 3}, "stream= takes"),
    ],
)
def test_bad_calls(changes, message):
    call = {"inputs": [np.ones(9, "f")], "output_shapes": [(9,)], "output_dtypes": ["float32"]}
    call |= {"grid": (9, 1, 1), "threadgroup": (9, 1, 1), **changes}
    with pytest.raises(kk.Error, match=f"^metal_kernel 'probe': .*({message})") as caught:
        metal_kernel("probe", ["x"], ["out"], DOUBLE)(**call)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("header", "source", "part", "line", "text"),
    [
        ("\n\n", "\nout[0] = 1;\n  out[1] = missing;\n", "source", 3, "  out[1] = missing;"),
        ("// one\r\nfloat f() { return missing; }", "out[0] = f();", "header", 2, "float f() { return missing; }"),
        ("// one\r// two", "out[0] = 1;\ndouble wide;", "source", 2, "double wide;"),
        ("", "\nx[0] = 1;", "source", 2, "x[0] = 1;"),
        ('#include "absent.h"', "", "header", 1, '#include "absent.h"'),
    ],
)
def test_compile_errors_point_into_what_the_user_wrote(device, header, source, part, line, text):
    call = {"definition": {"header": header}, "template": [("T", np.float32)], "device": device}
    with pytest.raises(kk.CompileError) as caught:
        run(source, {"x": np.ones(9, "f")}, (2,), **call)
    error = caught.value
    assert (error.file, error.line, error.text) == (f"<{part} of probe>", line, text)
    assert f"<{part} of probe>:{line}:" in str(error)
    assert text.strip() in str(error)
    assert isinstance(error, RuntimeError)


def test_an_error_inside_the_prelude_is_blamed_on_the_call():
    with pytest.raises(kk.CompileError) as caught:
        run("\nceildiv(x, 2);", {"x": np.ones(9, "f")}, (1,))
    assert (caught.value.file, caught.value.line, caught.value.text) == ("<source of probe>", 2, "ceildiv(x, 2);")
    assert "prelude" not in str(caught.value)


@pytest.mark.parametrize("source", ["\nif (true) {\nout[0] = 1;", "\nout[0] = 1; }\n", "\nout[0] = 1\n"])
def test_what_is_missing_at_the_end_is_blamed_on_the_source(source):
    with pytest.raises(kk.CompileError) as caught:
        run(source, {}, (1,))
    assert caught.value.file == "<source of probe>"
    assert caught.value.text == source.split("\n")[caught.value.line - 1]
