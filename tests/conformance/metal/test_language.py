"""Metal's rules where they are not C++'s."""

import numpy as np
import pytest
from metal_kernels import metal, values

import kernelkit as kk

F = np.float32


def test_literals_are_single_precision(device):
    got = values(
        device,
        "sizeof(0.1)", "sizeof(1e3)", "sizeof(0x1p-2)", "sizeof(.5h)", "sizeof(1.0bf)", "sizeof(1ull)",
        "0.1 == 0.1f", "(big + 1.0) - big", "1e60", "1e-60", "0.1h", "1.00048828125000001h", "70000.h", "0.1bf",
        setup="volatile float big = 16777216;",
    )  # fmt: skip
    assert got == [4, 4, 4, 2, 2, 8, 1, 0, np.inf, 0, float(np.float16(0.1)), 1, np.inf, 0.10009765625]


def test_no_double_reaches_the_gpu():
    source = "kernel void f(device float* x) { *x = *x * 0.3 + max(x[1], 1e-3) + M_PI_F / 2. + sqrt(x[2] + 2); }"
    assert ".f64" not in metal(source).compile("sm_90").ptx


def test_layouts(device):
    before = "struct Mixed { char a; float3 b; packed_float3 c; half3 d; long e; bool f; float2x3 g; };"
    offsets = [f"(thread char*)&m.{field} - (thread char*)&m" for field in "bcdefg"]
    sizes = [f"sizeof({name})" for name in ("float3", "packed_float3", "long", "size_t", "Mixed")]
    got = values(device, *offsets, *sizes, dtype="int", before=before, setup="Mixed m;")
    assert got == [16, 32, 48, 56, 64, 80, 16, 12, 8, 8, 112]


def test_casts_convert_values_and_select_takes_the_second(device):
    got = values(
        device,
        "float4(int4(1, 2, 3, 4)).y", "((float2)uint2(7, 8)).y", "static_cast<int3>(float3(2.75)).z",
        "as_type<float>(0x40000000)", "select(1.0, 2.0, true)", "select(float2(1), float2(2), bool2(true, false)).y",
    )  # fmt: skip
    assert got == [2, 8, 2, 2, 2, 1]


def test_swizzles(device):
    before = """struct Own { float xy, rgb; float4 v; };
        #define FLIP(v) (v).yx
        template <class V> float2 front(V v) { return v.xy; }"""
    setup = """float4 v = {1, 2, 3, 4}, w = v, u = v, c[1] = {v}; Own own = {.xy = 5, .rgb = 6, .v = v};
        thread Own* p = &own; thread float4* q = &u;
        w.zx = v.xy * 10; w.yw += 1; q->wzy.yx = float2(7, 8); c[0].xy.y = 9; c[0].zw[1] = 11; ++c[0].xz;
        own.xy += 1; p->v.xy = p->v.yx; p->v.rgb *= p->rgb;"""
    got = values(
        device,
        *(f"{name}[{n}]" for name in ("w", "u", "c[0]", "own.v") for n in range(4)),
        "own.xy", "FLIP(v + 1).x", "front(v.wzy).y", "dot(v.xx, v.ba)", "float4(v.zw, v.xy).xy.y",
        before=before, setup=setup,
    )  # fmt: skip
    assert got == [20, 3, 10, 5, 1, 2, 7, 8, 2, 9, 4, 11, 12, 6, 18, 4, 6, 3, 3, 7, 4]


def test_half_mixes_with_float_as_a_built_in_type_does(device):
    before = """struct Any { template <class T> Any(T) {} };
        int which(float) { return 1; } int which(int) { return 2; } int which(Any) { return 3; }"""
    setup = """half h = 1, g = 2; float f = 0.1; bool yes = i == 0; int a = 1, b = 2; (yes ? a : b) = 5;
        thread int* none = yes ? 0 : &a; yes ? void(b++) : void(a++);"""
    got = values(
        device,
        "!yes ? h : f", "sizeof(yes ? h : 0)", "sizeof(yes ? h : 0.0)", "sizeof(yes ? h : g)",
        "i > 3 ? h : i > 2 ? 1 : i > 1 ? f : g", "a * 10 + b", "none == nullptr", "which(h)",
        before=before, setup=setup,
    )  # fmt: skip
    assert got == [F(0.1), 2, 4, 2, 2, 53, 1, 1]


