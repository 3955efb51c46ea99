"""SIMD functions act on the lanes that are active at that point of the source."""

import os
import random

import numpy as np
import pytest
from branching import Generator
from metal_kernels import metal, results

import kernelkit as kk

LANE = np.arange(32)
SEEDS = range(int(os.environ.get("BRANCHING_SEEDS", "4")))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_branches_agree_with_lockstep(device, seed):
    source, references = Generator(random.Random(seed), indirect=seed % 2).program(2)
    kernel, start = kk.kernel(source), np.random.default_rng(seed).integers(0, 1000, 128, np.uint32)
    for which, reference in enumerate(references):
        got = start.copy()
        kernel(got, 3, which, threads=117, block=64, device=device)
        present = np.arange(128) < 117
        want = np.concatenate(list(map(reference, start.reshape(4, 32), present.reshape(4, 32))))
        np.testing.assert_array_equal(got, np.where(present, want, start))


CASES = {
    "branch": (
        "out[i] = 0; if (lane % 3) out[i] = simd_sum(1.0); else out[i] = -simd_sum(1.0);",
        np.where(LANE % 3, 21, -11),
    ),
    "after a return": ("if (lane % 4 == 1) return; out[i] = simd_sum(1.0);", np.where(LANE % 4 == 1, 0, 24)),
    "in a loop": ("for (uint k = 0; k < lane % 3; k++) out[i] += simd_sum(1.0);", np.array([0, 21, 31])[LANE % 3]),
    "after a loop": ("float s = 0; for (uint k = 0; k < lane; k++) s += 1; out[i] = simd_sum(s);", np.full(32, 496)),
    "over an array": (
        "const uint stops[] = {3, 5, 9}; for (uint stop : stops) { if (lane == stop) break; out[i] += simd_sum(1.0); }",
        np.select([LANE == 3, LANE == 5, LANE == 9], [0, 31, 61], 90),
    ),
    "changed by reference": (
        "uint n = 1; widen(n, lane); for (uint k = 0; k < n; k++) out[i] += simd_sum(1.0);",
        np.where(LANE % 2, 48, 32),
    ),
    "changed by a lambda": (
        "uint n = 1; auto f = [&] { n += lane % 2; }; f(); if (n == 2) out[i] = simd_sum(1.0);",
        np.where(LANE % 2, 16, 0),
    ),
    "changed by a pointer": (
        "uint n = 1; thread uint* p = &n; *p = lane; if (n < 4) out[i] = simd_sum(1.0);",
        np.where(LANE < 4, 4, 0),
    ),
    "a component": ("uint2 v = 0; v[1] = lane; if (v.y < 4) out[i] = simd_sum(1.0);", np.where(LANE < 4, 4, 0)),
    "shadowed": ("uint n = 1; { uint n = lane; if (n < 4) out[i] = simd_sum(1.0); }", np.where(LANE < 4, 4, 0)),
    "in an operator": (
        "Count c; if (lane < 5) out[i] = -c; else if (lane > 9) out[i] = -c;",
        np.select([LANE < 5, LANE > 9], [5, 22]),
    ),
    "in a constructor": ("if (lane % 2) { Counted c; out[i] = c.count; }", np.where(LANE % 2, 16, 0)),
    "with a barrier": (
        "if (lane >= 20) return; threadgroup_barrier(mem_flags::mem_none); out[i] = simd_max(float(lane));",
        np.where(LANE < 20, 19, 0),
    ),
}
HELPERS = {
    "widen": "void widen(thread uint& n, uint lane) { n += lane % 2; }",
    "Count ": "struct Count { float operator-() const { return simd_sum(1.0); } };",
    "Counted": "struct Counted { float count; Counted() : count(simd_sum(1.0)) {} };",
}


@pytest.mark.parametrize("case", CASES)
def test_sum_counts_the_active_lanes(device, case):
    body, want = CASES[case]
    before = "".join(text for name, text in HELPERS.items() if name in body)
    np.testing.assert_array_equal(results(device, body, before=before), want)


@pytest.mark.parametrize("call", ["simd_sum(1.0)", "Total()(1.0)"])
def test_lanes_meet_again_after_a_compare_and_swap_loop(device, call):
    kernel = metal(
        "struct Total { float operator()(float x) const { return simd_sum(x); } };" * ("Total" in call)
        + """
        kernel void count(device atomic_uint& counter, device float* out, uint i [[thread_position_in_grid]]) {
            uint seen = atomic_load_explicit(&counter, memory_order_relaxed);
            while (!atomic_compare_exchange_weak_explicit(&counter, &seen, seen + 1, memory_order_relaxed,
                                                          memory_order_relaxed)) {}
            out[i] = CALL;
        }""",
        defines={"CALL": call},
    )
    counter, out = np.zeros(1, np.uint32), np.zeros(200, np.float32)
    kernel(counter, out, threads=200, block=64, device=device)
    assert counter == 200 and out.tolist() == [32] * 192 + [8] * 8


