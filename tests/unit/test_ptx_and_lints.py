"""`language="ptx"` and `lints`. Neither needs a GPU to compile."""

import json
import warnings

import numpy as np
import pytest

import kernelkit as kk
from kernelkit._cli.main import main

PTX = """.version 8.0
.target sm_80
.address_size 64
// .entry commented_out() {}
.visible .entry scale(.param .f32 factor, .param .u64 .ptr .global .align 4 x)
{
    .reg .f32 %f<3>;
    .reg .u32 %i;
    .reg .u64 %address, %offset;
    ld.param.f32 %f0, [factor];
    ld.param.u64 %address, [x];
    mov.u32 %i, %tid.x;
    mul.wide.u32 %offset, %i, 4;
    add.u64 %address, %address, %offset;
    ld.f32 %f1, [%address];
    mul.f32 %f2, %f0, %f1;
    st.f32 [%address], %f2;
    ret;
}
"""
SIGNATURE = "void scale(float factor, float* x)"
PAIR = "struct Pair { char tag; double value; };"
TWO = PAIR + "namespace ns { __global__ void put(Pair p, double* x) { *x = p.value; } } __global__ void idle() {}"
HEAVY = """
__device__ __noinline__ float helper(float x) { return x * 0.1; }
__global__ void with_double(float* x) { *x = helper(*x); }
__global__ void clean(float* x, double* y) { *x = __sinf(*x) * 0.1f, y[0] = y[1]; }
__global__ void with_sine(float* x) { *x = sinf(*x); }
__global__ void with_array(float* x, int n) { float v[512]; for (int i = 0; i < n; ++i) v[i] = x[i]; *x = v[n/2]; }
__global__ void __launch_bounds__(1024, 2) spilling(float* x) {
    float v[80];
    for (int i = 0; i < 80; ++i) v[i] = x[i * 32];
    __syncthreads();
    for (int i = 0; i < 80; ++i) x[i] = v[i] * x[i + 1];
}"""
ALL_ERRORS = dict.fromkeys(("spills", "local_memory", "double"), "error")


@pytest.mark.parametrize(
    "signature",
    [
        SIGNATURE,
        f'extern "C" __global__ {SIGNATURE};',
        f'extern "C" {SIGNATURE}',
        "scale(float factor, float* x)",
        "(float factor, float* x)",
        "float factor, float* x",
        "#include <stdint.h>\ntypedef float real; void scale(real factor, real* x); // a comment",
    ],
)
def test_forms_of_a_signature(signature):
    kernel = kk.kernel(PTX, signature=signature)
    assert [(each.name, each.type) for each in kernel.signature] == [("factor", "float"), ("x", "float*")]


def test_figures_and_the_cache(cache_dir):
    first, second = (kk.kernel(PTX, language="ptx", signature=SIGNATURE).compile("sm_90") for _ in range(2))
    assert first.registers > 0 and first.ptx == PTX and (first.from_cache, second.from_cache) == (False, True)


@pytest.mark.parametrize(
    ("text", "signature", "error", "words"),
    [
        (PTX, None, kk.ArgumentError, "needs signature="),
        ("__global__ void f() {}", SIGNATURE, kk.ArgumentError, "is for PTX"),
        (PTX, "void scale(float factor)", kk.CompileError, "has 1 parameters, but the PTX has 2"),
        (PTX, "void scale(double factor, float* x)", kk.CompileError, "'factor' as double.*.f32 factor"),
        (PTX, "void scale(int factor, float* x)", kk.CompileError, "'factor' as int"),
        (PTX, "void scale(float factor, double x)", kk.CompileError, "'x' as double"),
        (PTX, "void scale(flaot factor, float* x)", kk.CompileError, "<signature>:1"),
        (PTX, "void other(float factor, float* x)", kk.ArgumentError, "declares other, but not scale"),
        (PTX.replace("mul.f32", "mull.f32"), SIGNATURE, kk.CompileError, r"<source>:16: error: .*\n +mull.f32"),
        (PTX.partition(".visible")[0], SIGNATURE, kk.KernelNotFound, "no .entry"),
    ],
    ids=range(10),
)
def test_refusals(text, signature, error, words):
    with pytest.raises(error, match=words):
        kk.kernel(text, signature=signature).compile("sm_90")


