"""Broken Metal, and what the cache saves."""

import pytest

import kernelkit as kk

PRELUDE = "#include <metal_stdlib>\nusing namespace metal;\n"
KERNEL = "kernel void k(device float* x, constant float* c, constant int& n) {{\n{}\n}}"


BROKEN_LINES = {
    "double d = 1;": "no double",
    "double4 d;": "no double",
    "((device float*)c)[0] = 1;": "cannot be cast to device",
    "*const_cast<device float*>(c) = 1;": "cannot be cast to device",
    "x[0] = __popc(n);": "__popc",
    "x[0] = n ? absent : 1.0h;": "absent",
    "long long d = 1;": "no long long",
    "x[0] = 1.0L;": "no number",
    "goto end; end:;": "no goto",
    "c[0] = 1;": "modifiable|read-only",
    "n = 1;": "modifiable|read-only|const",
    "x[0] = missing;": "missing",
    "x[0] = threadIdx.x;": "threadIdx",
    "x[0] = erf(x[1]);": "erf",
    "__syncthreads();": "__syncthreads",
    "x[0] = (1 + 2;": r"this \( is never closed",
    "x[0] = 1];": "closes nothing",
    "x[0] = 1 @ 2;": "no token",
    "x[0] = float2(1).xyz.x + float2(1).zw[0];": ".",
    "float4 v; v.xx = 1;": ".",
    "float4 v = int4(1);": ".",
    "float3 v = float3(1, 2);": ".",
    "x[0] = as_type<float>(1l);": ".",
    "x[0] = simd_sum(x[0], 1);": ".",
    "x[0] = exp(x);": "exp",
    "if simd_any(true) return;": "parentheses",
    "x[0] = is_function_constant_defined(n);": "name of a function constant",
}


@pytest.mark.parametrize("line", BROKEN_LINES)
@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_an_error_has_the_users_file_line_and_text(tmp_path, line, target):
    (tmp_path / "long.h").write_text("#define NOTHING \\\n\n/*\n*/ float helper(float x)\n{ return x; }\n")
    (path := tmp_path / "broken.metal").write_text(PRELUDE + '#include "long.h"\n' + KERNEL.format(line))
    with pytest.raises(kk.CompileError, match=BROKEN_LINES[line]) as caught:
        kk.kernel(path).compile(target)
    assert (caught.value.file, caught.value.line, caught.value.text) == (str(path), 5, line)
    assert "__kk" not in str(caught.value) and "include/" not in str(caught.value)


BROKEN_DECLARATIONS = {
    "kernel void k(float* x) {}": "x needs an address space",
    "kernel void k(device float* x, uint n) {}": "parameter n must be a pointer or a reference",
    "kernel int k() { return 1; }": "returns void",
    "kernel void k(device int* a [[buffer(1)]], device int* b [[buffer(1)]]) {}": "a and b are both",
    "kernel void k(device int* a [[buffer(31)]]) {}": "0 to 30",
    "kernel void k(threadgroup int* a [[buffer(0)]]) {}": r"cannot be \[\[buffer",
    "kernel void k(device uint* i [[thread_position_in_grid]]) {}": "an integer or a vector",
    "int count; kernel void k() { count++; }": "must be constant",
    "constant float4x4 m [[function_constant(0)]]; kernel void k() {}": "scalar or a vector",
    "kernel void k() {} kernel void k() {}": "already a kernel named k",
    'template [[host_name("a")]] kernel void k(int); ': "fits no kernel template",
    "void unused(constant int* p) { *p = 1; } kernel void k() {}": "modifiable",
    "kernel void k() {} struct Open {}": "expected a ;",
    "struct A { int n; } kernel void k(device A* a) {}": "expected a ;",
    "float f { return 1; } struct A { int n; };": "expected parameters",
    "kernel void k(float i [[thread_position_in_grid]]) {}": "an integer or a vector",
    "kernel void k(uint3 i [[thread_index_in_simdgroup]]) {}": "and so an integer",
    "constant float root* = {exp(2.0f)}; kernel void k() {}": "expected",
    "union { struct { half h; }; }; kernel void k() {}": "anonymous",
    "kernel void operator()(device int* a) {}": "operator cannot be a kernel",
    "kernel void k() {": "never closed",
    "#include <cuda_fp16.h>": "cannot find the header",
}