def test_every_function_on_scattered_lanes(device):
    x = np.random.default_rng(0).integers(1, 4, 32).astype(np.int32)
    active = np.isin(LANE, [1, 2, 3, 5, 8, 13, 14, 21, 30, 31])
    own, quads = x[active], LANE[active] // 4

    def by_quad(function):
        return np.concatenate(
            [np.broadcast_to(function(own[quads == q]), (quads == q).sum()) for q in np.unique(quads)]
        )

    functions = {
        "sum": np.sum,
        "product": np.prod,
        "min": np.min,
        "max": np.max,
        "and": np.bitwise_and.reduce,
        "or": np.bitwise_or.reduce,
        "xor": np.bitwise_xor.reduce,
        "prefix_inclusive_sum": np.cumsum,
        "prefix_exclusive_sum": lambda v: np.cumsum(v) - v,
        "prefix_inclusive_product": np.cumprod,
        "prefix_exclusive_product": lambda v: np.cumprod(v) // v,
        "broadcast_first": lambda v: v[0],
    }
    want = {f"simd_{name}(v)": function(own) for name, function in functions.items()}
    want |= {f"quad_{name}(v)": by_quad(function) for name, function in functions.items()}
    want |= {f"simd_{name}({type_}(v)){part}": functions[name](own) for name in ("sum", "max", "prefix_inclusive_sum")
             for type_, part in (("float", ""), ("half", ""), ("short", ""), ("float3", ".z"))}  # fmt: skip
    want |= {
        "simd_all(v > 1)": all(own > 1),
        "simd_any(v > 2)": any(own > 2),
        "quad_all(v > 1)": by_quad(lambda v: all(v > 1)),
        "quad_any(v > 2)": by_quad(lambda v: any(v > 2)),
        "simd_is_first()": LANE[active] == 1,
        "quad_is_first()": by_quad(lambda v: np.arange(len(v)) == 0),
        "simd_vote::vote_t(simd_active_threads_mask()) >> 1": np.sum(1 << LANE[active]) >> 1,
        "simd_ballot(true).all()": False,
        "simd_broadcast(v, 13)": x[13],
    }
    stores = "".join(f"out[{32 * n} + i] = int({text});" for n, text in enumerate(want))
    kernel = metal(f"""kernel void each(device const int* x, device const bool* active, device int* out,
                       uint i [[thread_position_in_grid]]) {{ if (active[i]) {{ int v = x[i]; {stores} }} }}""")
    out = np.zeros((len(want), 32), np.int32)
    kernel(x, active, out, threads=32, device=device)
    for row, (text, expected) in zip(out, want.items(), strict=True):
        np.testing.assert_array_equal(row[active], expected, text)


def test_shuffles(device):
    quad, place = LANE & ~3, LANE % 4
    want = {
        "simd_shuffle(v, 31 - i)": 31 - LANE,
        "simd_shuffle_xor(v, 5)": LANE ^ 5,
        "simd_shuffle_down(v, 3)": np.where(LANE < 29, LANE + 3, LANE),
        "simd_shuffle_up(v, 3)": np.where(LANE >= 3, LANE - 3, LANE),
        "simd_shuffle_rotate_down(v, 3)": (LANE + 3) % 32,
        "simd_shuffle_rotate_up(v, 3)": (LANE - 3) % 32,
        "simd_shuffle_and_fill_down(v, v + 100, 3)": np.where(LANE < 29, LANE + 3, LANE + 71),
        "simd_shuffle_and_fill_up(v, v + 100, 3)": np.where(LANE >= 3, LANE - 3, LANE + 129),
        "simd_shuffle_and_fill_down(v, v + 100, 3, 8)": np.where(LANE % 8 < 5, LANE + 3, LANE + 95),
        "simd_shuffle_xor(half4(v, 0, 0, v), 1).w": LANE ^ 1,
        "simd_shuffle_xor(float4(0, 0, 0, v), 2).w": LANE ^ 2,
        "simd_shuffle_xor(uchar(v), 4)": LANE ^ 4,
        "quad_shuffle(v, 3 - i % 4)": quad + 3 - place,
        "quad_broadcast(v, 2)": quad + 2,
        "quad_shuffle_down(v, 1)": np.where(place < 3, LANE + 1, LANE),
        "quad_shuffle_rotate_up(v, 1)": quad + (place - 1) % 4,
    }
    stores = "".join(f"out[{32 * n} + i] = int({text});" for n, text in enumerate(want))
    got = results(device, f"if (i >= 32) return; int v = i; {stores}", 32 * len(want), "int")
    for row, (text, expected) in zip(got.reshape(-1, 32), want.items(), strict=True):
        np.testing.assert_array_equal(row, expected, text)