def test_ptx_is_for_nvidia_alone():
    kernel = kk.kernel(PTX, signature=SIGNATURE)
    assert kernel.devices == [device for device in kk.devices() if device.kind == "cuda"]
    with pytest.raises(kk.UnsupportedError, match="PTX source cannot run on cpu"):
        kernel(2, np.ones(1, "f4"), threads=1)
    with pytest.raises(kk.UnsupportedError, match="specialised"):
        kernel.specialize(factor=2)


def _compiled_by_nvrtc():
    return kk.kernel(kk.program(TWO)["put"].compile("sm_80").ptx, "ns::put", signature=PAIR + "Pair p, double* x")


def test_a_compilers_ptx_with_mangled_names_and_a_struct():
    assert _compiled_by_nvrtc().compile("sm_90").registers > 0


@pytest.mark.gpu
def test_launching():
    kernel, x, y = kk.kernel(PTX, signature=SIGNATURE), np.arange(4, dtype="f4"), np.zeros(1)
    kernel(2.5, x, grid=1, block=4, device="cuda")
    _compiled_by_nvrtc()({"tag": 1, "value": 0.1}, y, threads=1, device="cuda")
    assert (x.tolist(), y[0]) == ([0, 2.5, 5, 7.5], 0.1)
    with pytest.raises(kk.ArgumentError, match=r"'x'.*float64"):
        kernel(2.5, y, threads=1, device="cuda")


@pytest.mark.parametrize("target", ["sm_90", "cpu"])
@pytest.mark.parametrize(
    ("name", "lint", "words"),
    [
        ("with_double", "double", r"double precision \(cvt.f64.f32\)"),
        ("with_array", "local_memory", "2048 bytes of local memory"),
        ("spilling", "spills", r"spills \d+ bytes"),
    ],
)
def test_each_lint_at_each_level(name, lint, words, target):
    with pytest.raises(kk.CompileError, match=f"{name} .*{words}"):
        kk.kernel(HEAVY, name, lints={lint: "error"}).compile(target)
    with pytest.warns(RuntimeWarning, match=words):  # from the cache, this time
        kk.kernel(HEAVY, name, lints={lint: "warn"}).compile(target)
    with warnings.catch_warnings(action="error"):
        kk.kernel(HEAVY, name, lints={lint: "allow"}).compile(target)


def test_a_kernel_answers_only_for_its_own_code():
    assert kk.program(HEAVY, lints=ALL_ERRORS)["clean"].compile("sm_90").registers
    assert kk.program(HEAVY, lints={"double": "error"})["with_sine"].compile("sm_90").registers


def test_a_lint_stops_a_launch():
    x = np.ones(1, "f4")
    with pytest.raises(kk.CompileError, match="double"):
        kk.kernel(HEAVY, "with_double", lints=ALL_ERRORS)(x, threads=1)
    assert x[0] == 1


@pytest.mark.parametrize(
    ("lints", "words"), [({"spill": "warn"}, "no 'spill'"), ({"double": True}, "'allow'"), ([], "dict")]
)
def test_bad_lints(lints, words):
    with pytest.raises(kk.ArgumentError, match=words):
        kk.kernel(HEAVY, lints=lints)


def test_the_flags_of_check(tmp_path, capsys):
    (ptx := tmp_path / "scale.txt").write_text(PTX)
    (heavy := tmp_path / "heavy.cu").write_text(HEAVY)
    assert main(["check", str(ptx), "--language", "ptx", "--signature", SIGNATURE]) == 0
    assert "scale(float factor, float* x)" in capsys.readouterr().out
    assert main(["check", str(heavy), "--lint", "double=warn", "--json"]) == 0
    assert [each.split()[0] for each in json.loads(capsys.readouterr().out)["files"][0]["warnings"]] == ["with_double"]
    assert main(["check", str(heavy), "--lint", "spills"]) == 1
    assert "spilling spills" in capsys.readouterr().err
