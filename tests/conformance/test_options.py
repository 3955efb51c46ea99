"""Every option has an effect, and sources are read as editors save them."""

import codecs
import re

import numpy as np
import pytest
from cuda_kernels import SAXPY

import kernelkit as kk

VALUE = "__global__ void value(double* out) { *out = VALUE; }"


def value_of(kernel, device):
    out = np.zeros(1)
    kernel(out, threads=1, device=device)
    return out[0]


@pytest.mark.parametrize(
    ("defines", "expected"),
    [
        ({"VALUE": -2}, -2),
        ({"VALUE": np.float32(0.1)}, np.float32(0.1)),
        ({"VALUE": "TWICE(4)", "TWICE(x)": "2 * x"}, 8),
    ],
)
def test_defines(device, defines, expected):
    assert value_of(kk.kernel(VALUE, defines=defines), device) == expected


def test_flags_reach_their_own_compiler(device):
    kernel = kk.kernel(VALUE, flags=["-DVALUE=1"], cpu_flags=["-DVALUE=2"])
    assert value_of(kernel, device) == (2 if device.kind == "cpu" else 1)
    with pytest.raises(kk.CompileError, match="no-such-flag"):
        kk.kernel(SAXPY, flags=["--no-such-flag"], cpu_flags=["--no-such-flag"]).compile(device)


def test_a_register_limit_makes_spills():
    source = """__global__ void f(float* x) {
        float v[64];
        for (int i = 0; i < 64; ++i) v[i] = x[i * 32 + threadIdx.x];
        __syncthreads();
        for (int i = 0; i < 64; ++i) x[i] = v[i] * x[i + 1];
    }"""
    free, limited = (
        kk.kernel(source).compile("sm_90"),
        kk.kernel(source, flags=["--maxrregcount=32"]).compile("sm_90"),
    )
    assert (free.registers > 64, free.spill_bytes, free.max_threads < 1024) == (True, 0, True)
    assert (limited.registers, limited.spill_bytes > 0, limited.local_bytes > 0) == (32, True, True)


def test_fast_math(device):
    source = "__global__ void f(float* x) { x[threadIdx.x] /= 3.0f; }"
    exact, fast = np.arange(256, dtype=np.float32), np.arange(256, dtype=np.float32)
    kk.kernel(source)(exact, threads=256, device=device)
    kk.kernel(source, fast_math=True)(fast, threads=256, device=device)
    np.testing.assert_array_equal(exact, np.arange(256, dtype=np.float32) / np.float32(3))
    np.testing.assert_array_max_ulp(fast, exact, 2)
    assert (fast != exact).any()


def test_optimize(device):
    source = """__global__ void f(double* out) {
        __shared__ double s[1];
        if (threadIdx.x == 0) s[0] = 0;
        __syncthreads();
    #if defined(__KERNELKIT_CPU__) && !defined(__OPTIMIZE__)
        *out = s[0] + __shfl_sync(~0u, 1, 0);
    #endif
    }"""
    assert value_of(kk.kernel(source, optimize=False), device) == (device.kind == "cpu")
    assert value_of(kk.kernel(source), device) == 0
    assert "fma" not in kk.kernel(SAXPY, optimize=False).compile("sm_90").ptx
    assert "fma" in kk.kernel(SAXPY).compile("sm_90").ptx


@pytest.mark.parametrize("optimize", [True, False])
def test_debug(device, optimize):
    assert re.search(r"\.loc\s", kk.kernel(SAXPY, debug=True, optimize=optimize).compile("sm_90").ptx)
    assert not re.search(r"\.loc\s", kk.kernel(SAXPY, optimize=optimize).compile("sm_90").ptx)
    assert value_of(kk.kernel(VALUE, defines={"VALUE": 3}, debug=True, optimize=optimize), device) == 3


def test_language(tmp_path):
    (path := tmp_path / "kernel.METAL").write_text(SAXPY)
    for kernel in (kk.kernel(path), kk.kernel(SAXPY, language="metal")):
        with pytest.raises(kk.CompileError, match="__global__ is CUDA, not Metal"):
            kernel.compile("cpu")
    assert len(kk.kernel(path, language="cuda").signature) == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fastmath": True}, "no option 'fastmath'"),
        ({"fast_math": "no"}, "True or False"),
        ({"language": "opencl"}, "opencl"),
        ({"defines": ["A=1"]}, "dict"),
        ({"defines": {"A B": 1}}, "macro name"),
        ({"flags": [3]}, "strings"),
        ({"flags": ["--pre-include=x.h"]}, "cache"),
        ({"cpu_flags": ["-Wp,-I/somewhere"]}, "cache"),
        ({"cpu_flags": ["-include", "x.h"]}, "cache"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(kk.ArgumentError, match=words):
        kk.kernel(SAXPY, **options)


def test_includes(device, tmp_path):
    (tmp_path / "lib" / "deep").mkdir(parents=True)
    (tmp_path / "lib" / "a.h").write_text('#pragma once\n#include "deep/b.h"\nconstexpr int a = 1 + b;')
    (tmp_path / "lib" / "deep" / "b.h").write_text(
        '#ifndef B\n#define B\n#include "../a.h"\nconstexpr int b = 10;\n#endif'
    )
    (tmp_path / "c.h").write_text("#define C 100")
    (main := tmp_path / "main.cu").write_text(f"""
        #include <a.h>
        #include "a.h"
        #define QUOTED(name) #name
        #include QUOTED(c.h)
        #if __has_include("c.h") && !__has_include("absent.h")
        #define VALUE (a + C)
        #else
        #include "absent.h"
        #endif
        {VALUE}""")
    assert value_of(kk.kernel(main, include_dirs=[tmp_path / "lib"]), device) == 111
    assert value_of(kk.kernel(main, flags=["-I", str(tmp_path / "lib")]), device) == 111


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_the_working_directory_is_no_include_path(target, tmp_path, monkeypatch):
    (tmp_path / "here.h").write_text("#define VALUE 1")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(kk.CompileError, match=r"here\.h"):
        kk.kernel(f'#include "here.h"\n{VALUE}').compile(target)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "outer.h").write_text('#include "here.h"')
    with pytest.raises(kk.CompileError, match=r"here\.h"):
        kk.kernel(f"#include <outer.h>\n{VALUE}", include_dirs=["lib"]).compile(target)


