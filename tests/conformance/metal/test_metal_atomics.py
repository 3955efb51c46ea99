"""Metal's atomic types, functions and fences."""

import numpy as np
import pytest
from metal_kernels import PRELUDE

import kernelkit as kk

program = kk.program(
    PRELUDE
    + """
#define RELAXED memory_order_relaxed

template <typename T, typename Pointer>
void apply_all(Pointer cells, T value) {
    atomic_fetch_add_explicit(cells + 0, value, RELAXED);
    atomic_fetch_sub_explicit(cells + 1, value, RELAXED);
    atomic_fetch_min_explicit(cells + 2, value, RELAXED);
    atomic_fetch_max_explicit(cells + 3, value, RELAXED);
    atomic_fetch_and_explicit(cells + 4, value | 0x0ff0, RELAXED);
    atomic_fetch_or_explicit(cells + 5, value & 0x0ff0, RELAXED);
    atomic_fetch_xor_explicit(cells + 6, value, RELAXED);
}

template <typename T>
kernel void in_device(device const T* x, volatile device atomic<T>* cells, uint i [[thread_position_in_grid]]) {
    apply_all(cells, x[i]);
}

template <typename T>
kernel void in_threadgroup(device const T* x, device T* out, uint i [[thread_position_in_grid]]) {
    threadgroup atomic<T> cells[7];
    if (i < 7) atomic_store_explicit(cells + i, out[i], RELAXED);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    apply_all(&cells[0], x[i]);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (i < 7) out[i] = atomic_load_explicit(cells + i, RELAXED);
}

kernel void tickets(device atomic_uint* next, device uint* out, uint i [[thread_position_in_grid]]) {
    out[i] = atomic_fetch_add_explicit(next, 1, RELAXED);
}

kernel void sums(device atomic_float* cells, uint i [[thread_position_in_grid]]) {
    atomic_fetch_add_explicit(cells, i, RELAXED);
    atomic_fetch_sub_explicit(cells + 1, 0.5h, RELAXED);
}

template <typename T>
kernel void swap(device atomic<T>* cell, device T* x, uint i [[thread_position_in_grid]]) {
    x[i] = atomic_exchange_explicit(cell, x[i], RELAXED);
}

template <typename T>
kernel void increment(device atomic<T>* cell) {
    T seen = atomic_load_explicit((const device atomic<T>*)cell, RELAXED);
    while (!atomic_compare_exchange_weak_explicit(cell, &seen, seen + 1, RELAXED, RELAXED)) {}
}

kernel void claim(device atomic_bool* flags, device atomic_int* winners, uint i [[thread_position_in_grid]]) {
    const uint slot = i % 7;
    bool seen = false, won = false;
    if (slot == 3) return;
    if (slot % 2) won = atomic_exchange_explicit(flags + slot, false, RELAXED);
    else while (!seen && !won) won = atomic_compare_exchange_weak_explicit(flags + slot, &seen, true, RELAXED, RELAXED);
    atomic_fetch_add_explicit(winners + slot, won, RELAXED);
}

kernel void wide_extrema(device const ulong* x, device atomic_ulong* cells, uint i [[thread_position_in_grid]]) {
    atomic_min_explicit(cells, x[i], RELAXED);
    atomic_max_explicit(cells + 1, x[i], RELAXED);
}

// The last SIMD group goes first, so the others have to wait for it.
kernel void relay(device atomic_uint* turn, device uint* notes, uint lane [[thread_index_in_simdgroup]],
                  uint group [[simdgroup_index_in_threadgroup]], uint groups [[simdgroups_per_threadgroup]]) {
    if (lane != 0) return;
    const uint mine = groups - 1 - group;
    while (atomic_load_explicit(turn, RELAXED) != mine) {}
    atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst, thread_scope_threadgroup);
    notes[mine + 1] = 2 * notes[mine] + 1;
    atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
    atomic_store_explicit(turn, mine + 1, RELAXED);
}
"""
)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
@pytest.mark.parametrize(("name", "count"), [("in_device", 1000), ("in_threadgroup", 200)])
def test_integer_updates(device, name, count, dtype):
    x = np.random.default_rng(0).integers(-(2**31), 2**31, count).astype(dtype)
    cells = np.array([0, 0, 5, 5, -1, 1, 0]).astype(dtype)
    program[name](x, cells, threads=count, device=device)
    total = x.sum(dtype=np.int64)
    bits = [np.bitwise_and.reduce(x | 0x0FF0), np.bitwise_or.reduce(x & 0x0FF0) | 1, np.bitwise_xor.reduce(x)]
    expected = np.array([total, -total, min(x.min(), 5), x.max(), *bits], np.int64)
    np.testing.assert_array_equal(cells, expected.astype(dtype))


def test_an_update_returns_the_old_value(device):
    following, out = np.zeros(1, np.uint32), np.zeros(1000, np.uint32)
    program["tickets"](following, out, threads=1000, device=device)
    assert sorted(out) == list(range(1000))


def test_float_sums_convert_their_operands(device):
    cells = np.zeros(2, np.float32)
    program["sums"](cells, threads=1000, device=device)
    assert cells.tolist() == [499500, -500]


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.float32])
def test_exchanges_lose_nothing(device, dtype):
    cell, x = np.array([600], dtype), np.arange(600, dtype=dtype)
    program["swap"](cell, x, threads=600, device=device)
    assert sorted([*x, *cell]) == list(range(601))
    assert cell[0] != 600


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.float32])
def test_a_compare_exchange_loop(device, dtype):
    cell = np.zeros(1, dtype)
    program["increment"](cell, threads=600, device=device)
    assert cell[0] == 600


def test_flags_leave_their_neighbours_alone(device):
    flags, winners = np.arange(8) % 2 == 1, np.zeros(7, np.int32)
    program["claim"](flags, winners, threads=700, device=device)
    assert flags.tolist() == [True, False, True, True, True, False, True, True]
    assert winners.tolist() == [1, 1, 1, 0, 1, 1, 1]


def test_extrema_of_64_bits(device):
    x = np.random.default_rng(1).integers(0, 2**64, 500, np.uint64)
    cells = np.array([2**64 - 1, 0], np.uint64)
    program["wide_extrema"](x, cells, threads=500, device=device)
    assert cells.tolist() == [x.min(), x.max()]


def test_a_spin_on_a_load_sees_other_threads(device):
    turn, notes = np.zeros(1, np.uint32), np.zeros(9, np.uint32)
    program["relay"](turn, notes, grid=1, block=256, device=device)
    assert notes.tolist() == [2**n - 1 for n in range(9)]


@pytest.mark.parametrize(
    ("element", "function"), [("float", "fetch_max"), ("float", "fetch_or"), ("ulong", "fetch_add"), ("int", "max")]
)
def test_functions_that_a_type_lacks_are_refused(device, element, function):
    call = f"atomic_{function}_explicit"
    source = f"kernel void f(device atomic<{element}>* x) {{ {call}(x, 1, memory_order_relaxed); }}"
    with pytest.raises(kk.CompileError, match=call):
        kk.kernel(PRELUDE + source).compile(device)
