"""Which memory a sanitized kernel may touch, and what a fault leaves behind."""

import numpy as np
import pytest

import kernelkit as kk
from kernelkit.testing import assert_exact

fill = kk.kernel("__global__ void fill(int* y, long long first, int step) { y[first + step * int(threadIdx.x)] = 7; }")
copy = kk.kernel("__global__ void copy(const int* x, int* y, long long at) { y[threadIdx.x] = x[at + threadIdx.x]; }")


@pytest.fixture(autouse=True)
def sanitized():
    with kk.sanitize():
        yield


def fault_of(kernel, *arguments, threads=1, **options):
    with pytest.raises(kk.KernelFault) as caught:
        kernel(*arguments, grid=1, block=threads, **options)
    return caught.value


@pytest.mark.parametrize("count", [8, 3 << 20])
def test_a_view_has_its_own_bounds_and_the_faulting_store_is_not_made(count):
    whole = np.zeros(count + 8, "i4")
    fault = fault_of(fill, whole[4:-4], count - 2, 1, threads=4)
    assert f"writes y[{count}], and the length of y is {count}" in str(fault)
    assert (fault.kind, fault.line, fault.block, fault.thread) == ("out-of-bounds", 1, (0, 0, 0), (2, 0, 0))
    assert whole[-6:].tolist() == [7, 7, 0, 0, 0, 0]


@pytest.mark.parametrize("count", [8, 3 << 20])
def test_an_overrun_into_the_next_argument(count):
    x, y = np.zeros((2, count), "i4")
    assert f"reads x[{count}]" in str(fault_of(copy, x, y, count))


@pytest.mark.parametrize("index", [-1, -(10**6), 10**7, 2**31, -(2**35)])
def test_a_far_index_names_its_array(index):
    assert f"writes y[{index}]," in str(fault_of(fill, np.zeros(4, "i4"), index, 1))


def test_the_holes_of_a_strided_view_are_out_of_bounds():
    whole = np.zeros((4, 8), "i4")
    view = kk.strided(whole[::-1, 2:5])
    fill(view, 0, -8, grid=1, block=4)
    assert_exact(whole.nonzero()[1], np.full(4, 2))
    assert "writes y[3], and y is a view of shape (4, 3) with strides (-8, 1)" in str(
        fault_of(fill, view, 0, 1, threads=4)
    )
    assert not whole[:, 5:].any()


def test_interleaved_views_do_not_stand_in_for_each_other():
    whole = np.zeros((4, 2), "i4")
    assert "reads x[1]" in str(fault_of(copy, kk.strided(whole[:, 0]), kk.strided(whole[:, 1]), 1))


def test_overlapping_arguments_see_each_others_writes():
    kernel = kk.kernel("__global__ void chain(const int* x, int* y) { for (int i = 0; i < 4; ++i) y[i] = x[i] + 1; }")
    whole = np.zeros(5, "i4")
    kernel(whole[:4], whole[1:], threads=1, block=1)
    assert whole.tolist() == [0, 1, 2, 3, 4]
    assert fault_of(copy, whole[:4], whole[1:], 0, threads=4).kind == "race"


def test_null_and_empty_arrays():
    assert "at byte 8 of a null pointer" in str(fault_of(fill, None, 2, 1))
    assert "the length of y is 0" in str(fault_of(fill, np.zeros(0, "i4"), 0, 1))


def test_a_write_to_what_was_passed_as_read_only():
    x = np.zeros(4, "i4")
    assert "read-only" in str(fault_of(fill, kk.readonly(x), 0, 1))
    assert "writes x[0]" in str(fault_of(kk.kernel("__global__ void k(const int* x) { *(int*)x = 1; }"), x))
    assert not x.any()


def test_an_array_in_a_struct_is_named_by_its_path():
    source = "struct Pair { int* a; int* b; }; __global__ void k(Pair pair) { pair.a[1] = pair.b[2]; }"
    assert "reads pair.b[2]" in str(fault_of(kk.kernel(source), (np.zeros(4, "i4"), np.zeros(2, "i4"))))


@pytest.mark.parametrize(
    "call", ["memcpy(own, own + 32, 4 * n)", "memcpy(own + 32, own, 4 * n)", "memset(own + 32, 1, 4 * n)"]
)
def test_a_copy_that_grows_past_a_local_array(call):
    kernel = kk.kernel(f"""__global__ void k(int* y, int last) {{
        int own[64] = {{}};
        for (int n = 1; n <= last; ++n) {call};
        *y = own[*y];
    }}""")
    kernel(np.zeros(1, "i4"), 32, threads=1, block=1)
    assert "the local array own" in str(fault_of(kernel, np.zeros(1, "i4"), 33))


