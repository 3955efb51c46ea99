"""What kernels written for MLX rely on, in plain Metal."""

import ml_dtypes
import numpy as np
import pytest
from metal_kernels import PRELUDE

import kernelkit as kk


def test_a_sum_of_bfloats_is_rounded_once(device):
    source = "kernel void sum(device bfloat* x, uint i [[thread_position_in_grid]]) { x[i] = simd_sum(x[i]); }"
    x = np.zeros(32, ml_dtypes.bfloat16)
    x[:3] = 256, 1, 1
    kk.kernel(PRELUDE + source)(x, threads=32, device=device)
    assert (x == 258).all()


@pytest.mark.parametrize("fast_math", [False, True])
def test_a_macro_tells_of_fast_math(device, fast_math):
    source = "kernel void tell(device bool* out) {\n#ifdef __FAST_MATH__\n*out = true;\n#endif\n}"
    out = np.zeros(1, bool)
    kk.kernel(PRELUDE + source, fast_math=fast_math)(out, threads=1, device=device)
    assert out[0] == fast_math


def test_a_struct_of_real_and_imag_takes_complex_arrays(device):
    source = PRELUDE + "struct Z { float PARTS; }; kernel void conjugate(device Z* z) { z->imag *= -1; }"
    z = np.array([1 + 2j], np.complex64)
    kk.kernel(source.replace("PARTS", "real, imag"))(z, threads=1, device=device)
    assert z[0] == 1 - 2j
    with pytest.raises(kk.ArgumentError, match="complex64"):
        kk.kernel(source.replace("PARTS", "imag, real"))(z, threads=1, device=device)


def test_threadgroup_memory_that_is_written_again_after_a_reduction():
    """A second barrier is missing, as in mlx-lm's losses. A GPU's timing hides that, and so does the CPU's."""
    source = """kernel void twice(device int* out, uint i [[thread_position_in_grid]]) {
        threadgroup int parts[32];
        int total = i / 32;
        for (int round = 0; round < 2; ++round) {
            if (i % 32 == 0) parts[i / 32] = total;
            threadgroup_barrier(mem_flags::mem_threadgroup);
            total = simd_sum(parts[i % 32]);
        }
        out[i] = total;
    }"""
    out = np.zeros(1024, np.int32)
    kk.kernel(PRELUDE + source)(out, threads=1024, block=1024, device="cpu")
    assert (out == 32 * sum(range(32))).all()
