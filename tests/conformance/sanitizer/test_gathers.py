"""Blocks whose addresses depend on data that nothing writes run without hooks too, and every fault is still found."""

import numpy as np
import pytest
from inspectors import replayed_blocks

import kernelkit as kk
from kernelkit.testing import assert_exact

BLOCKS, SIZE = 512, 64
COUNT = BLOCKS * SIZE
HEAD = """typedef int Row[8];
template <class T> __device__ int pick(T* from, int at) { return from[at]; }
__global__ void run(const int* x, const int* order, const int* flags, int* y) {
    __shared__ int tile[64];
    const int t = threadIdx.x, i = blockIdx.x * 64 + t;
"""
LATE = 400 * SIZE + 9
X = np.arange(COUNT, dtype="i4")
ORDER = np.random.default_rng(0).permutation(X)


def kernel_of(body):
    return kk.kernel(f"{HEAD}{body}}}")


def launch(kernel, x=X, order=ORDER, late=0, y=None):
    """`late` is one thread's flag in block 400. All others are 0."""
    flags, y = np.zeros(COUNT, "i4"), np.zeros(COUNT, "i4") if y is None else y
    flags[LATE] = late
    kernel(x, order, flags, y, grid=BLOCKS, block=SIZE)
    return y


@pytest.mark.parametrize(
    "body",
    [
        "y[i] = x[order[i]];",
        "y[i] = *(x + *(order + i));",
        "y[i] = pick(x, order[i]);",
        "y[i] = x[order[order[order[i]]]];",
        "y[i] = order[i] < 32768 && order[i] >= 0 ? 1 : x[order[i]];",
        "int at = order[i]; __syncthreads(); y[i] = x[at];",
        "const int* p = &x[order[i]]; tile[t] = *p; __syncthreads(); y[i] = tile[63 - t];",
        "const int2 pair = ((const int2*)order)[i / 2]; y[i] = x[i % 2 ? pair.y : pair.x];",
        "y[i] = x[int(1.f * order[i])];",
    ],
)
def test_a_bad_index_in_a_late_block(body):
    kernel = kernel_of(body)
    with kk.sanitize():
        got = launch(kernel)
        assert replayed_blocks(kernel) > BLOCKS // 2
        for index in (COUNT, -1, 1 << 30):
            order = ORDER.copy()
            order[order == LATE] = 0
            order[LATE] = index
            with pytest.raises(kk.KernelFault, match=r"thread \(9, 0, 0\) of block \(400, 0, 0\) reads") as caught:
                launch(kernel, order=order)
            assert (caught.value.kind, caught.value.line in (2, 6)) == ("out-of-bounds", True)
    assert_exact(got, launch(kernel))


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("y[i] = x[order[i + flags[i] * 32768]];", "out-of-bounds"),
        ("y[i] = x[order[i] + flags[i] * (1ll << 32)];", "out-of-bounds"),
        ("y[i] = x[order[i]]; if (flags[i]) y[i] = x[-1];", "out-of-bounds"),
        ("y[i] = x[order[i]]; if (flags[i]) ((int*)x)[order[i]] = 1;", "out-of-bounds"),
        ("y[i + flags[i] * 32768] = x[order[i]];", "out-of-bounds"),
        ("y[i] = ((const Row*)x)[order[i] / 16][7 + flags[i]];", "out-of-bounds"),
        ("y[i] = ((const int3*)x)[flags[i] ? 32768 / 3 : order[i] / 4].z;", "out-of-bounds"),
        ("int own[2] = {1, 2}; y[i] = own[1 + flags[i]];", "out-of-bounds"),
        ("tile[t + 64 * flags[i]] = x[order[i]]; y[i] = 1;", "out-of-bounds"),
        ("y[i] = ((const int2*)(x + order[i] / 4 * 2 + flags[i]))->y;", "misaligned"),
        ("y[i - flags[i]] = x[order[i]];", "race"),
        ("y[i - 64 * flags[i]] = x[order[i]];", "race"),
        ("y[i] = x[order[i]]; if (flags[i]) y[i] += y[0];", "race"),
        ("tile[t] = x[order[i]]; y[i] = tile[t + flags[i]];", "race"),
        ("tile[t] = x[order[i]]; const int* p = tile; y[i] = p[t - flags[i]];", "race"),
        ("tile[t] = x[order[i]]; y[i] = pick(x, t) + (flags[i] ? pick(&tile[0], 0) : 0);", "race"),
        ("const int* p = flags[i] ? y : x; y[i] = p[order[i] % 64];", "race"),
        ("atomicAdd(&y[t], x[order[i]] % 2); if (flags[i]) y[t] = -1;", "race"),
        ("if (!flags[i]) tile[t] = x[order[i]]; __syncthreads(); y[i] = tile[63 - t];", "uninitialized"),
    ],
)
def test_a_fault_beside_a_gather(body, kind):
    kernel = kernel_of(body)
    with kk.sanitize():
        got = launch(kernel)
        assert replayed_blocks(kernel) > BLOCKS // 2
        with pytest.raises(kk.KernelFault) as caught:
            launch(kernel, late=1)
    assert caught.value.kind == kind and "block (400, 0, 0)" in str(caught.value)
    assert_exact(got, launch(kernel))


def test_a_barrier_that_depends_on_data():
    kernel = kernel_of("if (!flags[i]) __syncthreads(); y[i] = x[order[i]];")
    with kk.sanitize(), pytest.raises(kk.KernelFault) as caught:
        launch(kernel, late=1)
    assert (caught.value.kind, caught.value.block) == ("divergent-barrier", (400, 0, 0))


