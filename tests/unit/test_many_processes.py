"""Sixteen processes on one cold cache."""

import pytest

import kernelkit as kk

PROCESSES, KERNELS = 16, 4
SCRIPT = f"""
    import logging, sys, time

    def hear(record):
        if record.msg.startswith("compiling"):
            print("compiling", flush=True)
            if is_victim and kk.cache.info().compiles == {KERNELS // 2}:
                time.sleep(1000)

    log, handler = logging.getLogger("kernelkit"), logging.Handler()
    handler.emit = hear
    log.addHandler(handler), log.setLevel("DEBUG")
    sources = "__global__ void f(int* out) {{ *out = VALUE; }}", "kernel void f(device int* out) {{ *out = VALUE; }}"
    for value in range({KERNELS}):
        print("at", value, flush=True)
        kk.kernel(sources[value % 2], defines={{"VALUE": value + 1}})(out := np.zeros(1, "i4"), threads=1, block=1)
        assert out[0] == value + 1
"""


@pytest.fixture
def start(cache_dir, start_python):
    started = []

    def start(is_victim=False):
        started.append(start_python(f"\n    is_victim = {is_victim}{SCRIPT}"))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def read_up_to(process, line):
    """Gives the lines before it."""
    lines = []
    while (last := process.stdout.readline()) != f"{line}\n":
        assert last, process.stderr.read()
        lines.append(last)
    return lines


def compiles_until_the_end(processes):
    count = 0
    for process in processes:
        count += process.stdout.read().count("compiling")
        assert process.wait() == 0, process.stderr.read()
    return count


def test_each_kernel_is_compiled_once(start):
    assert compiles_until_the_end([start() for _ in range(PROCESSES)]) == kk.cache.info().entries == KERNELS


def test_also_when_one_is_killed_while_all_others_wait_for_its_compile(start, cache_dir):
    victim = start(is_victim=True)
    assert read_up_to(victim, f"at {KERNELS // 2}").count("compiling\n") == KERNELS // 2
    read_up_to(victim, "compiling")
    others = [start() for _ in range(PROCESSES - 1)]
    assert not any("compiling\n" in read_up_to(process, f"at {KERNELS // 2}") for process in others)
    victim.kill()
    assert compiles_until_the_end(others) == KERNELS // 2
    assert kk.cache.info().entries == KERNELS
    assert not [*cache_dir.rglob("*.lock"), *cache_dir.rglob("*.partial")]