@pytest.mark.parametrize("late", [1, 2, 37, 63])
@pytest.mark.parametrize("use", ["at[far] = 1", "y[t] = at[-far]", "memset(at, 0, 4 + 4 * far)"])
def test_a_local_array_of_a_late_thread_on_a_stack_of_its_own(use, late):
    kernel = kk.kernel(f"""__global__ void k(int* y, int late, int reach) {{
        const int t = threadIdx.x, far = __shfl_sync(~0u, reach, 0) * (t == late);
        int own[8] = {{}}, *at = own + y[t];
        {use};
        y[t] = own[y[t] % 8];
    }}""")
    inside = 0 if "-" in use else 7
    kernel(np.zeros(64, "i4"), late, inside, threads=64, block=64)
    fault = fault_of(kernel, np.zeros(64, "i4"), late, inside + 1, threads=64)
    assert "the local array own" in str(fault) and fault.thread == (late, 0, 0)


@pytest.mark.parametrize("call", ["memcpy(y, x, 4 * n)", "memset(y, 1, 4 * n)", "memcpy(y + n - 3, x, 12)"])
def test_memcpy_and_memset(call):
    kernel = kk.kernel(f"__global__ void k(const int* x, int* y, int n) {{ {call}; }}")
    x, y = np.ones(8, "i4"), np.zeros(5, "i4")
    assert "the length of y is 5" in str(fault_of(kernel, x, y, 6))
    assert not y.any()
    kernel(x, y, 5, threads=1, block=1)
    assert y[4]


def test_a_struct_that_is_copied_whole():
    source = """struct Row { int values[25]; };
    __global__ void k(const Row* x, Row* y, int at) { y[threadIdx.x / at] = x[threadIdx.x]; }"""
    x, y = (np.arange(count * 25, dtype="i4").view([("values", "i4", 25)]) for count in (4, 4))
    assert fault_of(kk.kernel(source), x, y, 1, threads=5).kind == "out-of-bounds"
    assert fault_of(kk.kernel(source), x, y, 2, threads=2).kind == "race"
    assert_exact(y[0]["values"], x[0]["values"])


def test_bare_pointers():
    x, y = np.arange(4, dtype="i4"), np.zeros(4, "i4")
    copy(kk.Pointer(x.ctypes.data), y, 0, grid=1, block=4)
    assert_exact(y, x)
    longer = np.zeros(8, "i4")
    assert "writes y[4]" in str(fault_of(copy, kk.Pointer(longer.ctypes.data), y, 0, threads=5))
    assert "the length of x is 3" in str(fault_of(copy, kk.Pointer(x.ctypes.data, nbytes=12), y, 0, threads=4))


def test_a_table_of_pointers_may_lead_anywhere():
    kernel = kk.kernel("__global__ void k(int** rows, int* y) { *y += rows[0][1]++ + rows[1][0]; }")
    x, y = np.array([1, 2], "i4"), np.array([10], "i4")
    kernel(np.array([x.ctypes.data, y.ctypes.data], "u8"), y, threads=1, block=1)
    assert (x.tolist(), y.tolist()) == ([1, 3], [22])


def test_the_heap():
    kernel = kk.kernel("""
    __global__ void k(int* y, int at, int frees) {
        int* volatile block = (int*)malloc(16);
        for (int i = 0; i < frees; ++i) free(block);
        *y = block[at] = 5;
        if (!frees) free(block);
    }""")
    kernel(y := np.zeros(1, "i4"), 3, 0, threads=1, block=1)
    assert y[0] == 5
    assert "a heap block at index 4, and its length is 4" in str(fault_of(kernel, y, 4, 0))
    assert fault_of(kernel, y, 0, 1).line == 5
    assert "a bad free" in str(fault_of(kernel, y, 0, 2))


def test_a_racing_store_is_taken_back():
    kernel = kk.kernel("__global__ void k(int* y) { y[0] = 5 + threadIdx.x; y[1 + threadIdx.x] = 1; }")
    assert fault_of(kernel, y := np.zeros(3, "i4"), threads=2).thread == (1, 0, 0)
    assert y.tolist() == [5, 1, 0]


def test_nothing_that_follows_from_unwritten_memory_is_stored():
    kernel = kk.kernel("""
    __global__ void k(int* y) {
        __shared__ int never[4];
        y[threadIdx.x] = threadIdx.x < 2 ? 1 : y[8 + never[threadIdx.x] % 1000] + 2;
    }""")
    fault = fault_of(kernel, y := np.zeros(4, "i4"), threads=4)
    assert (fault.kind, fault.thread) == ("uninitialized", (2, 0, 0))
    assert y.tolist() == [1, 1, 0, 0]


def test_an_earlier_block_does_not_initialise_shared_memory():
    source = "__global__ void k(int* y) { __shared__ int one; if (!blockIdx.x) one = 1; y[blockIdx.x] = one; }"
    with pytest.raises(kk.KernelFault, match=r"nothing has written\n.*block \(1, 0, 0\)"):
        kk.kernel(source)(np.zeros(2, "i4"), grid=2, block=1)


def test_each_threadgroup_argument_has_its_own_bounds():
    kernel = kk.kernel("""
    kernel void k(device int* y, constant int& at,
                  threadgroup int* a [[threadgroup(0)]], threadgroup int* b [[threadgroup(2)]]) {
        b[0] = 1, a[at] = 2;
        *y = b[0] + a[at];
    }""")
    kernel(y := np.zeros(1, "i4"), 3, threads=1, shared=(16, 0, 4))
    assert y[0] == 3
    assert "[[threadgroup(0)]] at index 4" in str(fault_of(kernel, y, 4, shared=(16, 0, 4)))


