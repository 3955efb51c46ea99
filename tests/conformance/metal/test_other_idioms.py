"""What the Metal of applications, of frameworks and of shader compilers relies on."""

import numpy as np
import pytest
from metal_kernels import PRELUDE, metal, results, values

import kernelkit as kk

SHARED_WITH_THE_HOST = """
#include <simd/simd.h>
#include <TargetConditionals.h>
#define NS_ENUM(type, name) enum name : type name; enum name : type
typedef NS_ENUM(metal::int32_t, Slot) { SlotOut, SlotScene };
typedef struct { matrix_float2x2 turn; vector_float4 shift; simd::uint2 size; simd_packed_float2 scale; } Scene;
"""


def test_a_header_that_the_host_shares(device):
    kernel = metal(
        SHARED_WITH_THE_HOST
        + """kernel void run(device simd_float2* out [[buffer(SlotOut)]], constant Scene* scene [[buffer(SlotScene)]]) {
            out[0] = scene->turn * out[0] + scene->shift.yz;
            out[1] = simd::float2(sizeof(Scene), 2 * TARGET_OS_OSX + TARGET_OS_IPHONE);
        }"""
    )
    out, scene = np.ones((2, 2), np.float32), np.arange(12, dtype=np.float32)
    layout = [("turn", "f4", (2, 2)), ("shift", "f4", 4), ("size", "u4", 2), ("scale", "f4", 2)]
    kernel(out, scene.view(layout), threads=1, device=device)
    assert out.tolist() == [[7, 10], [48, 2]]


def test_the_hosts_names_are_free_without_their_header(device):
    assert values(device, "simd_float2{3}.x", before="struct simd_float2 { int x; };") == [3]


def test_clangs_macros_tell_of_the_byte_order(device):
    before = "#if defined(__LITTLE_ENDIAN__) && __BYTE_ORDER__ != __ORDER_BIG_ENDIAN__\n#define LOW 1\n#endif"
    assert values(device, "LOW", before=before) == [1]


def test_a_global_name_after_a_template_head_or_a_comparison(device):
    before = "template <class T> ::metal::enable_if_t<sizeof(T) == 4, T> twice(T x) { return 2 * x; }"
    assert values(device, "twice(3)", "7 > ::twice(3)", before=before) == [6, 1]


def test_compound_literals(device):
    before = "struct Pair { int a, b; }; Pair make(int a) { return (Pair){.a = a, .b = 2}; }"
    assert values(device, "make(5).a", "(float4){1, 2, 3, 4}.wz.y", "-(int2){7}.y", before=before) == [5, 3, 0]


def test_designators_in_any_order(device):
    before = "struct Inner { half a, b; }; struct Outer { int first; Inner inner; int last; };"
    setup = "Outer it = {.last = 1, .inner = {.b = i ? 0.0h : 2.0f, .a = 3}, .first = simd_sum(4)};"
    found = values(device, "it.first", "it.inner.a", "it.inner.b", "it.last", before=before, setup=setup)
    assert found == [4, 3, 2, 1]


def test_limits_of_a_projects_own_type(device):
    before = """template <class T> struct Box { T it; };
    template <class T> struct _numeric_limits_impl<Box<T>> { static constexpr Box<T> max() { return {9}; } };
    struct Flag { int it; };
    template <> struct numeric_limits<Flag> { static constexpr Flag max() { return {1}; } };"""
    found = values(device, "numeric_limits<Box<int>>::max().it", "numeric_limits<Flag>::max().it", before=before)
    assert found == [9, 1]


def test_a_vector_has_the_traits_of_its_elements(device):
    true = ["is_integral_v<int4>", "is_floating_point_v<half2>", "is_unsigned_v<uint3>", "is_signed_v<float2>"]
    false = ["is_scalar_v<float2>", "is_integral_v<float2>", "is_signed_v<uchar4>", "is_floating_point_v<int2>"]
    true.append("__is_valid_simdgroup_type<half4>::value")
    false.append("__is_valid_simdgroup_type<long>::value")
    assert values(device, *true, *false) == [1] * 5 + [0] * 5


def test_a_width_is_deduced_as_any_integer_type(device):
    before = """template <class T> int kind(T) { return 0; }
    template <uint N> int kind(vec<bool, N>) { return N - 5 > 0 ? N : -1; }
    template <class T> struct Width { enum { value = 1 }; };
    template <class T, size_t N> struct Width<vec<T, N>> { enum { value = N }; };"""
    assert values(device, "kind(bool3())", "kind(1)", "Width<half4>::value", before=before) == [3, 0, 4]


def test_a_scalar_is_spread_in_a_geometric_function(device):
    assert values(device, "dot(float4(1, 2, 3, 4), 1)", "distance(0, float2(3, 4))") == [10, 5]