SAVED_AS = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "latin-1 with CRLF": lambda text: text.replace("\n", "\r\n").encode("latin-1"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_editors_save_them(device, tmp_path, form):
    folder = tmp_path / 'mes "noyaux" \u00e9t\u00e9'
    folder.mkdir()
    (folder / "en-t\u00eate.h").write_bytes(
        SAVED_AS[form]('// caf\u00e9\n#define VALUE \\\n  (sizeof "\u00e9" + __LINE__)')
    )
    (main := folder / "MON NOYAU.CU").write_bytes(
        SAVED_AS[form](f'#include "en-t\u00eate.h"\n{VALUE}\n#ifdef BAD\noops\n#endif')
    )
    assert value_of(kk.kernel(main, debug=True), device) == 3 + 2
    with pytest.raises(kk.CompileError) as caught:
        kk.kernel(main, defines={"BAD": 1}).compile(device)
    assert (caught.value.file, caught.value.line, caught.value.text) == (str(main), 4, "oops")


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("__global__ void f(float* x) {\n  x[0] = undeclared;\n}", 2),
        ("\n\n#include <absent.h>\n__global__ void f() {}", 3),
        ('#include "cuda_helpers.h"\n__global__ void f() {}', 1),
        ("#error stop\n__global__ void f() {}", 1),
        ("__global__ void f(const float* x) {\n\n  x[0] = 1;\n}", 3),
        ("__global__ void f(float* x) {\n  x[0] = 1\n", None),
        ("__global__ void f(float* x) { x[0] = (1; }", 1),
        ("struct S {};\n__global__ void f(S* s) {\n  atomicAdd(s, *s);\n}", 3),
        ("__device__ int g();\n__global__ void f(int* x) { *x = g(); }", None),
    ],
)
def test_a_compile_error_points_at_the_users_line(target, source, line):
    with pytest.raises(kk.CompileError) as caught:
        kk.kernel(source).compile(target)
    error = caught.value
    assert "__kk" not in str(error)
    if line:
        assert (error.file, error.line, error.text) == ("<source>", line, source.splitlines()[line - 1])
        assert f"<source>:{line}" in str(error) and error.text.strip() in str(error)


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_host_code_is_named_as_the_cause(target):
    kernel, host = "__global__ void f(int dim3) {}\n", "int main() { f<<<1, 1>>>(0); }\n"
    with pytest.raises(kk.CompileError, match="only device code"):
        kk.kernel(kernel + host).compile(target)
    assert kk.kernel(f"{kernel}#ifndef __CUDACC_RTC__\n{host}#endif").compile(target).max_threads == 1024


def test_an_error_in_a_header_names_the_header(device, tmp_path):
    (header := tmp_path / "bad.h").write_text("\nint broken = ;")
    with pytest.raises(kk.CompileError) as caught:
        kk.kernel(f"#include <bad.h>\n{SAXPY}", include_dirs=[tmp_path]).compile(device)
    assert (caught.value.file, caught.value.line) == (str(header), 2)


def test_sources_that_cannot_be_read(tmp_path):
    (path := tmp_path / "wide.cu").write_bytes(SAXPY.encode("utf-16-le"))
    for source, error, words in [
        (path, kk.CompileError, "UTF-16 with a BOM"),
        (tmp_path / "absent.cu", kk.CompileError, "absent.cu.*No such file"),
        (str(path), kk.ArgumentError, "pathlib.Path"),
        (SAXPY.encode(), kk.ArgumentError, "bytes"),
    ]:
        with pytest.raises(error, match=words):
            kk.kernel(source)


def test_architectures():
    kernel = kk.kernel(SAXPY)
    assert ".target sm_80" in kernel.compile("sm_80").ptx and "saxpy" in kernel.compile("sm_90a").source
    assert kernel.compile("cpu").registers is None
    with pytest.raises(kk.UnsupportedError, match=r"sm_30.*sm_90"):
        kernel.compile("sm_30")
    with pytest.raises(kk.DeviceError, match="architecture"):
        kernel.compile("sm90")
