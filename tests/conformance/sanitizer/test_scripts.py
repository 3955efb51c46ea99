"""Random short scripts of accesses to one word: the sanitizer's verdict beside that of the documented rules."""

import random
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pytest

import kernelkit as kk

READ, WRITE, ADD = range(3)
NOTHING, BARRIER, WARP_BARRIER, SHUFFLE = range(4)
SOURCE = """
__global__ void run(const int4* script, int steps, int* global, int* seen) {
    __shared__ int shared[2];
    int* const word = IS_SHARED ? shared : global;
    const int i = blockIdx.x * 64 + threadIdx.x;
    if (threadIdx.x == 0) shared[0] = 0;
    __syncthreads();
    for (int n = 0; n < steps; ++n) {
        const int4 step = script[n];
        if (i == step.x && step.y == 0) seen[n] = *word;
        if (i == step.x && step.y == 1) *word = 100 * (n + 1);
        if (i == step.x && step.y == 2) atomicAdd(word, 1);
        if (step.z == 1) __syncthreads();
#if HAS_WARPS
        if (step.z == 2) __syncwarp();
        if (step.z == 3) __shfl_sync(~0u, 0, 0);
#endif
    }
}"""


class Step(NamedTuple):
    thread: int
    access: int
    then: int


def are_ordered(first, second, between):
    if first.thread // 64 != second.thread // 64:
        return False
    if first.thread == second.thread or BARRIER in between:
        return True
    is_one_warp = first.thread // 32 == second.thread // 32
    return is_one_warp and (WARP_BARRIER in between or (SHUFFLE in between and first.access == READ))


def has_race(script):
    for (start, first), (stop, second) in combinations(enumerate(script), 2):
        conflict = first.access != second.access or first.access == WRITE
        if conflict and not are_ordered(first, second, {step.then for step in script[start:stop]}):
            return True
    return False


def may_reset_a_counter(script):
    """Which is allowed or not by the order in which the atomics happen to run."""
    accesses = [step.access for step in script]
    return accesses.count(ADD) > 1 and WRITE in accesses[accesses.index(ADD) :]


def scripts(count, is_shared, has_warps):
    """Only the last access may race, so that the verdict rests on what the earlier ones left behind."""
    rng = random.Random(0)
    threads, orders = [0, 0, 0, 1, 32, *[64] * (not is_shared)], range(4 if has_warps else 2)
    while count:
        script = [Step(rng.choice(threads), rng.randrange(3), rng.choice(orders)) for _ in range(rng.randint(2, 5))]
        if not has_race(script[:-1]) and not may_reset_a_counter(script):
            count -= 1
            yield script


@pytest.mark.parametrize("has_warps", [False, True])
@pytest.mark.parametrize("is_shared", [False, True])
def test_the_verdict_follows_the_rules(is_shared, has_warps, monkeypatch):
    monkeypatch.setattr("kernelkit._backends.cpu.module.source_lines", lambda *_: [])  # most of a report's time
    kernel = kk.kernel(SOURCE, defines={"IS_SHARED": int(is_shared), "HAS_WARPS": int(has_warps)})
    wrong, races = [], 0
    for script in scripts(1000, is_shared, has_warps):
        table, found = np.array([(*step, 0) for step in script], "i4"), False
        try:
            with kk.sanitize():
                kernel(table, len(script), np.zeros(1, "i4"), np.zeros(5, "i4"), grid=2, block=64)
        except kk.KernelFault as fault:
            found = fault.kind == "race" or fault.kind
        races += has_race(script)
        wrong += [(found, script)] * (found != has_race(script))
    assert not wrong and 100 < races < 900
