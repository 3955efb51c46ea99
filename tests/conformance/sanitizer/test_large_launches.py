"""A block that repeats an earlier one's accesses runs without hooks. A fault in any other is still found."""

from functools import partial

import numpy as np
import pytest
from inspectors import inspector_of, replayed_blocks

import kernelkit as kk
from kernelkit.testing import assert_exact

BLOCKS, SIZE = 512, 64
COUNT = BLOCKS * SIZE
HEAD = """typedef int Row[64]; typedef Row Rows[2];
__device__ int twice(const int* row, int at) { return 2 * row[at]; }
__global__ void run(const int* x, int* y, int odd) {
    __shared__ int tile[64];
    const int t = threadIdx.x, i = blockIdx.x * 64 + t, late = blockIdx.x == odd;
"""
TILED = "tile[t] = x[i]; __syncthreads(); y[i] = tile[63 - t];"
SUMMING = "tile[t] = x[i]; __syncthreads(); sum += tile[k % 64]; __syncthreads();"


def launch(kernel, odd, x=None):
    x, y = np.arange(COUNT, dtype="i4") if x is None else x, np.zeros(COUNT, "i4")
    kernel(x, y, odd, grid=BLOCKS, block=SIZE)
    return y


def assert_the_late_write_races(before, use):
    kernel = kk.kernel(f"{before}{HEAD}{use} tile[t] = y[i ^ 1];}}")
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"(?s)race.*block \(400, 0, 0\)"):
        launch(kernel, odd=400)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("y[i] = x[i + late * 32768];", "out-of-bounds"),
        ("y[i] = twice(x + 64 * blockIdx.x, late ? t - 32768 : t);", "out-of-bounds"),
        ("y[i + (late && t == 9) * 32768] = 1;", "out-of-bounds"),
        ("y[i + (long long)late * 0x100000000] = 1;", "out-of-bounds"),
        ("tile[t + late] = 1; __syncthreads(); y[i] = tile[t];", "out-of-bounds"),
        ("int own[2] = {1, 2}; y[i] = own[t % 2 + late];", "out-of-bounds"),
        ("y[i] = ((const Row*)x)[0][t + 64 * late];", "out-of-bounds"),
        ("y[i] = ((const Rows*)x)[0][2 * late][t];", "out-of-bounds"),
        ("__shared__ int rows[2][64]; rows[1 - late][t + 64 * late] = 1; y[i] = 1;", "out-of-bounds"),
        ("y[i] = ((const int4*)(x + 2 * late))[t].x;", "misaligned"),
        ("y[i - 64 * late] = i;", "race"),
        ("y[i - (late && t == 9)] = i;", "race"),
        ("y[i] = y[i - 64 * late] + 1;", "race"),
        ("y[i] = y[i + 64 * late] + 1;", "race"),
        ("y[i] = y[late ? i ^ 1 : i] + 1;", "race"),
        ("tile[t] = x[i]; y[i] = tile[late ? 63 - t : t];", "race"),
        ("tile[t] = x[i]; if (!late) __syncthreads(); y[i] = tile[63 - t];", "race"),
        ("tile[late ? t / 2 : t] = x[i]; __syncthreads(); y[i] = tile[t / 2];", "race"),
        ("if (!late || t) tile[t] = x[i]; __syncthreads(); y[i] = tile[63 - t];", "uninitialized"),
        (f"float sum = 0; for (int k = 0; k < 99; ++k) {{ {SUMMING} }} y[i + late] = sum;", "race"),
        ("y[i] = *(x + i + late * 32768);", "out-of-bounds"),
        ("const int far = 32768; y[i] = x[i + (late) * (far)];", "out-of-bounds"),
        ("y[i] = x[i + ((late * odd)) * 128];", "out-of-bounds"),
        ("typedef long Wide; y[i] = (Wide)*(x + i + late * 32768);", "out-of-bounds"),
        ("if (odd) *(y + i + late * 32768) = 1;", "out-of-bounds"),
        ("const int* p = &x[i + late * 32768]; y[i] = 2 * *p++;", "out-of-bounds"),
        ("y[i] = x[i] + ((const int2*)x + late * 32768)->x;", "out-of-bounds"),
        ("y[i] = (*(const int4*)&x[4 * t + 2 * late]).x;", "misaligned"),
        ("y[i] = reinterpret_cast<const int2*>(&(x[2 * t + late]))[0].y;", "misaligned"),
        ("*&tile[t] = x[i]; y[i] = *(tile + (late ? 63 - t : t));", "race"),
        ("if (t < 32) ((int2*)&y[i - t - 2 * late] + t)->x = i;", "race"),
        ("y[i] = x[i] + __ldg(x + i + late * 32768);", "out-of-bounds"),
        ("y[i] = x[__ldg(&x[i]) + late * 32768];", "out-of-bounds"),
        ("__stcs(y + i, __ldcs(&y[i - 64 * late]) + 1);", "race"),
        ("__stwb(&y[i - (late && t == 9)], i);", "race"),
        ("atomicAdd(&y[i + late * 32768], x[i]);", "out-of-bounds"),
        ("::atomicMax(y + t - late, x[i]);", "out-of-bounds"),
        ("atomicAdd(y, 1); if (late && !t) y[1] = *y;", "race"),
        ("atomicAdd(&y[i - 64 * late], 1); __syncthreads(); y[i] += 1;", "race"),
        ("atomicAdd(&y[t], 1); if (late) y[t] = 7;", "race"),
        ("if (!late) tile[t] = 0; __syncthreads(); atomicAdd(tile + t / 2, x[i]); y[i] = 1;", "uninitialized"),
    ],
)
def test_a_fault_in_one_late_block(body, kind):
    kernel = kk.kernel(f"{HEAD}{body}}}")
    with kk.sanitize():
        got = launch(kernel, odd=-1)
        assert replayed_blocks(kernel) > BLOCKS // 2
        with pytest.raises(kk.KernelFault) as caught:
            launch(kernel, odd=400)
    assert caught.value.kind == kind and "block (400, 0, 0)" in str(caught.value)
    assert_exact(got, launch(kernel, odd=-1))


