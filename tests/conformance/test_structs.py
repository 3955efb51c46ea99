"""Structs and vectors, by value and in arrays, laid out as the compiler lays them out."""

import collections
import ctypes
import dataclasses

import numpy as np
import pytest

import kernelkit as kk

program = kk.program("""
#include <cuda_fp16.h>
#define FIELD(type, name) type name;
namespace physics {
struct Flags { bool on; short level; };
typedef struct { char tag; double mass; FIELD(Flags, flags) const float weights[3]; __half h; float4 v; } Body;
}
__global__ void unpack(char lead, physics::Body b, double* out) {
    const double values[] = {double(lead), double(b.tag), b.mass, double(b.flags.on), double(b.flags.level),
                             b.weights[0], b.weights[2], __half2float(b.h), b.v.x, b.v.w};
    for (int i = 0; i < 10; ++i) out[i] = values[i];
}

struct Span { const float* __restrict__ data; int size; };
struct Job { Span inputs[2]; struct { float* const __restrict__ data; } output; };
__global__ void join(const __grid_constant__ Job job) {
    float* out = job.output.data;
    for (const Span& span : job.inputs)
        for (int i = 0; i < span.size; ++i) *out++ = span.data[i];
}

struct Point { float x; int id; double y; };
__global__ void move(Point* points) { points[threadIdx.x].y += points[threadIdx.x].x * points[threadIdx.x].id; }

struct Base { int a; };
template <class T, int N> struct Derived : Base {
    __device__ Derived() {}
    __device__ T last() const { return items[N - 1]; }
    static constexpr int count = N;
    alignas(32) T items[N];
    int b = 1, c{2};
};
__global__ void inherit(Derived<short, 2> d, int* out) { *out = d.a + 10 * d.last() + 100 * d.b + 1000 * d.c; }

struct Node { int value; const Node* next; };
__global__ void head(Node node, int* out) { *out = node.value + (node.next ? node.next->value : 0); }

struct Bits { double d; int whole; unsigned low : 4, high : 4; };
union Either { int i; float f; };
class Secret { double shown; public: int open; private: int hidden; friend __global__ void reveal(Secret, int*); };
__global__ void bits(Bits b, Either e, int* out) { *out = b.high + e.i; }
__global__ void reveal(Secret s, int* out) { *out = s.hidden; }

struct Nothing {};
__global__ void vectors(int3 a, Nothing, float2 b, dim3 c, float* out) { *out = a.z + b.y + c.y; }
""")

BODY = {
    "tag": 2,
    "mass": 3.5,
    "flags": {"on": True, "level": -5},
    "weights": [6, 7, 8],
    "h": 0.5,
    "v": (9, 0, 0, 10),
}
UNPACKED = [1, 2, 3.5, 1, -5, 6, 8, 0.5, 9, 10]


class CFlags(ctypes.Structure):
    _fields_ = (("on", ctypes.c_bool), ("level", ctypes.c_short))


class CBody(ctypes.Structure):
    # Packed and in another order: fields go by name, so the caller's layout does not matter.
    _pack_ = 1
    _fields_ = (
        ("mass", ctypes.c_double),
        ("tag", ctypes.c_byte),
        ("flags", CFlags),
        ("weights", ctypes.c_float * 3),
        ("h", ctypes.c_float),
        ("v", ctypes.c_float * 4),
    )


BODY_DTYPE = [
    ("tag", "i1"),
    ("mass", "f8"),
    ("flags", [("on", "?"), ("level", "i2")]),
    ("weights", "f4", 3),
    ("h", "f2"),
    ("v", "f4", 4),
]
AS_TUPLE = (2, 3.5, (True, -5), np.array([6, 7, 8]), 0.5, (9, 0, 0, 10))
BODIES = {
    "dict": BODY,
    "tuple": AS_TUPLE,
    "dataclass": dataclasses.make_dataclass("Body", reversed(BODY))(**BODY),
    "namedtuple": collections.namedtuple("Body", reversed(BODY))(**BODY),
    "record": np.array([AS_TUPLE], BODY_DTYPE)[0],
    "ctypes": CBody(3.5, 2, CFlags(True, -5), (6, 7, 8), 0.5, (9, 0, 0, 10)),
}


def call(device, name, *arguments, dtype=np.int32, count=1):
    """Twice, as only the second call can take the native shortcut."""
    outputs = [kk.zeros(count, dtype, device=device) for _ in range(2)]
    for out in outputs:
        program[name](*arguments, out, threads=1, block=1, device=device)
    assert outputs[0].numpy().tolist() == outputs[1].numpy().tolist()
    return outputs[1].numpy().tolist()


