"""Our own reading of Metal's types, against the translator and the host's C++ compiler."""

import pytest

import kernelkit as kk
from kernelkit._backends import base
from kernelkit._lang.includes import Includes
from kernelkit._lang.metal.apple import native_unit
from kernelkit._lang.metal.catalog import MACROS, Request
from kernelkit._lang.metal.library import Library
from kernelkit._lang.metal.listing import catalog_of
from kernelkit._lang.metal.reach import Graph
from kernelkit._lang.metal.target import Target
from kernelkit._lang.metal.translation import translate
from kernelkit._lang.source import Source
from kernelkit._lang.types import Opaque, parse_type


def described(declarations, parameters, template="", arguments=(), namespace=""):
    """The parameters as Apple's back end has them, as the compiler has them, and whether the first asked the second."""
    kernel = f"{template} kernel void f({parameters}) {{}}"
    kernel = f"namespace {namespace} {{ {kernel} }}" if namespace else kernel
    library = Library(
        Source(f"#include <metal_stdlib>\nusing namespace metal;\n{declarations}\n{kernel}"), Includes([]), MACROS, {}
    )
    catalog, asked = catalog_of(library), []
    request = Request(*catalog.entries, list(arguments), {}, {})
    target = Target(Graph(library), catalog, request)
    artifact = kk.device("cpu")._backend.compiler.compile(translate(target), base.Options(optimize=False))
    theirs = artifact.kernels[0].parameters
    unit = native_unit(library, catalog, request, target.interface, lambda: asked.append(True) or theirs)
    ours, hidden = unit.metal.native.parameters, len(target.interface.hidden_parameters)
    assert [name for name, _ in ours] == [name for name, _ in theirs]
    return [parse_type(each) for _, each in ours[:-hidden]], [parse_type(each) for _, each in theirs[:-hidden]], asked


def both_ways(*types):
    return ", ".join(f"constant {name}& value{n}, device {name}* array{n}" for n, name in enumerate(types))


CERTAIN = {
    "scalars": ("", both_ways("bool", "char", "uchar", "short", "ushort", "int", "uint", "long", "half", "bfloat")),
    "spellings": ("", both_ways("int8_t", "uint16_t", "size_t", "unsigned", "long unsigned int", "signed char")),
    "vectors": ("", both_ways("float2", "float3", "half3", "bool3", "ulong4", "vec<short, 3>", "metal::bfloat4")),
    "packed": ("", both_ways("packed_float3", "packed_half3", "packed_uchar4", "packed_vec<int, 2>")),
    "matrices": ("", both_ways("float4x4", "half3x3", "float2x3", "float3x2", "matrix<half, 4, 2>")),
    "arrays": ("", both_ways("array<float3, 2>", "array<array<half, 3>, 2>", "metal::array<vec<int, 2>, (4 >> 1)>")),
    "declarators": (
        "typedef const device float* Input; using Output = device uint*; typedef half Row[3];",
        "Input a, Output b, device float (*c)[4], device int d[], constant short (&e)[5], device Row* g, "
        "device const void* h, const device int& i, device float* const __restrict j, constant float* k, "
        "device atomic_uint* l, volatile device atomic<float>* m",
    ),
    "enums": (
        """enum Plain { A, B = A + 2, C }; enum Signed { D = -1 }; enum class Scoped { C = 9 };
        enum Small : uchar { E }; typedef enum { F } Anonymous;
        struct Sized { char c[C]; char d[int(Scoped::C)]; enum { OWN = 5 }; char e[OWN]; };""",
        both_ways("Plain", "Signed", "Scoped", "Small", "Anonymous", "Sized"),
    ),
    "structs": (
        """constant constexpr int ROWS = 2, COLUMNS{ROWS + 1};
        struct Inner { char tag; float3 v; bool last; };
        typedef struct { half a, b[ROWS][COLUMNS], c; Inner inner[2]; int64_t wide; } Outer;
        typedef struct Tagged { int x; } Tagged;
        struct Empty {};
        struct Methods {
            static constant constexpr int N = sizeof(Inner) / 16;
            using Element = short;
            Element values[N];
            const uchar fixed;
            int with_default = 3;
            struct Nested { char c; } nested;
            float sum() const { return values[0]; }
            static_assert(N == 3, "");
        };""",
        both_ways("Inner", "Outer", "struct Tagged", "Empty", "Methods", "Methods::Nested", "Methods::Element"),
    ),
    "alignment": (
        """struct alignas(32) Wide { char c; };
        struct Members { char a; alignas(8) char b, c; char d __attribute__((aligned(4))), e; alignas(float4) int g; };
        struct After { short s; } __attribute__((aligned(16)));""",
        both_ways("Wide", "Members", "After"),
    ),
    "unions": (
        """union Either { float3 v; char c[20]; };
        struct Block { union { struct { half d; half m; }; half2 dm; }; uchar q[6]; };
        struct Flat { char c; struct { int a; short b; }; };
        class Hidden { int secret; public: int shown; };""",
        both_ways("Either", "Block", "Flat", "Hidden"),
    ),
    "class templates": (
        """template <typename T, int N = 2, typename U = vec<T, N>> struct Pair { T first[N]; U second; };
        template <typename T> using Doubled = Pair<T, 4>;
        template <bool WIDE> struct Index { conditional_t<WIDE, long, short> at; };
        template <typename T> struct Box { typedef T Held; struct Part { T t; }; Part part; };
        struct Holder { Box<Pair<half, 3>> box; Index<true> wide; Index<false> narrow; };""",
        both_ways("Pair<float>", "Doubled<char>", "Holder", "Box<int>::Held"),
    ),
}