@pytest.mark.parametrize(
    "body",
    [
        "tile[t] = x[i]; __syncthreads(); y[i] = x[tile[t]];",
        "memcpy(y + i, x + i + late * 32768, 4);",
        "const int& at = x[i]; y[i] = x[at];",
        "float at = y[i] = x[i]; __syncthreads(); at = y[i] + 1; __syncthreads(); y[i] = x[int(at) - 1];",
        "y[i] = x[i]; y[i] = x[atomicAdd(&y[i], 1)];",
        "int at = 0, *to = &at; *to = x[i]; y[i] = x[at];",
        "int2 at = {}; (&at.x)[1] = x[i]; y[i] = x[at.y];",
        "union { int all[1], one; } at = {}; at.all[0] = x[i]; y[i] = x[at.one];",
        "int both[2] = {}; both[0] = x[i]; auto [at, other] = both; y[i] = x[at];",
        "struct { int all[1]; } at = {}; at.all[0] = x[i]; y[i] = x[__builtin_bit_cast(int, at)];",
        "struct { int at; __device__ void set(int to) { ((int*)this)[0] = to; } } s{}; s.set(x[i]); y[i] = x[s.at];",
        "const int* p = x + i + late * 32768; y[i] = p++[0];",
        "y[i] = odd and x[i + late * 32768];",
        "y[i] = not *(x + i + late * 32768);",
        "y[i] = x[i] + 0[x + late * 32768];",
        "y[i] = (odd) & x[i + late * 32768];",
        "y[i] = x[i]; for (int value : ((const int(*)[2])x)[late * 32768]) y[i] += value;",
    ],
)
def test_addresses_that_depend_on_written_data_or_cannot_be_counted_are_all_checked(body):
    kernel, x = kk.kernel(f"{HEAD}{body}}}"), np.arange(COUNT, dtype="i4")
    x[400 * SIZE] = 2 * COUNT
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"block \(400, 0, 0\) reads .*x\["):
        launch(kernel, 400, x)
    assert replayed_blocks(kernel) == 0


@pytest.mark.parametrize(
    "body",
    [
        "if (t == 0) y[blockIdx.x] = 1; tile[0] = x[late * t]; __syncthreads(); y[512 + i / 2] = tile[0];",
        "__shared__ int one; if (t <= late) one = t; __syncthreads(); y[i] = one;",
    ],
)
def test_stores_that_are_identical_in_most_blocks(body):
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"(?s)different values.*block \(400, 0, 0\)"):
        launch(kk.kernel(f"{HEAD}{body}}}"), odd=400)


def test_a_rehearsal_writes_nothing_through_a_cast_to_rows():
    kernel = kk.kernel(f"{HEAD}((Row*)y)[blockIdx.x][t] += 1;}}")
    with kk.sanitize():
        assert (launch(kernel, odd=-1) == 1).all() and replayed_blocks(kernel) > BLOCKS // 2