def test_constants_at_program_scope(device):
    before = """constant float SCALE = 1.5, table[] = {1, 2, 4};
        constexpr constant static half tiny[2] = {0.5h, 0.25};
        const constant float4 ones(1); constant float const TWICE = 2 * SCALE;
        namespace deep { constant int level = 3; } template <class T> constexpr constant T zero = T(0);
        struct Limits { static constant constexpr const float most = 9; };
        float second(constant const float* from) { return from[1]; }"""
    got = values(
        device, "table[i + 2]", "tiny[i + 1]", "ones.w", "TWICE", "::deep::level", "zero<half>", "Limits::most",
        "second(table)", before=before,
    )  # fmt: skip
    assert got == [4, 0.25, 1, 3, 3, 0, 9, 2]


def test_names_that_cuda_has_are_the_sources_own(device):
    before = """float erf(float x) { return -x; } float log1p(float x) { return 7; }
        float dot(float a, float b) { return a * b; }
        struct Shape { uint gridDim; };"""
    setup = "uint threadIdx = 4, blockDim = 5; float exp = metal::exp(0.0); Shape shape = {6};"
    got = values(
        device,
        "erf(2)",
        "log1p(0)",
        "dot(2, 3) + dot(float2(1), float2(2))",
        "threadIdx * blockDim + exp",
        "shape.gridDim",
        before=before,
        setup=setup,
    )
    assert got == [-2, 7, 10, 21, 6]


def test_a_kernel_may_share_its_name_with_a_function_that_it_calls(device):
    kernel = metal("kernel void sqrt(device float* x) { *x = metal::sqrt(*x); }", "sqrt")
    kernel(x := np.array([9], F), threads=1, device=device)
    assert x == 3


def test_clangs_extensions(device):
    setup = """float a[4] = {[0 ... 3] = 2.5}; float s = 0;
        _Pragma("clang loop unroll(full)") for (int k = 0; k < 4; k++) s += a[k];
        #pragma unroll(HALF(4))
        for (int k = 0; k < 4; k++) { [[maybe_unused]] int unused; s += k; }
        """
    before = "#define HALF(n) (n / 2)\nstruct [[gnu::aligned(32)]] Wide { int x; };"
    assert values(device, "s", "sizeof(Wide)", "__builtin_ctz(i + 8)", before=before, setup=setup) == [16, 32, 3]


def test_copies_for_each_address_space_become_one(device):
    before = """struct Pair {
            float a, b;
            Pair(float x) thread : a(x), b(-x) {}
            Pair(float x) constant : a(x), b(-x) {}
            float first() const thread { return a; }
            float first() const device { return a; }
            float first() const constant { return a; }
        };
        float load(const device float* p) { return *p + 1; } float load(const thread float* q) { return *q + 1; }
        template <class T> struct Element;
        template <class T> struct Element<device T*> { using type = T; };
        template <class T> struct Element<thread T*> { using type = T; };"""
    got = values(device, "Pair(3).first()", "load(out) + load(&own)", "sizeof(Element<device half*>::type)",
                 before=before, setup="float own = 5;")  # fmt: skip
    assert got == [3, 10, 2]


@pytest.mark.parametrize(
    ("source", "feature"),
    [
        ("int f(device float* p) { return 1; }\nint f(const threadgroup float* p) { return 2; }", "overloads of f"),
        ("template <class T> int f(device T*) { return 1; } int f(threadgroup float*) { return 2; }", "overloads of f"),
        ("template <class P> int f(P) { return 1; } int f(threadgroup float*) { return 2; }", "overloads of f"),
        ("template <class T> int f(T) { return is_same_v<T, device float*>; }", "comparing address spaces"),
        ("using Far = device float*; template <class T> int f(T) { return is_same_v<T, Far>; }", "comparing address"),
        (
            "struct A { using t = threadgroup int; }; struct B { using t = int; };"
            "int f(device float*) { A a; B::t b; }",
            "for a threadgroup type and for another",
        ),
        (
            "template <class T> struct Far { enum { yes }; };"
            "template <class T> struct Far<device T*> { enum { yes = 1 }; };"
            "template <class T> int f(T) { return Far<T>::yes; }",
            "specialising Far by address space",
        ),
    ],
)
@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_what_only_an_address_space_decides_is_refused(source, feature, target):
    with pytest.raises(kk.UnsupportedError, match=rf"<source>:\d: .*{feature}"):
        metal(source + "\nkernel void k(device float* x) { *x = f(x); }").compile(target)