def without_names(type_):
    """Compilers differ in how they spell a template's arguments, and the translator renames some unions."""
    parts = {name: value for name, value in vars(type_).items() if name != "name"}
    parts |= {name: without_names(parts[name]) for name in ("pointee", "element") if hasattr(parts.get(name), "size")}
    fields = [(each.name, each.offset, without_names(each.type)) for each in parts.pop("fields", ())]
    return type(type_), "" if isinstance(type_, Opaque) else type_.name.partition("<")[0], parts, fields


@pytest.mark.parametrize("case", CERTAIN)
def test_our_layouts_are_the_compilers(case):
    ours, theirs, asked = described(*CERTAIN[case])
    assert not asked
    assert list(map(without_names, ours)) == list(map(without_names, theirs))


def test_names_are_looked_up_as_in_cxx():
    declarations = """
        struct S { char global; }; typedef char T; constant int N = 1;
        namespace other { struct S { short other; }; struct Only { int only; }; }
        namespace more { struct Far { long far; }; } using namespace more;
        namespace own {
            struct Early { T early[N]; };
            typedef long T; constant int N = 3; using other::Only;
            struct S { enum class Scoped { N = 7 }; T late[N]; };
        }"""
    parameters = both_ways("S", "::S", "other::S", "Early", "Only", "Far", "own::T")
    ours, theirs, asked = described(declarations, parameters, namespace="own")
    assert ours == theirs and not asked


def test_a_kernels_template_parameters():
    declarations = "struct S { half h; int i; }; template <int N> struct Sized { char c[N]; }; inline void helper() {}"
    template = "template <typename T, void (*F)(), int N, typename U, typename V = vec<U, N>>"
    parameters = both_ways("T", "V", "Sized<N * 2>")
    ours, theirs, asked = described(declarations, parameters, template, ["S", "helper", "1 + 2", "unsigned short"])
    assert ours == theirs and not asked


UNCERTAIN = {
    "a base class": "struct Base { int a; }; struct S : Base { char b; };",
    "bit-fields": "struct S { uint a : 3; uint b : 7; };",
    "a specialisation": "template <int N> struct B { char c; }; template <> struct B<1> { long c; }; typedef B<1> S;",
    "decltype": "constant long one = 1; struct S { decltype(one + 1) a; };",
    "a constexpr function": "constexpr int size() { return 3; } struct S { char a[size()]; };",
    "unsigned wrapping": "constant uint ALL = ~0u; struct S { char a[ALL >> 30]; };",
    "narrowing": "constant uchar N = uchar(259); struct S { char a[N]; };",
    "packing": "struct __attribute__((packed)) S { char a; int b; };",
    "an aligned alias": "typedef int Wide __attribute__((aligned(16))); struct S { char a; Wide b; };",
    "a trait": "struct S { make_unsigned_t<short> a; };",
    "exponential constants": "constant int N0 = 0;"
    + "".join(f"constant int N{n + 1} = N{n} + N{n};" for n in range(60))
    + "struct S { char a[N60 + 1]; };",
}


@pytest.mark.parametrize("case", UNCERTAIN)
def test_what_is_not_certain_is_left_to_the_compiler(case):
    ours, theirs, asked = described(UNCERTAIN[case], both_ways("S"))
    assert asked and ours == theirs