@pytest.mark.parametrize(
    ("cell", "use"),
    [
        ("__device__ void raise(int to) { if (to > most) most = to; } };", ".raise(late)"),
        ("__device__ void raise(int to) { for (int k = 0; k < to; ++k) { most = k ? 0 : 1; } } };", ".raise(late)"),
        ("__device__ void operator|=(int to) { to && (most = 1); } };", " |= late"),
        ("__device__ void raise(int); }; __device__ void Cell::raise(int to) { if (to) most = 1; }", ".raise(late)"),
        (
            "__device__ void operator|=(int); }; __device__ void Cell::operator|=(int b) { if (b) most = 1; }",
            " |= late",
        ),
    ],
)
def test_a_method_of_an_element_that_writes_only_in_a_late_block(cell, use):
    assert_the_late_write_races(f"struct Cell {{ int most; {cell}", f"((Cell*)y)[i]{use};")


RAISE = "if (to) most = to;"
KEEP = "__device__ static void raise(Most most, int to) { if (to) most = to; }"


@pytest.mark.parametrize(
    ("before", "use"),
    [
        (f"__device__ void raise(int& most, int to) {{ {RAISE} }}", "raise(y[i], late);"),
        (f"__device__ auto raise(int to, int &most) noexcept -> void {{ {RAISE} }}", "raise(late, y[i]);"),
        (f"__device__ void raise(int& __restrict__ most, int to) {{ {RAISE} }}", "raise(y[i], late);"),
        (f"template <class T> __device__ void raise(T&& most, int to) {{ {RAISE} }}", "raise(y[i], late);"),
        (
            "template <class... T> __device__ void raise(int to, T&... all) { to && ((all = 1), ...); }",
            "raise(late, y[i]);",
        ),
        ("__device__ void raise(int& most, int to) { for (int k = 0; k < to; ++k) most = 1; }", "raise(y[i], late);"),
        (
            f"struct Raise {{ int a, b; __device__ Raise(int& most, int to) : a{{1}}, b{{2}} {{ {RAISE} }} }};",
            "Raise(y[i], late);",
        ),
        ("", f"auto raise = [](int& most, int to) {{ {RAISE} }}; raise(y[i], late);"),
        ("", f"auto raise = [](int& most, int to) {{ {RAISE} }}, same = raise; same(y[i], late);"),
        (f"typedef int& Most; {KEEP}", "raise(y[i], late);"),
        (f"using Most = int&; {KEEP}", "raise(y[i], late);"),
        (f"template <class Most, int> {KEEP}", "raise<int&, 1>(y[i], late);"),
        ("struct Kept { int& most; };", "Kept kept{y[i]}; if (late) kept.most = 1;"),
        ("class Kept { public: int to, &most; };", "Kept kept{1, y[i]}; if (late) kept.most = 1;"),
        ("class Kept { public: int& most; };", "Kept kept{y[i]}; if (late) kept.most = 1;"),
        ("", "decltype(auto) most = y[i]; if (late) most = 1;"),
        ("", "int some; decltype((some)) most = y[i]; if (late) most = 1;"),
        (
            "#include <cuda/std/array>\n",
            "cuda::std::array<int, 1>::reference most = y[i]; if (late) most = 1;",
        ),
    ],
)
def test_a_reference_that_is_written_only_in_a_late_block(before, use):
    assert_the_late_write_races(before, use)


def test_a_reference_that_is_read_only_in_a_late_block():
    pick = "__device__ __noinline__ int pick(const int& far, int wanted) { return wanted ? far : 0; }"
    kernel = kk.kernel(f"{pick}{HEAD}y[i] = pick(x[t + 40000], late);}}")
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"reads .*x\[400\d\d\]"):
        launch(kernel, odd=400)


@pytest.mark.parametrize(
    ("before", "use"),
    [
        ("__device__ void add(int& sum, const int& part) { sum += part; }", "if (odd) add(y[i], x[i]);"),
        ("", "const int all = -1; if (i & all) { y[i] = odd < 0 ? max(x[i], t & all) : i & all; }"),
        ("__device__ int both(int a, int b) { if (a) { return a & b; } return 0; }", "y[i] = both(x[i], odd);"),
        ("", "const int all = -1, two[] = {i & all, t}; decltype(i) same = i && all ? i : 0; y[i] = same;"),
    ],
)
def test_references_that_meet_no_branch_and_other_ampersands_are_rehearsed(before, use):
    kernel = kk.kernel(f"{before}{HEAD}{use}}}")
    with kk.sanitize():
        assert_exact(launch(kernel, odd=-1), np.arange(COUNT, dtype="i4"))
    assert replayed_blocks(kernel) > BLOCKS // 2


