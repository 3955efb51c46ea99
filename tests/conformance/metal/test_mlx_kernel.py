"""`integrations.mlx.metal_kernel`: MLX's signature and geometry."""

import numpy as np
import pytest
from mlx_calls import BFLOAT16, DOUBLE, DTYPES, GATHER, INDEX, doubled, evaluate, run

import kernelkit as kk
from kernelkit.integrations.mlx import metal_kernel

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
