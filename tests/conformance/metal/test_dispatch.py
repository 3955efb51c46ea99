"""Positions, edge groups and threadgroup memory."""

import itertools

import numpy as np
import pytest
from metal_kernels import metal, results

import kernelkit as kk

VECTORS = """thread_position_in_grid thread_position_in_threadgroup threadgroup_position_in_grid threads_per_grid
    threads_per_threadgroup threadgroups_per_grid dispatch_threads_per_threadgroup""".split()  # noqa: SIM905
SCALARS = """thread_index_in_threadgroup thread_index_in_simdgroup thread_index_in_quadgroup
    simdgroup_index_in_threadgroup quadgroup_index_in_threadgroup simdgroups_per_threadgroup quadgroups_per_threadgroup
    dispatch_simdgroups_per_threadgroup dispatch_quadgroups_per_threadgroup threads_per_simdgroup""".split()  # noqa: SIM905


def expected_positions(threads, block):
    threads, block = np.array(threads), np.array(block)
    for position in itertools.product(*map(range, threads[::-1])):
        group, inner = np.divmod(position[::-1], block)
        size = np.minimum(block, threads - group * block)
        index, count, most = inner[0] + size[0] * (inner[1] + size[1] * inner[2]), size.prod(), block.prod()
        vectors = [position[::-1], inner, group, threads, size, -(-threads // block), block]
        scalars = [index, index % 32, index % 4, index // 32, index // 4, -(-count // 32), -(-count // 4)]
        lanes = min(32, count - index // 32 * 32)
        yield [*np.concatenate(vectors), *scalars, -(-most // 32), -(-most // 4), 32, count, lanes * (lanes - 1) // 2]


@pytest.mark.parametrize("with_simd", [False, True])
def test_every_position_attribute_in_smaller_edge_groups(device, with_simd):
    parameters = [f"uint3 {name} [[{name}]]" for name in VECTORS] + [f"ushort {name} [[{name}]]" for name in SCALARS]
    values = [f"{name}.{axis}" for name in VECTORS for axis in "xyz"] + SCALARS
    kernel = metal(f"""kernel void where(device uint* out, {", ".join(parameters)}) {{
        threadgroup atomic_uint present;
        if (thread_index_in_threadgroup == 0) atomic_store_explicit(&present, 0, memory_order_relaxed);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        atomic_fetch_add_explicit(&present, 1, memory_order_relaxed);
        threadgroup_barrier(mem_flags::mem_threadgroup);
        uint3 at = thread_position_in_grid, all = threads_per_grid;
        out += 33 * (at.x + all.x * (at.y + all.y * at.z));
        {"".join(f"*out++ = {value};" for value in values)}
        *out++ = atomic_load_explicit(&present, memory_order_relaxed);
        *out = {"simd_sum(uint(thread_index_in_simdgroup))" if with_simd else 0};
    }}""")
    for threads, block in [
        ((70, 1, 1), (64, 1, 1)),
        ((21, 11, 3), (16, 8, 2)),
        ((16, 6, 2), (8, 3, 2)),
        ((3, 5, 1), (64, 4, 1)),
    ]:
        out = np.full((np.prod(threads) + 1, 33), 7, np.uint32)
        kernel(out, threads=threads, block=block, device=device)
        want = np.array(list(expected_positions(threads, block)))
        want[:, -1] *= with_simd
        np.testing.assert_array_equal(out, [*want, [7] * 33])


def test_exactly_that_many_threads_run_with_no_recompile(device, cache_dir):
    kernel = metal("kernel void mark(device int* x, uint2 at [[thread_position_in_grid]]) { x[at.y * 600 + at.x]++; }")
    before = kk.cache.info().compiles
    for width, height in [(1, 1), (255, 3), (256, 1), (513, 2), (0, 2)]:
        x = np.zeros((4, 600), np.int32)
        kernel(x, threads=(width, height), block=(128, 2), device=device)
        assert x[:height, :width].all() and x.sum() == width * height
    kernel(x, grid=(2, 1), block=(7, 3), device=device)
    assert x[:3, :14].all() and x.sum() == 42 and kk.cache.info().compiles == before + 1


def test_positions_that_would_wrap_are_refused(device):
    kernel = metal("kernel void last(device int* x, ushort i [[thread_position_in_grid]]) { if (i == 65535) *x = 1; }")
    kernel(x := np.zeros(1, np.int32), threads=65536, device=device)
    assert x == 1
    with pytest.raises(kk.LaunchError, match="65537 threads along x are past the 65536"):
        kernel(x, threads=65537, device=device)
    with pytest.raises(kk.LaunchError, match="8589934592 threads along x"):
        metal("kernel void f(uint i [[thread_position_in_grid]]) {}")(threads=1 << 33, device=device)


DECLARATIONS = [
    "threadgroup float tile[32]; threadgroup float* mine; mine = tile + i;",
    "threadgroup float *mine, tile[32]; mine = &tile[i];",
    "threadgroup float tile[32], *mine = tile + i;",
    "float threadgroup tile[32]; threadgroup auto* const mine = tile + i;",
    "threadgroup float tile[32]; threadgroup float& own = tile[i]; auto mine = &own;",
    "threadgroup float tile[32]; threadgroup float (*rows)[4] = (threadgroup float (*)[4])tile;"
    "auto mine = rows[i / 4] + i % 4;",
    "using Shared = threadgroup float; Shared tile[32]; Shared* mine = tile + i;",
    "typedef threadgroup float* Place; threadgroup float tile[32]; Place mine; mine = tile + i;",
    "threadgroup float tile[32]; threadgroup float* threadgroup start; start = tile; BARRIER; auto mine = start + i;",
    "threadgroup array<float, 32> tile; threadgroup float* mine = &tile[i];",
    "threadgroup float tile[32] = {0}; threadgroup float* mine = tile + i;",
]


def test_threadgroup_is_storage_on_a_variable_and_nothing_on_a_pointer(device):
    blocks = "".join(
        f"kernel void k{n}(device float* out, uint i [[thread_index_in_threadgroup]]) {{"
        f"{text} BARRIER; *mine = i; BARRIER; out[i] = tile[31 - i]; }}\n"
        for n, text in enumerate(DECLARATIONS)
    )
    for number, text in enumerate(DECLARATIONS):
        kernel = metal(blocks, f"k{number}", defines={"BARRIER": "threadgroup_barrier(mem_flags::mem_threadgroup)"})
        kernel(out := np.zeros(32, np.float32), threads=32, device=device)
        assert out.tolist() == list(range(31, -1, -1)), text


def test_a_barrier_in_a_function_and_in_an_edge_group(device):
    before = """float reversed(threadgroup float* tile, uint place, uint size, float value) {
        tile[place] = value;
        metal::threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
        return tile[size - 1 - place];
    }"""
    got = results(
        device,
        "threadgroup float t[64]; out[i] = reversed(t, i % 64, i < 64 ? 64 : 6, i);",
        70,
        before=before,
        block=64,
    )
    assert got.tolist() == [*range(63, -1, -1), *range(69, 63, -1)]


TWO_TILES = """kernel void tiles(threadgroup float4* wide [[threadgroup(2)]], device float* out,
        threadgroup uchar narrow[] [[threadgroup(0)]], threadgroup int& one [[threadgroup(1)]],
        uint i [[thread_index_in_threadgroup]]) {
    narrow[i] = i, wide[i] = 100 * i, one = 10000;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    out[i] = narrow[4 - i] + wide[4 - i].w + one;
}"""


def test_threadgroup_arguments_take_their_sizes_by_index(device):
    kernel, out = metal(TWO_TILES), np.zeros(5, np.float32)
    assert [parameter.name for parameter in kernel.signature] == ["out"]
    for shared in ((5, 4, 80), [16, 16, 30000]):
        kernel(out, threads=5, shared=shared, device=device)
        assert out.tolist() == [10404, 10303, 10202, 10101, 10000]
    for shared, problem in [
        (96, "3 threadgroup arguments"),
        (None, "3 threadgroup arguments"),
        ((5, 4), r"threadgroup\(2\)"),
        ((5, -4, 80), "takes a number"),
        ((16, 16, 1 << 20), "past this kernel's limit"),
    ]:
        with pytest.raises(kk.LaunchError, match=problem):
            kernel(out, threads=5, shared=shared, device=device)


def test_a_kernels_own_limit_on_its_group(device):
    kernel = metal(
        """template <int N> [[kernel, max_total_threads_per_threadgroup(2 * N)]]
        void sizes(device uint* out, uint size [[dispatch_threads_per_threadgroup]]) { *out = size; }""",
        "sizes<32>",
    )
    kernel(out := np.zeros(1, np.uint32), threads=640, device=device)
    assert out == 64
    with pytest.raises(kk.LaunchError, match="128 threads is past this kernel's limit of 64"):
        kernel(out, threads=640, block=128, device=device)