def test_static_methods_may_branch():
    larger = "struct Larger { static __device__ int of(int a, int b) { if (a > b) { return a; } return b; } };"
    kernel = kk.kernel(f"{larger}{HEAD}y[i] = Larger::of(x[i], 9);}}")
    with kk.sanitize():
        assert_exact(launch(kernel, odd=-1), np.arange(COUNT, dtype="i4").clip(9))
    assert replayed_blocks(kernel) > BLOCKS // 2


def test_constant_variables_reach_the_blocks_without_hooks(device):
    head = "__constant__ int taps[2], shift; __device__ const int signs[2] = {1, -1};"
    program = kk.program(f"{head}{HEAD}y[i] = taps[t % 2] * signs[t % 2] * x[i + late * shift];}}")
    x, y = np.arange(COUNT, dtype="i4"), np.zeros(COUNT, "i4")
    run = partial(program["run"], x, y, 400, grid=BLOCKS, block=SIZE, device=device)
    for taps in ([2, 3], [5, 7]):
        program.variable("taps", device).copy_from(np.array(taps, "i4"))
        with kk.sanitize():
            run()
        assert_exact(y, x * np.resize(np.array([taps[0], -taps[1]], "i4"), COUNT))
        assert replayed_blocks(run.func) > BLOCKS // 2
    program.variable("shift", device).copy_from(np.array(COUNT, "i4"))
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"block \(400, 0, 0\) reads x\["):
        run()


@pytest.mark.parametrize("read", ["taps[t % 2 + late]", "(taps + 1)[t % 2 - 1 + 1000000 * late]", "x[taps[late]]"])
def test_a_late_fault_at_a_constant_variable(read):
    kernel = kk.kernel(f"__constant__ int taps[2] = {{0, 40000}}; {HEAD}y[i] = {read};}}")
    with kk.sanitize():
        launch(kernel, odd=-1)
        with pytest.raises(kk.KernelFault, match=r"block \(400, 0, 0\)"):
            launch(kernel, odd=400)


def test_the_last_block_runs_off_the_end():
    with (
        kk.sanitize(),
        pytest.raises(kk.KernelFault, match=rf"thread \(63, 0, 0\) of block \(511, 0, 0\).*x\[{COUNT - 1}\]"),
    ):
        launch(kk.kernel(f"{HEAD}{TILED}}}"), -1, np.arange(COUNT - 1, dtype="i4"))


def test_a_race_names_the_thread_of_a_block_that_had_no_hooks():
    kernel = kk.kernel(f"{HEAD}y[late && t == 5 ? 300 * 64 + 7 : i] = i;}}")
    with kk.sanitize(), pytest.raises(kk.KernelFault) as caught:
        launch(kernel, odd=400)
    assert "thread (7, 0, 0) of block (300, 0, 0)" in str(caught.value)
    assert "thread (5, 0, 0) of block (400, 0, 0)" in str(caught.value)
    assert str(caught.value).count("<source>:6:") == 2


def test_blocks_may_read_the_same_writable_elements_until_one_writes():
    kernel = kk.kernel(HEAD.replace("const int* x", "int* x") + "y[i] = x[t]; if (late) x[t] = 1;}")
    with kk.sanitize():
        assert_exact(launch(kernel, odd=-1), np.arange(COUNT, dtype="i4") % SIZE)
        assert replayed_blocks(kernel) > BLOCKS // 2
        with pytest.raises(kk.KernelFault, match="race"):
            launch(kernel, odd=400)


def test_a_read_meets_the_atomics_of_blocks_that_had_no_hooks():
    kernel = kk.kernel(f"{HEAD}atomicAdd(&y[i], 1); __syncthreads(); if (late) y[i] = y[300 * 64 + t];}}")
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"block \(300, 0, 0\)"):
        launch(kernel, odd=400)