def test_a_choice_between_a_packed_vector_and_a_plain_one(device):
    setup = "packed_float3 packed(1, 2, 3); float3 plain = 9;"
    assert values(device, "(i ? plain : packed).y", "(i ? packed : plain).y", setup=setup) == [2, 9]


def test_a_swizzle_of_a_swizzle_names_only_components_that_exist(device):
    assert values(device, "float3(1, 2, 3).xz.x", "float4(1, 2, 3, 4).wyx.zy.y") == [1, 2]
    with pytest.raises(kk.CompileError, match="does not have"):
        values(device, "float2(1, 2).xz.x")


def test_parameters_as_shader_compilers_write_them(device):
    kernel = metal(
        """struct Data { float values[1]; };
        kernel void run(device Data& __restrict data [[user(fake0)]], device const float* in [[access(read)]],
                        constant float& __restrict scale, uint i [[thread_position_in_grid]]) {
            data.values[i] = in[i] * scale;
        }"""
    )
    out, given = np.zeros(40, np.float32), np.arange(40, dtype=np.float32)
    kernel(out.view([("values", "f4", (1,))]), given, 2, threads=40, device=device)
    assert np.array_equal(out, 2 * given)


def test_an_array_of_one_element_stands_for_any_length(device):
    kernel = metal(
        """template <class T, size_t N> struct Row {
            device T& operator[](size_t i) device { return elements[i]; }
            T elements[N];
        };
        struct Data { int count; Row<int, 1> row; };
        kernel void run(device Data* it) { for (int i = 1; i < it->count; i++) it->row[i] += it->row[i - 1]; }"""
    )
    data = np.array([9, *[1] * 9], np.int32)
    kernel(data.view([("count", "i4"), ("row", [("elements", "i4", (1,))])]), threads=1, device=device)
    assert data[1:].tolist() == list(range(1, 10))


def test_the_structs_of_indirect_work(device):
    before = "struct Listed { int count; Listed(initializer_list<int> all) : count(all.size()) {} };"
    setup = "MTLDispatchThreadgroupsIndirectArguments work = {{1, 2, 3}};"
    expressions = "work.threadgroupsPerGrid[2]", "sizeof(MTLQuadTessellationFactorsHalf)", "Listed({5, 6}).count"
    assert values(device, *expressions, before=before, setup=setup) == [3, 12, 2]


FORWARDING = """struct Number {
    int it;
    int operator+(int other) device const { return Number(*this) + %s; }
    int operator+(int other) const { return it + other; }
    int twice() const { return 2 * it; }
    int twice() constant { return Number(*this).twice(); }
};"""


def test_a_method_that_forwards_to_a_copy_in_thread_memory(device):
    assert values(device, "Number{3} + 4", "Number{3}.twice()", before=FORWARDING % "other") == [7, 6]


@pytest.mark.translated
def test_a_method_that_forwards_something_else_is_refused(device):
    with pytest.raises(kk.UnsupportedError, match="different address spaces"):
        values(device, "Number{3} + 4", before=FORWARDING % "-other")


def test_overloads_that_each_exist_for_the_same_spaces(device):
    pair = "int at(uint i, {0} const int* all) {{ return all[i]; }} int at(uint2, {0} const int* all) {{ return -1; }}"
    before = "constant int table[] = {4, 5};" + pair.format("device") + pair.format("constant")
    before += "int at(uint3, constant const int* all) { return -2; }"
    assert values(device, "at(1u, table)", "at(uint2(), table)", before=before) == [5, -1]


def test_a_function_object_with_the_name_of_its_function(device):
    before = """template <class T> struct Total { T base; Total(T base) : base(base) {}
        T operator()(T x) { return base + simd_sum(x); } };
    float total(float x) { Total<float> total(100); return total(x) + simd_max(x); }"""
    assert results(device, "if (i < 3) out[i] = total(i);", 4, before=before).tolist() == [105, 105, 105, 0]


def test_a_constexpr_function_that_is_never_constant(device):
    before = """int plain(int x) { return x + 1; }
    constexpr int late(int x) { return plain(x); }
    constexpr int early(int x) { return x + 1; }"""
    assert values(device, "late(1)", "sizeof(char[early(2)])", before=before) == [2, 3]


def test_constants_that_take_a_call(device):
    before = """float twice(float x) { return 2 * x; }
    namespace physics { constant float side = sqrt(16.0), area = side * side; }
    static constant float3 up = normalize(float3(0, physics::side, 0));
    constant float table[] = {1, twice(up.y), physics::area};
    constant int count = max(2, 3);
    float hidden(float up) { float table = 5; return up + table; }
    struct Holder { float up; float get() const { return up + table[1]; } };"""
    expressions = "physics::area", "up.y", "table[i + 2]", "hidden(1)", "Holder{7}.get()", "sizeof(char[count])"
    assert values(device, *expressions, before=before) == [16, 1, 16, 6, 9, 3]