def test_threads_may_skip_their_gather():
    kernel = kernel_of("tile[t] = order[i] < 0 ? 0 : x[order[i]]; __syncthreads(); y[i] = tile[t];")
    with kk.sanitize():
        assert_exact(launch(kernel, order=ORDER - 9999), np.maximum(ORDER - 9999, 0))
    assert replayed_blocks(kernel) > BLOCKS // 2


def test_blocks_that_look_up_where_they_write():
    kernel, order = kernel_of("y[order[blockIdx.x] * 64 + t] = i;"), ORDER[ORDER < BLOCKS]
    with kk.sanitize():
        assert_exact(launch(kernel, order=order).reshape(BLOCKS, SIZE)[order].ravel(), X)
        assert replayed_blocks(kernel) > BLOCKS // 2
        for index, kind in [(order[300], "race"), (BLOCKS, "out-of-bounds")]:
            order[400] = index
            with pytest.raises(kk.KernelFault, match=r"block \(400, 0, 0\)") as caught:
                launch(kernel, order=order)
            assert caught.value.kind == kind


def test_a_gather_from_the_array_that_is_written():
    kernel, order = kernel_of("y[i] = x[order[i]] + 1;"), X.copy()
    with kk.sanitize():
        assert_exact(launch(kernel, x=(y := X.copy()), order=order, y=y), X + 1)
        assert replayed_blocks(kernel) > BLOCKS // 2
        order[LATE] = 7
        with pytest.raises(kk.KernelFault, match=r"(?s)race.*block \(400, 0, 0\)"):
            launch(kernel, x=y, order=order, y=y)


def test_indices_in_the_array_that_is_written():
    kernel = kernel_of("y[i] += 32768 * (i == 400 * 64 + 9); __syncthreads(); y[i] = x[order[i]];")
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"block \(400, 0, 0\) reads .*x\["):
        launch(kernel, order=(y := ORDER.copy()), y=y)
    assert replayed_blocks(kernel) == 0


def test_indices_in_shared_memory_behind_a_const_pointer():
    kernel = kernel_of("tile[t] = flags[i]; const int* p = tile; y[i] = x[p[t]];")
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"block \(400, 0, 0\) reads .*x\["):
        launch(kernel, late=COUNT)
    assert replayed_blocks(kernel) == 0


def test_a_gather_from_the_holes_of_a_view():
    kernel, rows = kernel_of("y[i] = x[order[i]];"), np.zeros((BLOCKS, 2 * SIZE), "i4")
    order = (X // SIZE * 2 * SIZE + ORDER % SIZE).astype("i4")
    with kk.sanitize():
        launch(kernel, x=kk.strided(rows[:, :SIZE]), order=order)
        assert replayed_blocks(kernel) > BLOCKS // 2
        order[LATE] += SIZE
        with pytest.raises(kk.KernelFault, match=r"block \(400, 0, 0\)") as caught:
            launch(kernel, x=kk.strided(rows[:, :SIZE]), order=order)
    assert caught.value.kind == "out-of-bounds"


def test_a_write_to_a_mutable_member():
    body = "struct Cell { mutable int value; }; y[i] = 1; if (flags[i]) ((const Cell*)x)[i].value = 1;"
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"block \(400, 0, 0\) writes"):
        launch(kernel_of(body), x=X.copy(), late=1)


@pytest.mark.parametrize(
    "loop",
    [
        "for (long long k = 0; k < END; ++k) sum += x[k];",
        "for (long long k = 0;; ++k) { if (k >= END) break; sum += x[k]; }",
        "long long k = 0; while (k < END) sum += x[k++];",
        "long long k = 0; while (sum += x[k], ++k < END);",
        "long long k = 0; do sum += x[k]; while (++k < END);",
        "long long k = 0; again: sum += x[k]; if (++k < END) goto again;",
    ],
)
def test_bad_data_cannot_keep_a_rehearsal_in_a_loop(loop):
    kernel = kernel_of(f"const long long END = 1 + flags[i] * (1ll << 60); int sum = 0; {loop} y[i] = sum;")
    with kk.sanitize():
        launch(kernel)
        assert replayed_blocks(kernel) == 0
        with pytest.raises(kk.KernelFault, match=rf"block \(400, 0, 0\) reads .*x\[{COUNT}\]"):
            launch(kernel, late=1)


def test_a_division_by_what_is_fetched():
    """The first rehearsal does not know the array yet, and fetches 0."""
    kernel = kernel_of("y[i] = x[i / order[i]];")
    with kk.sanitize():
        got = launch(kernel, order=ORDER + 1)
    assert replayed_blocks(kernel) > BLOCKS // 2
    assert_exact(got, X // (1 + ORDER))


def test_metal_rows_by_their_numbers():
    kernel = kk.kernel("""
    kernel void embed(const device float4* table, constant ushort* rows, device float4* y,
                      uint2 at [[thread_position_in_grid]]) { y[at.y * 16 + at.x] = table[rows[at.y] * 16 + at.x]; }""")
    table, rows = np.arange(99 * 64, dtype="f4").reshape(99, 64), (ORDER[:2048] % 99).astype("u2")
    with kk.sanitize():
        kernel(table, rows, y := np.zeros((2048, 64), "f4"), threads=(16, 2048), block=(16, 4))
        assert_exact(y, table[rows])
        assert replayed_blocks(kernel) > BLOCKS // 2
        rows[1601] = 99
        with pytest.raises(kk.KernelFault, match=r"thread \(0, 1, 0\) of block \(0, 400, 0\) reads"):
            kernel(table, rows, y, threads=(16, 2048), block=(16, 4))