def test_idioms_that_only_look_out_of_bounds():
    kernel = kk.kernel("""
    struct Open { int count; int items[1]; };
    struct Padded { char tag; int value; };
    __device__ int sum(const int* first, const int* end) { return first == end ? 0 : *first + sum(first + 1, end); }
    __global__ void k(const char* bytes, int* y) {
        __shared__ int tile[4];
        __shared__ Padded padded;
        int* own = &tile[threadIdx.x], values[2] = {1, 2}, more[] = {values[1], 3};
        if (threadIdx.x < 4) *own = ((const Open*)bytes)->items[threadIdx.x];
        if (threadIdx.x == 0) padded.tag = 1, padded.value = 2;
        __syncthreads();
        Padded whole = padded;
        int three[3] = {1, 1, 1};
        y[threadIdx.x] = sum(tile, &tile[4]) + sum(three, three + sizeof three / 4) + whole.value + more[1] + "ab"[1];
    }""")
    kernel(np.arange(5, dtype="i4"), y := np.zeros(32, "i4"), grid=1, block=32)
    assert (y == 10 + 3 + 2 + 3 + ord("b")).all()


def test_the_line_is_the_users_own_in_an_included_file(tmp_path):
    (tmp_path / "helper.cuh").write_text("\n__device__ void bump(int* y) {\n    atomicAdd(y + 9, 1);\n}\n")
    (tmp_path / "main.cu").write_text('#include "helper.cuh"\n__global__ void k(int* y) { bump(y); }\n')
    fault = fault_of(kk.kernel(tmp_path / "main.cu"), np.zeros(4, "i4"))
    assert fault.line == 3 and "helper.cuh:3:" in str(fault) and "atomicAdd(y + 9, 1);" in str(fault)
    assert str(fault).endswith(f"called from {tmp_path / 'main.cu'}:2")


def test_a_report_invents_no_call():
    kernel = kk.kernel("""__global__ void k(int* y) {
        y[threadIdx.x % 4] = 1;
        y[4] = 2;
        __syncthreads();
    }""")
    fault = fault_of(kernel, np.zeros(4, "i4"))
    assert fault.line == 3 and "called from" not in str(fault)


def test_arguments_that_share_memory_keep_their_distance(device):
    kernel = kk.kernel("__global__ void k(const int* a, const int* b, long long* y) { *y = b - a; }")
    torch = pytest.importorskip("torch")
    x, y = torch.zeros(8, dtype=torch.int32, device=str(device)), kk.zeros(1, "i8", device=device)
    for other, distance in [(x, 0), (x[3:], 3)]:
        kernel(x, other, y, threads=1, block=1)
        assert y.numpy()[0] == distance


def test_an_empty_array_as_the_end_of_another():
    kernel = kk.kernel("__global__ void k(const int* first, const int* end, long long* y) { *y = end - first; }")
    x = np.zeros(9, "i4")
    kernel(x[:8], np.ndarray(0, "i4", x, offset=32), y := np.zeros(1, "i8"), threads=1, block=1)
    assert y[0] == 8


def test_a_metal_kernel_of_mlx_counts_lines_as_its_user_does():
    kernel = kk.integrations.mlx.metal_kernel("mine", ["x"], ["y"], header="// one\n", source="\ny[0] = x[8];")
    geometry = {"grid": (1, 1, 1), "threadgroup": (1, 1, 1)}
    with pytest.raises(kk.KernelFault, match=r"<source of mine>:2: .* reads x\[8\]") as caught:
        kernel(inputs=[np.ones(8, "f4")], output_shapes=[(1,)], output_dtypes=[np.float32], **geometry)
    assert (caught.value.file, caught.value.line) == ("<source of mine>", 2)


@pytest.mark.parametrize("directive", ["", "#line 100", '#line 1 "generated.cu"'])
def test_a_fault_in_a_header_names_its_file_and_line(directive, tmp_path):
    header = tmp_path / "store.h"
    header.write_text(f"{directive}\n__device__ void store(int* x) {{\n    x[threadIdx.x] = 1;\n}}\n")
    kernel = kk.kernel('#include "store.h"\n__global__ void f(int* x) { store(x); }', include_dirs=[tmp_path])
    with kk.sanitize(), pytest.raises(kk.KernelFault, match=r"store\.h:3: .*\n +x\[threadIdx\.x\] = 1;") as caught:
        kernel(np.zeros(4, np.int32), grid=1, block=5)
    assert (caught.value.file, caught.value.line) == (str(header), 3)


@pytest.mark.parametrize("wait", ["", "__syncwarp();"])
def test_a_far_overrun_that_lands_among_unused_stacks(wait):
    kernel = kk.kernel(f"""__global__ void k(const int* x, int* y) {{
        {wait}
        const long long here = (long long)__builtin_frame_address(0) & -4;
        *y = x[(here + (100 << 20) - (long long)x) / 4];
    }}""")
    assert "(0, 0, 0) reads" in str(fault_of(kernel, np.zeros(1, "i4"), np.zeros(1, "i4")))