def test_such_constants_outside_bodies(device):
    before = """float earlier() { float side = 1; return side; }
    constant float side = sqrt(4.0);
    constant float3 corner(side, 0, 0);
    struct Box { float width = side, height; Box(float scale = side) : height(scale * side) {} };
    constant Box box(3);"""
    expressions = "earlier()", "corner.x", "Box().height", "box.width", "box.height"
    assert values(device, *expressions, before=before) == [1, 2, 4, 2, 6]


def test_a_constant_that_follows_from_a_function_constant(device):
    source = """constant int size [[function_constant(0)]];
    constant float scale = 1 / sqrt(float(size));
    kernel void run(device float* out) { out[0] = scale; }"""
    out = np.zeros(1, np.float32)
    metal(source).specialize(size=16)(out, threads=1, device=device)
    assert out[0] == 0.25


@pytest.mark.parametrize("extra", ["0", "simd_sum(0)"])
def test_positions_at_program_scope(device, extra):
    kernel = metal(
        f"""uint2 place [[thread_position_in_grid]];
        const ushort2 group [[threads_per_threadgroup]];
        uint2 grid [[threads_per_grid]];
        uint flat() {{ return place.y * grid.x + place.x; }}
        kernel void run(device uint* out) {{ out[flat()] += 10 * group.x + group.y + {extra}; }}"""
    )
    out = np.zeros((5, 7), np.uint32)
    kernel(out, threads=(7, 5), block=(4, 3), device=device)
    assert np.array_equal(out, 10 * np.array([4, 4, 4, 4, 3, 3, 3]) + np.array([[3], [3], [3], [2], [2]]))


def test_a_position_at_program_scope_parts_lanes(device):
    before = "uint own [[thread_index_in_simdgroup]]; bool is_odd() { return own % 2; }"
    out = results(device, "if (is_odd()) out[i] = simd_sum(1); if (own < 4) out[i] += simd_sum(100);", before=before)
    assert out.tolist() == [400, 416] * 2 + [0, 16] * 14


@pytest.mark.parametrize("index", ["static_cast<uint>(Slot::second)", "(int)Slot::second", "Slots::second"])
def test_threadgroup_indices_by_name(device, index):
    kernel = metal(
        f"""enum class Slot {{ first, second }};
        struct Slots {{ static constant constexpr int second = 1; }};
        kernel void run(device int* out, threadgroup char* b [[threadgroup({index})]],
                        threadgroup char* a [[threadgroup(0)]]) {{ out[0] = b - a; }}"""
    )
    out = np.zeros(1, np.int32)
    kernel(out, threads=1, shared=(32, 16), device=device)
    assert out[0] == 32


def test_instances_of_overloaded_kernel_templates(device):
    program = kk.program(
        PRELUDE
        + """namespace field { struct Element { int it; }; }
        template <class T> kernel void set(device T* out, constant int& value) { out[0].it = value; }
        template <class T> kernel void set(device T* out, device int* value) { out[0].it = -value[0]; }
        template [[host_name("value")]] kernel void set(device field::Element*, constant int&);
        template [[host_name("array")]] kernel void set<field::Element>(device field::Element*, device int*);""",
        language="metal",
    )
    out = np.zeros(2, np.int32)
    program["value"](out[:1].view([("it", "i4")]), 3, threads=1, device=device)
    program["array"](out[1:].view([("it", "i4")]), np.array([4], np.int32), threads=1, device=device)
    assert out.tolist() == [3, -4]


@pytest.mark.translated
@pytest.mark.parametrize(
    ("before", "body", "feature"),
    [
        ("", "out[0] = i ?: 1;", "middle operand"),
        ("", "out[0] = ({ int x = 1; x; });", "statements inside an expression"),
        ("", "switch (i) { case 0 ... 3: out[0] = 1; }", "range of cases"),
        ("", "int table[3] = {[1] = 1}; out[0] = table[i];", "element's index"),
        ("struct Open { int count; int rest[]; };", "out[0] = sizeof(Open);", "array of no length"),
        ("device int* constant data [[buffer(0)]];", "out[0] = data[0];", "at program scope"),
        ("struct Commands { command_buffer all; };", "out[0] = sizeof(Commands);", "indirect command buffers"),
        ("using namespace raytracing;", "ray first; out[0] = 1;", "ray tracing"),
    ],
)
def test_what_is_refused_by_name(device, before, body, feature):
    with pytest.raises(kk.UnsupportedError, match=feature):
        results(device, body, before=before)


def test_helpers_of_other_stages_do_no_harm(device):
    before = "float edge(float x) { return fwidth(x); } void bind(thread const sampler& it) {}"
    assert values(device, "1", before=before) == [1]