def test_textures_and_tensors_are_refused_by_name_and_spare_their_neighbours(device):
    program = kk.program("""#include <metal_stdlib>
        #include <MetalPerformancePrimitives/MetalPerformancePrimitives.h>
        using namespace metal; using namespace mpp::tensor_ops;
        constexpr sampler smooth(filter::linear);
        kernel void blur(texture2d<float, access::read> image [[texture(0)]]) {}
        kernel void product(device float* x) { auto t = tensor<device float, dextents<int, 2>>(x); }
        vertex float4 corner(uint v [[vertex_id]]) { return v; }
        kernel void plain(device float* x) { *x = 1; }""")
    assert program.names == ["blur", "product", "plain"]
    for name, feature in (("blur", r":5: .* textures \(texture2d\)"), ("product", r":6: .* Metal 4 tensors")):
        with pytest.raises(kk.UnsupportedError, match=feature):
            program[name].compile(device)
    if device.kind != "metal":
        program["plain"](x := np.zeros(1, F), threads=1, device=device)
        assert x == 1


def test_conditionals_and_swizzles_in_rarer_places(device):
    before = """#define ADD(a, b) ((a) += (b))
        constant half HALF = 0.5h; constant float CHOSEN = true ? HALF : 2.0f;
        struct __attribute__((packed)) Tight { char tag; int n; };
        void up(thread int& n) { n++; } void down(thread int& n) { n--; }
        void either(bool c, thread int& n) { return c ? up(n) : down(n); }
        template <class T> int size(const thread T&) { return sizeof(T); } int size(float) { return 100; }"""
    setup = """float4 v = 1; ADD(v.zx, float2(2, 3)); int n = 0; either(i == 0, n); half h = 1; Tight t = {0, 7};
        alignas(32) threadgroup int near[2]; threadgroup int far alignas(32) [2];"""
    got = values(
        device, "v.x", "CHOSEN", "n", "v[int(i ? h : 2.0f)]", "i ? 0 : t.n", "size(h)",
        "(ulong(near) | ulong(far)) % 32", before=before, setup=setup,
    )  # fmt: skip
    assert got == [4, 0.5, 1, 3, 7, 2, 0]


@pytest.mark.translated
def test_what_a_header_declares_counts_even_if_nothing_names_it(device, tmp_path):
    (tmp_path / "own.h").write_text("""struct Own { int n; operator int() const { return n; } };
        namespace metal { template <> struct is_floating_point<Own> : true_type {}; }
        struct Tag {}; template <class T> int operator-(T, conditional_t<true, T, Tag>) { return 50; }
        struct Three { int items[3]; };
        thread int* begin(thread Three& t) { return t.items; }
        thread int* end(thread Three& t) { return t.items + 3; }""")
    kernel = metal(
        """#include "own.h"
        kernel void f(device int* out) {
            Three three = {{1, 2, 3}};
            out[0] = is_floating_point_v<Own>, out[1] = Own{3} - Own{1};
            for (int each : three) out[2] += each;
        }""",
        include_dirs=[tmp_path],
    )
    kernel(out := np.zeros(3, np.int32), threads=1, device=device)
    assert out.tolist() == [1, 50, 6]


def test_a_pragma_keeps_a_product_and_a_sum_apart(device):
    kernel = metal("#pragma METAL fp contract(off)\nkernel void f(device float* x) { x[0] = x[0] * x[0] - x[1]; }")
    near_one = F(1 + 2**-12)
    kernel(x := np.array([near_one, near_one * near_one]), threads=1, device=device)
    assert x[0] == 0 and "fma" not in kernel.compile("sm_90").ptx