def test_a_block_that_reads_and_updates_an_element_stands_for_neither_alone():
    body = "const int at = i - 64 * late; if (!late) tile[t] = y[at]; __syncthreads(); atomicAdd(y + at, 1);"
    kernel = kk.kernel(f"{HEAD}{body}}}")
    with kk.sanitize():
        assert (launch(kernel, odd=-1) == 1).all() and replayed_blocks(kernel) == 0
        with pytest.raises(kk.KernelFault, match="race"):
            launch(kernel, odd=400)


@pytest.mark.parametrize(("order", "is_replayed"), [("relaxed", True), ("seq_cst", False)])
def test_metal_atomics_unless_they_order_other_accesses(order, is_replayed):
    kernel = kk.kernel(f"""
    kernel void count(device metal::atomic_uint* y, uint i [[thread_position_in_grid]]) {{
        metal::atomic_fetch_add_explicit(&y[i % 64], 1, metal::memory_order_{order});
    }}""")
    with kk.sanitize():
        kernel(y := np.zeros(SIZE, "u4"), threads=COUNT, block=SIZE)
    assert (y == BLOCKS).all() and (replayed_blocks(kernel) > BLOCKS // 2) == is_replayed


def test_arguments_that_are_one_array():
    kernel = kk.kernel(f"{HEAD}y[i] = x[i + late] + 1;}}")
    x = np.arange(COUNT, dtype="i4")
    with kk.sanitize():
        kernel(x, x, -1, grid=BLOCKS, block=SIZE)
        assert replayed_blocks(kernel) > BLOCKS // 2
        assert_exact(x, np.arange(1, COUNT + 1, dtype="i4"))
        with pytest.raises(kk.KernelFault, match="race"):
            kernel(x, x, 400, grid=BLOCKS, block=SIZE)


def test_metal_with_a_ragged_edge():
    source = """
    kernel void blur(const device float* x, device float* y, constant uint& width,
                     uint2 at [[thread_position_in_grid]]) {
        x += at.y * width;
        y[at.y * width + at.x] = x[at.x] + x[min(at.x + 1, width - 1)];
    }"""
    kernel, x = kk.kernel("#include <metal_stdlib>\nusing namespace metal;" + source), np.ones((300, 301), "f4")
    with kk.sanitize():
        kernel(x, y := np.zeros_like(x), 301, threads=(301, 300), block=(16, 4))
        assert (y == 2).all() and replayed_blocks(kernel) > 1000
        with pytest.raises(kk.KernelFault, match=r"x\[90[3-6]\d\d\]"):  # whichever block of row 300 is first
            kernel(x, np.zeros((301, 301), "f4"), 301, threads=(301, 301), block=(16, 4))


@pytest.mark.parametrize("place", ["blockIdx.x", "511 - blockIdx.x", "blockIdx.x * 5 % 512"])
def test_blocks_meet_in_whatever_order_they_fill_an_array(place):
    kernel = kk.kernel(f"{HEAD}y[({place}) * 64 + t + 8 * late] = i;}}")
    with kk.sanitize():
        assert_exact(np.sort(launch(kernel, odd=-1)), np.arange(COUNT, dtype="i4"))
        assert replayed_blocks(kernel) > BLOCKS // 2
        with pytest.raises(kk.KernelFault, match=r"(?s)different values.*block \(400, 0, 0\)"):
            launch(kernel, odd=400)


@pytest.mark.parametrize(("element", "dtype"), [("float", "f4"), ("double", "f8"), ("int", "i4")])
def test_an_atomic_whose_result_is_unused_needs_no_fibers(element, dtype):
    kernel = kk.kernel(f"__global__ void count({element}* y) {{ atomicAdd(y, 1); }}")
    with kk.sanitize():
        kernel(y := np.zeros(1, dtype), grid=2, block=SIZE)
    assert y[0] == 2 * SIZE and inspector_of(kernel)._details["mode"] == "loop"


def shadow_bytes(store, count):
    kernel = kk.kernel(f"__global__ void mark(float* y) {{ const int i = blockIdx.x * 256 + threadIdx.x; {store}; }}")
    with kk.sanitize():
        kernel(np.zeros(1 << 26, "f4"), threads=count)
    return inspector_of(kernel).shadow_bytes


def test_shadow_memory_follows_the_bytes_that_are_touched():
    assert [shadow_bytes("y[i] = __builtin_bit_cast(float, i)", count) for count in (1 << 16, 10 << 16)] == [
        8 << 16,
        80 << 16,
    ]


def test_blocks_without_hooks_take_little_shadow_memory():
    assert 0 < shadow_bytes("y[i] = 1", 1 << 24) < 4 << 20