@pytest.mark.parametrize("form", BODIES)
def test_every_form_of_a_struct(device, form):
    assert call(device, "unpack", 1, BODIES[form], dtype=np.float64, count=10) == UNPACKED


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({key: value for key, value in BODY.items() if key != "mass"}, "'b'.*'mass' is missing"),
        (BODY | {"spin": 1}, "no field 'spin'"),
        (BODY | {"flags": {"on": True, "level": 1.5}}, r"'b\.flags\.level' \(short\).*integer"),
        (BODY | {"flags": {"on": True, "level": 2**15}}, r"'b\.flags\.level'.*out of range"),
        (BODY | {"flags": {"on": True}}, r"'b\.flags'.*'level' is missing"),
        (BODY | {"weights": [1, 2]}, r"'b\.weights' \(const float\[3\]\).*3 values, got 2"),
        (BODY | {"weights": [1, "2", 3]}, r"'b\.weights\[1\]'.*str"),
        (BODY | {"v": 1.0}, r"'b\.v' \(float4\)"),
        (AS_TUPLE[:-1], "6 values"),
        (collections.namedtuple("Body", ["size", *list(BODY)[1:]])(*AS_TUPLE), "'tag' is missing"),
        (dataclasses.make_dataclass("Body", [*BODY, "spin"])(*AS_TUPLE, 1), "no field 'spin'"),
        (None, "NoneType"),
    ],
)
def test_a_bad_field_is_named(device, body, words):
    call(device, "unpack", 1, BODY, dtype=np.float64, count=10)
    with pytest.raises(kk.ArgumentError, match=f"unpack.*{words}"):
        call(device, "unpack", 1, body, dtype=np.float64, count=10)


def test_arrays_in_pointer_fields_at_any_depth(device):
    a, b, out = np.array([1, 2], np.float32), np.array([3], np.float32), np.zeros(3, np.float32)
    program["join"]({"inputs": [(a, 2), (b, 1)], "output": (out,)}, threads=1, device=device)
    assert out.tolist() == [1, 2, 3]
    resident = kk.zeros(3, np.float32, device=device)
    program["join"](([(kk.asarray(a, device), 2), (None, 0)], (resident,)), threads=1)
    assert resident.numpy().tolist() == [1, 2, 0]
    with pytest.raises(kk.ArgumentError, match=r"'job\.inputs\[1\]\.data'.*float64"):
        program["join"](([(a, 2), (np.ones(1), 1)], (out,)), threads=1, device=device)
    assert program["join"].signature[0].writable


def test_a_structured_array_must_have_the_same_layout(device):
    points = np.array([(2, 3, 1), (4, 5, 1)], np.dtype([("x", "f4"), ("id", "i4"), ("y", "f8")]))
    program["move"](points, grid=1, block=2, device=device)
    program["move"](points.view([("a", "f4"), ("b", "i4"), ("c", "f8")]), grid=1, block=2, device=device)
    assert points["y"].tolist() == [13, 41]
    for dtype in [
        [("id", "i4"), ("x", "f4"), ("y", "f8")],
        [("id", "f4"), ("x", "i4"), ("y", "f8")],
        [("x", "f4"), ("id", "i4"), ("y", "f4")],
        [("x", ">f4"), ("id", "i4"), ("y", "f8")],
        np.float32,
    ]:
        with pytest.raises(kk.ArgumentError, match=r"'points'.*structured array"):
            program["move"](np.zeros(4, dtype), grid=1, block=1, device=device)


def test_bases_templates_methods_and_alignas(device):
    assert call(device, "inherit", {"a": 1, "items": (0, 2), "b": 3, "c": 4}) == [4321]


def test_a_recursive_type(device):
    tail = np.array([(5, 0)], np.dtype([("value", "i4"), ("next", "u8")], align=True))
    assert call(device, "head", (1, tail)) == [6]
    assert call(device, "head", (1, None)) == [1]


def test_what_the_compiler_cannot_show_is_taken_only_as_bytes(device):
    class Bits(ctypes.Structure):
        _fields_ = (
            ("d", ctypes.c_double),
            ("whole", ctypes.c_int),
            ("low", ctypes.c_uint, 4),
            ("high", ctypes.c_uint, 4),
        )

    class Either(ctypes.Union):
        _fields_ = (("i", ctypes.c_int), ("f", ctypes.c_float))

    assert call(device, "bits", Bits(0, 0, 1, 7), Either(i=10)) == [17]
    assert call(device, "reveal", np.array([(0, 1, 2)], "f8,i4,i4")[0]) == [2]
    # The fields that can be seen fill these up to their padding, where the others hide.
    with pytest.raises(kk.ArgumentError, match="bit-fields"):
        call(device, "bits", {"d": 0, "whole": 0}, Either())
    with pytest.raises(kk.ArgumentError, match="out of reach"):
        call(device, "reveal", {"open": 1})


def test_vectors_by_value(device):
    assert call(device, "vectors", (0, 0, 1), (), 20j, {"x": 0, "y": 300, "z": 0}, dtype=np.float32) == [321]
    with pytest.raises(kk.ArgumentError, match=r"'a\.y'"):
        call(device, "vectors", (0, 0.5, 1), (), (0, 0), (0, 0, 0), dtype=np.float32)


def test_a_type_deduced_behind_a_struct(device):
    kernel = kk.kernel("template <class T> __global__ void f(int2 pair, T* out) { *out = pair.y + sizeof(T); }")
    for dtype in ("i2", "f8", "i2", "f8"):
        kernel((0, 10), out := kk.zeros(1, dtype, device=device), threads=1)
        assert out.numpy()[0] == 10 + out.dtype.itemsize
