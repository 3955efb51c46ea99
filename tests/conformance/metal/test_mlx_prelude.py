"""What MLX's prelude gives a kernel of `metal_kernel`."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from mlx_calls import BFLOAT16, INDEX, evaluate, run

from kernelkit.integrations._mlx.source import PRELUDE_DIRECTORY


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