def test_a_sum_is_the_same_in_every_lane_and_in_a_loop(device):
    kernel = metal("""kernel void sums(device const float* x, device float2* out, constant int& rounds,
                                       uint i [[thread_position_in_grid]]) {
        out[i].x = simd_sum(x[i]);
        for (int k = 0; k < rounds; k++) out[i].y = simd_sum(x[i]);
    }""")
    x, out = np.random.default_rng(1).standard_normal(55, np.float32), np.zeros((55, 2), np.float32)
    kernel(x, out, 2, threads=55, device=device)
    for group in (slice(32), slice(32, None)):
        assert len(np.unique(out[group])) == 1 and abs(out[group][0, 0] - x[group].sum(dtype=np.float64)) < 1e-5


def test_uniform_branches_take_no_votes():
    source = metal("""kernel void scan(device const float* x, device float* y, constant int& steps,
                    uint3 group [[threadgroup_position_in_grid]], uint lane [[thread_index_in_simdgroup]],
                    uint warp [[simdgroup_index_in_threadgroup]]) {
        const int row = group.x * 4 + warp;
        if (row >= steps) return;
        float state = 0;
        for (int t = lane; t < steps; t += 32) state += x[t];
        for (int t = 0; t < steps; ++t) if (x[t] > 0 && simd_any(state > 0)) state += simd_sum(state);
        y[lane] = state;
    }""").compile("sm_90").source  # fmt: skip
    assert "simd_sum(__kk_lanes, " in source and "split" not in source and "recount" not in source


# Each changes `v` in a way that no assignment to it shows.
HIDDEN_WRITES = [
    (
        "void step(const device float* thread& p, uint n) { p += n; }",
        "const device float* p = out; step(p, lane); uint v = p - out;",
    ),
    ("", "array<uint, 2> all = {0, 0}; for (thread uint& each : all) each = lane; uint v = all[1];"),
    (
        "struct Row { uint a[2]; }; void fill(thread uint* p, uint x) { *p = x; }",
        "Row r; fill(r.a, lane); uint v = r.a[0];",
    ),
    ("typedef uint Two[2]; void put(thread uint* p, uint x) { *p = x; }", "Two r; put(r, lane); uint v = r[0];"),
    ("using Out = thread uint&; void set(Out r, uint x) { r = x; }", "uint v = 0; set(v, lane);"),
    (
        "struct Sink { uint x; }; void operator<<(thread Sink& s, uint x) { s.x = x; }",
        "auto s = Sink{0}; s << lane; uint v = s.x;",
    ),
    ("", "uint other = 0, v = 0; thread uint& r = sizeof(v) == 1 ? other : v; r = lane;"),
    ("struct Two2 { uint x, y; };", "auto [first, sign] = Two2{lane, lane}; uint v = sign;"),
    (
        "",
        "uint v = 0, "
        + ", ".join(f"w{n} = 0" for n in range(12))
        + "; for (int k = 0; k < 13; k++) { v = w0; "
        + " ".join(f"w{n} = w{n + 1};" for n in range(11))
        + " w11 = lane; }",
    ),
]


def test_a_value_that_differs_by_a_hidden_write_parts_the_lanes(device):
    blocks = (
        f"{{ {body} if (v < 5) out[{32 * n} + lane] = simd_sum(1); }}" for n, (_, body) in enumerate(HIDDEN_WRITES)
    )
    before = "\n".join(text for text, _ in HIDDEN_WRITES)
    got = results(device, "if (i >= 32) return;" + "\n".join(blocks), 32 * len(HIDDEN_WRITES), before=before)
    assert got.reshape(-1, 32).tolist() == [[5] * 5 + [0] * 27] * len(HIDDEN_WRITES)


def test_a_case_may_end_in_a_branch_and_a_loop_may_use_a_binding(device):
    body = """auto [rounds, unused] = Pair{2, 0};
        switch (lane % 2) {
            case 0: if (lane < 8) { break; } else { out[i] = simd_sum(1); break; }
            case 1: for (int k = 0; k < 2; k++) out[i] += rounds * simd_sum(1);
        }"""
    got = results(device, body, before="struct Pair { int a, b; };")
    np.testing.assert_array_equal(got, np.where(LANE % 2, 64, np.where(LANE < 8, 0, 12)))


@pytest.mark.parametrize(
    ("before", "body", "feature"),
    [
        ("", "switch (i) { case 0: out[0] = 1; case 1: out[1] = simd_sum(1.0); }", "falling through"),
        ("", "switch (i) case 1: out[1] = simd_sum(1.0);", "without braces"),
        ("", "if (int odd = i % 2) out[i] = simd_sum(odd);", "a declaration in the condition"),
        ("struct S { int n = simd_sum(1); };", "out[i] = S().n;", "a default value"),
        ("struct S { int n; S(int v) : n(v ? simd_sum(1) : 0) {} };", "out[i] = S(i).n;", "constructor's initialisers"),
        ("struct S { device float* p; ~S() { *p = simd_sum(1); } };", "S s{out};", "destructor"),
        ("struct R { device float* begin(); };", "for (float x : R()) simd_sum(x);", "its own begin"),
    ],
)
def test_what_cannot_be_followed_is_refused(before, body, feature):
    with pytest.raises(kk.UnsupportedError, match=rf"<source>:[34]: .*{feature}"):
        results("cpu", body, before=before)
