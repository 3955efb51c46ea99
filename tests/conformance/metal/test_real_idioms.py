"""Habits of real Metal code that go beyond what the specification spells out."""

import numpy as np
import pytest
from metal_kernels import PRELUDE
from ml_dtypes import bfloat16

import kernelkit as kk

OVERLAID = "{ union { struct { scale_t low, high; }; half2 both; }; short count; }"


@pytest.mark.parametrize(
    "definition",
    [f"typedef struct {OVERLAID} Range;", f"struct Range {OVERLAID};", f"typedef struct Tag {OVERLAID} Range;"],
)
def test_half_in_an_anonymous_struct(device, definition):
    kernel = kk.kernel(f"""{PRELUDE}typedef half scale_t; {definition}
    kernel void f(device const void* raw, device float* out) {{
        device const Range& range = *(device const Range*)raw;
        out[0] = range.high - range.low, out[1] = range.both.y, out[2] = range.count, out[3] = sizeof(Range);
    }}""")
    record, out = np.array([(1.5, 4, 7, 0)], "f2, f2, i2, i2"), np.zeros(4, np.float32)
    kernel(record.view(np.uint8), out, threads=1, device=device)
    assert out.tolist() == [2.5, 4, 7, 8]


def test_an_argument_with_vectors_in_an_anonymous_struct(device):
    kernel = kk.kernel(f"""{PRELUDE}struct Box {{ int count; struct {{ float2 low, high; }}; }};
    kernel void f(constant Box& box, device float2* out) {{ *out = (box.high - box.low) * box.count; }}""")
    out = np.zeros(2, np.float32)
    kernel({"count": 2, "low": (1, 2), "high": (4, 8)}, out, threads=1, device=device)
    assert out.tolist() == [6, 12]


@pytest.mark.parametrize(
    ("type_", "element", "dtype"), [("bfloat", "x[i]", bfloat16), ("half4", "x[0][i]", np.float16)]
)
def test_a_choice_between_a_narrow_float_and_zero(device, type_, element, dtype):
    kernel = kk.kernel(f"""{PRELUDE}
    kernel void f(device const {type_}* x, device float* out, uint i [[thread_position_in_grid]]) {{
        out[i] = i < 3 ? {element} : 0;
    }}""")
    out = np.ones(4, np.float32)
    kernel(np.full(4, 1.5, dtype), out, threads=4, device=device)
    assert out.tolist() == [1.5, 1.5, 1.5, 0]


@pytest.mark.parametrize("writer", [0, 31])
def test_one_lane_writes_between_two_reads_by_all(device, writer):
    kernel = kk.kernel(f"""{PRELUDE}
    kernel void f(device int2* out, constant uint& writer, uint lane [[thread_index_in_simdgroup]]) {{
        threadgroup int cells[32];
        cells[lane] = lane;
        simdgroup_barrier(mem_flags::mem_threadgroup);
        const int before = cells[5];
        if (lane == writer) cells[lane == 0 ? 5 : 36 - lane] = 100;
        out[lane] = int2(before, cells[5]);
    }}""")
    out = np.zeros((32, 2), np.int32)
    kernel(out, writer, threads=32, device=device)
    assert out.tolist() == [[5, 100]] * 32


unaligned = kk.kernel(f"""{PRELUDE}struct Record {{ ushort tag; uchar bytes[4]; }};
kernel void unaligned(device const Record* records, device uint2* out, uint i [[thread_position_in_grid]]) {{
    device const Record* own = records + i;
    const uint word = *((device const uint*)own->bytes);
    out[i] = uint2(word, 1 + *(const device uint*)records[i].bytes);
}}""")


def test_a_word_is_read_from_a_structs_bytes_at_any_address(device):
    records, out = np.zeros(4, [("tag", "u2"), ("bytes", "u1", 4)]), np.zeros((4, 2), np.uint32)
    records["bytes"] = np.arange(16).reshape(4, 4)
    unaligned(records, out, threads=4, device=device)
    np.testing.assert_array_equal(out, records["bytes"].copy().view(np.uint32) + np.arange(2))


def test_such_a_word_can_be_read_by_bytes_on_a_gpu():
    assert ".u8" in unaligned.compile("sm_90").ptx