@pytest.mark.parametrize("line", BROKEN_DECLARATIONS)
def test_what_apples_compiler_rejects_is_rejected(line):
    with pytest.raises(kk.CompileError, match=BROKEN_DECLARATIONS[line]) as caught:
        kk.kernel(PRELUDE + line).compile("sm_90")
    assert (caught.value.line, caught.value.text) == (3, line)


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_an_error_in_a_header_or_a_macro_is_placed_there(tmp_path, target):
    (header := tmp_path / "lib.h").write_text("\n\ntemplate <class T> T get(T x) {\n    return x.absent;\n}\n")
    source = PRELUDE + '#include "lib.h"\n#define BAD(x) \\\n  x = nothing\n' + KERNEL
    for line, place in (("*x = get(1);", (str(header), 4)), ("BAD(*x);", ("<source>", 7))):
        with pytest.raises(kk.CompileError) as caught:
            kk.kernel(source.format(line), include_dirs=[tmp_path]).compile(target)
        assert (caught.value.file, caught.value.line) == place


def test_limits(tmp_path):
    (path := tmp_path / "self.metal").write_text('#include "self.metal"\n')
    sources = {
        path: "limit of 200",
        KERNEL.format("(" * 5000 + ")" * 5000): "limit of 256",
        PRELUDE + KERNEL.format("if (simd_any(n)) " * 5000 + ";"): "nested too deeply",
    }
    for source, problem in sources.items():
        with pytest.raises(kk.CompileError, match=problem):
            kk.kernel(source, language="metal").compile("sm_90")


def test_a_warm_start_translates_nothing(tmp_path, cache_dir, run_python):
    (header := tmp_path / "value.h").write_text("#define VALUE 1\n")
    (tmp_path / "near").mkdir()
    script = f"""
        import sys
        source = '#include "value.h"\\ntemplate <class T> kernel void f(device T* x) {{ *x = VALUE + MORE; }}'
        kernel = kk.kernel(source, include_dirs=[{str(tmp_path / "near")!r}, {str(tmp_path)!r}]).specialize(MORE=10)
        kernel(x := np.zeros(1, np.int32), threads=1)
        print(x[0], kk.cache.info().compiles, "kernelkit._lang.metal.library" in sys.modules)
    """
    assert [run_python(script), run_python(script)] == ["11 1 True\n", "11 0 False\n"]
    header.write_text("#define VALUE 2\n")
    assert run_python(script) == "12 1 True\n"
    (tmp_path / "near" / "value.h").write_text("#define VALUE 3\n")
    assert [run_python(script), run_python(script)] == ["13 1 True\n", "13 0 False\n"]
    assert kk.cache.info().entries == 3


def test_a_kernel_is_compiled_without_its_neighbours_helpers():
    source = "float a() { return 1; } float b() { return 2; }"
    source += "kernel void f(device float* x) { *x = a(); } kernel void g(device float* x) { *x = b(); }"
    text = kk.kernel(source, "g").compile("sm_90").source
    assert "float b()" in text and "float a()" not in text and "metal/vector.h" not in text


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_too_much_threadgroup_memory_is_reported_in_metals_terms(target):
    with pytest.raises(kk.CompileError, match=r"^k declares 80000 bytes of threadgroup memory"):
        kk.kernel(KERNEL.format("threadgroup float s[20000]; s[n] = 1; *x = s[int(*c)];")).compile(target)


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_a_constant_too_large_for_a_launch_is_refused_with_advice(target):
    source = "struct Table { float at[9000]; }; kernel void k(constant Table& t, device float* x) { *x = t.at[8999]; }"
    with pytest.raises(kk.UnsupportedError, match="const device T&"):
        kk.kernel(source).compile(target)
