"""The planted bugs, and what a report on each must say."""

from functools import cache
from pathlib import Path

import numpy as np

import kernelkit as kk

FOLDER, N = Path(__file__).parent, 200
BOUNDS, RACE, BARRIER = "out-of-bounds", "race", "divergent-barrier"

BUGS = {
    "no_guard": (BOUNDS, "reads x[200], and the length of x is 200"),
    "guard_off_by_one": (BOUNDS, "thread (72, 0, 0) of block (1, 0, 0) reads x[200]"),
    "before_the_start": (BOUNDS, "reads x[-1]"),
    "write_past_the_end": (BOUNDS, "writes y[256], and the length of y is 256"),
    "wrong_row_length": (BOUNDS, "reads x[5000]"),
    "vector_past_the_end": (BOUNDS, "x[200]"),
    "atomic_past_the_end": (BOUNDS, "atomically writes flags[4], and the length of flags is 4"),
    "shared_index": (BOUNDS, "the index 128 for tile (int[128]), and its length is 128"),
    "shared_column": (BOUNDS, "the index 16 for tile (int[16])"),
    "shared_into_its_neighbour": (BOUNDS, "at index 128, and its length is 128"),
    "too_little_dynamic_shared": (BOUNDS, "at index 128, and its length is 128"),
    "local_index": (BOUNDS, "counts"),
    "local_through_a_pointer": (BOUNDS, "the local array values at index 8, and its length is 8"),
    "constant_index": (BOUNDS, "the index 4 for "),
    "misaligned_vector": ("misaligned", "8 past a multiple of 16"),
    "misaligned_word": ("misaligned", "2 past a multiple of 4"),
    "read_before_the_barrier": (RACE, "the shared variable tile"),
    "tile_reused_too_soon": (RACE, "tile"),
    "reduction_without_barriers": (RACE, "sums"),
    "scan_in_place": (RACE, "sums"),
    "shared_count_not_atomic": (RACE, "bins at index 0"),
    "total_read_too_soon": (RACE, "atomically writes"),
    "all_store_their_own": (RACE, "store different values"),
    "lanes_without_syncwarp": (RACE, "tile at index 1,"),
    "syncwarp_for_other_warps": (RACE, "tile at index 32,"),
    "syncwarp_by_halves": (RACE, "tile"),
    "count_not_atomic": (RACE, "flags[0]"),
    "blocks_share_a_result": (RACE, "y[0]"),
    "shift_in_place": (RACE, "writes y[1]"),
    "barrier_across_blocks": (RACE, "y[128]"),
    "cleared_in_the_same_launch": (RACE, "flags[0]"),
    "bytes_of_one_word": (RACE, "y[0]"),
    "last_block_without_fence": (RACE, "reads y[0]"),
    "written_after_the_fence": (RACE, "reads y[0]"),
    "fence_for_the_block_only": (RACE, "reads y[0]"),
    "two_locks_for_one_sum": (RACE, "y[0]"),
    "barrier_under_a_guard": (BARRIER, "thread (72, 0, 0) of block (1, 0, 0) has gone past it"),
    "barrier_in_each_branch": (BARRIER, "waits at another one"),
    "barrier_in_an_uneven_loop": (BARRIER, "thread (72, 0, 0) of block (0, 0, 0) has gone past it"),
    "lane_outside_its_mask": (BARRIER, "thread (16, 0, 0) of block (0, 0, 0) is not in its own mask, 0x0000ffff"),
    "tile_partly_written": ("uninitialized", "tile at index 127,"),
    "bins_not_cleared": ("uninitialized", "bins at index 0,"),
    "sum_not_started": ("uninitialized", "at index 0,"),
    "failed_assertion": ("assert", "thread (72, 0, 0) of block (1, 0, 0) failed the assertion"),
}
NOT_IN_METAL = {"lane_outside_its_mask", "failed_assertion"}
CASES = [(suffix, name) for suffix in ("cu", "metal") for name in BUGS if suffix == "cu" or name not in NOT_IN_METAL]


@cache
def program(suffix, has_bug):
    return kk.program(FOLDER / f"planted.{suffix}", defines={"BUG": int(has_bug)})


def marked_lines(suffix):
    lines = (FOLDER / f"planted.{suffix}").read_text().splitlines()
    return {number: line.strip() for number, line in enumerate(lines, 1) if line.endswith("// here")}


def arrays():
    return [np.arange(1, N + 1, dtype="i4") * 7, np.zeros(256, "i4"), np.zeros(4, "i4")]


def launch(suffix, name, has_bug, x, y, flags, **options):
    program(suffix, has_bug)[name](x, y, flags, N, grid=2, block=128, shared=512, **options)
