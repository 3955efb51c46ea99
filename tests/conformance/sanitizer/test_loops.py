"""Under g++, innermost loops have checks of our own. They find what the compiler's find, and change no result."""

import logging

import numpy as np
import pytest

import kernelkit as kk

HEAD = """struct Row { int before, at[4], after; };
struct Ring { int at[4]; __device__ int& operator[](int i) { return at[i % 4]; } };
__device__ constexpr int total(int n) { int v[3] = {1, 2, 3}, s = 0; for (int i = 0; i < n; ++i) s += v[i]; return s; }
__device__ int first(const int* begin, const int* end) { return begin == end ? 0 : *begin; }
__global__ void run(const int* __restrict__ x, int* y, int n) {
    __shared__ int tile[2][4];
    Row rows[2] = {}; int grid[2][4] = {}, sum = 0;
    typedef long long __attribute__((aligned(4))) Loose;
    const Loose* loose = (const Loose*)(x + 1);
    tile[1][0] = 0;
"""
LINE = HEAD.count("\n") + 1


def result_of(body, n):
    y = np.zeros(4, "i4")
    with kk.sanitize():
        kk.kernel(f"{HEAD}{body}\n*y = sum + rows[n % 2].at[n % 4] + grid[n % 2][n % 4];}}")(
            kk.asarray(np.arange(16, dtype="i4"), device="cpu"), y, n, threads=1, block=1
        )
    return y[0]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("for (int i = 0; i < n; ++i) rows[0].at[i] = i;", r"index 4 .*int\[4\].*length is 4"),
        ("for (int i = 0; i < n; ++i) sum += rows[1].at[3 - i];", r"index -1 .*int\[4\]"),
        ("for (int i = 0; i < n; ++i) rows[i / 2].after = i;", r"index 2 .*Row\[2\]"),
        ("for (int i = 0; i < n; ++i) grid[0][i] = i;", r"index 4 for grid \(int\[4\]\)"),
        ("for (int i = 0; i < n; ++i) grid[i / 2][0] = i;", r"index 2 for grid \(int\[2\]\[4\]\)"),
        ("for (int i = 0; i < n; ++i) tile[0][i] = i;", r"index 4 for tile"),
        ("for (int i = 0; i < n; ++i) sum += grid[0][x[i]];", r"index 4 "),
        ("for (int i = 0; i < n; ++i) sum += x[4 * i];", r"reads x\[16\]"),
        (
            "auto v = (const int4*)(x + n % 4); for (int i = 0; i < n - 2; ++i) sum += v[i].y;",
            "4 past a multiple",
        ),
    ],
)
def test_a_fault_in_the_last_pass(body, words, caplog):
    with caplog.at_level(logging.DEBUG, "kernelkit"):
        result_of(body, 4)
    assert "the compiler's checks in all loops" not in caplog.text
    with pytest.raises(kk.KernelFault, match=words) as caught:
        result_of(body, 5)
    assert caught.value.line == LINE


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if (n == 3) for (int i = 0; i < n; ++i) sum += x[i]; else sum = 9;", 9),
        ("for (int i = 0; ; ++i) { if (x[i] == n) break; if (x[i] == 1) continue; sum += x[i]; }", 5),
        ("for (int i = 0; i < n; ++i) if (x[i] == 2) { *y = 7; return; }", 7),
        ("Ring ring = {}; for (int i = 0; i < 2 * n; ++i) ring[i] += i; sum = ring[1];", 6),
        ("int k = 0; for (int i = 0; i < 2; ++i) grid[k++][1] = 1; sum = k;", 2),
        ("int k = 0; for (int i = 0; i < n; ++i) sum += x[k++]; sum += k;", 10),
        ("for (int i = 0; i < n; ++i) sum += x[i, 2];", 8),
        ("struct { int k : 3; } bits = {2}; for (int i = 0; i < n; ++i) sum += x[bits.k];", 8),
        ("tile[1][0] = 3; for (int i = 1; i < n / 2; ++i) sum += first(tile[i], tile[i + 1]);", 3),
        ("for (int i = 0; i < n; ++i) { int pair[2] = {i, 1}; sum += pair[i % 2]; }", 4),
        ("auto v = (const int4*)(x + 1); for (int i = 4; i < n; ++i) sum += v[i].y;", 0),
        ("for (int i = 0; i < 2; ++i) sum += int(loose[i] >> 32);", 6),
        ("static_assert(total(3) == 6); sum = total(n - 2);", 3),
    ],
)
def test_loops_keep_their_meaning(body, expected):
    assert result_of(body, 4) == expected


@pytest.mark.parametrize(
    ("declaration", "element", "kind"),
    [
        ("auto* volatile v = (const int4*)(x + n % 4);", "v[i].y", "misaligned"),
        (
            "struct { const int4* p; __device__ operator const int4*() { return p; } } v = {(int4*)(x + n % 4)};",
            "v[i].y",
            "misaligned",
        ),
        ("auto& v = *(const long long(*)[])(x + n % 4);", "v[i] > 0", "misaligned"),
        ("const int last = n - 1;", "last[grid[0]]", "out-of-bounds"),
    ],
)
def test_unusual_operands_are_checked_too(declaration, element, kind):
    body = f"{declaration} for (int i = 0; i < 2; ++i) sum += {element};"
    result_of(body, 4)
    with pytest.raises(kk.KernelFault) as caught:
        result_of(body, 5)
    assert (caught.value.kind, caught.value.line) == (kind, LINE)


def test_a_function_that_has_read_other_local_memory_first():
    kernel = kk.kernel("""
    struct Four { int at[4]; };
    __device__ __noinline__ int get(const int* values, int index) { return values[index]; }
    __global__ void run(int* y, int index) {
        Four plain = {{1, 2, 3, index}};
        *y = get(plain.at, index % 4);
        int values[4] = {*y, 6, 7, 8};
        *y += get(plain.at, index / 4);
        *y += get(values, index);
    }""")
    with kk.sanitize():
        kernel(y := np.zeros(1, "i4"), 2, threads=1, block=1)
        assert y[0] == 3 + 1 + 7
        with pytest.raises(kk.KernelFault, match="the local array values at index 4"):
            kernel(y, 4, threads=1, block=1)


@pytest.mark.parametrize(
    ("start", "value"), [("Own own(threadIdx.x);", "own.value"), ("int own = 0; (set)(own);", "own")]
)
def test_a_kernel_that_cannot_be_cut_is_tried_only_once(start, value, caplog):
    kernel = kk.kernel(f"""
    struct Own {{ int value; __device__ Own(int first) : value(first) {{}} }};
    __device__ void set(int& to) {{ to = threadIdx.x; }}
    __global__ void run(int* y) {{
        {start}
        __syncthreads();
        for (int i = 0; i < 2; ++i) y[2 * threadIdx.x + i] = {value};
    }}""")
    with caplog.at_level(logging.DEBUG, "kernelkit"), kk.sanitize():
        kernel(y := np.zeros(4, "i4"), grid=1, block=2)
    assert y.tolist() == [0, 0, 1, 1]
    assert "the compiler's checks" not in caplog.text
