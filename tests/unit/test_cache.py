import linecache
import os
import sys
import threading
import warnings

import numpy as np
import pytest

import kernelkit as kk

SOURCE = "__global__ void value(int* out) { *out = VALUE; }"
TARGET = "sm_90"  # the quicker compiler


def make(value=1, **options):
    return kk.kernel(SOURCE, defines={"VALUE": value}, **options)


def value_of(kernel):
    out = np.zeros(1, np.int32)
    kernel(out, threads=1)
    return out[0]


def entries(cache_dir):
    return sorted(cache_dir.rglob("*.kernel"))


def test_hits_and_compiles_are_counted(cache_dir):
    start = kk.cache.info()
    assert (start.entries, start.bytes, start.directory) == (0, 0, cache_dir)
    assert [make().compile(TARGET).from_cache for _ in range(2)] == [False, True]
    info = kk.cache.info()
    assert (info.entries, info.bytes) == (1, entries(cache_dir)[0].stat().st_size)
    assert (info.hits - start.hits, info.compiles - start.compiles) == (1, 1)
    kk.cache.clear()
    assert (kk.cache.info().entries, make().compile(TARGET).from_cache) == (0, False)


def test_defining_a_kernel_compiles_nothing(cache_dir):
    kk.kernel("this is no C++"), kk.program(SOURCE).names, make().specialize(VALUE=2)
    assert not cache_dir.exists()


def test_another_process_finds_it(cache_dir, run_python):
    value_of(make(5))
    script = f"""
        kk.kernel({SOURCE!r}, defines={{"VALUE": 5}})(out := np.zeros(1, "i4"), threads=1)
        print(out[0], kk.cache.info().compiles)
    """
    assert run_python(script, PYTHONHASHSEED="1") == "5 0\n"


def test_everything_that_matters_is_in_the_key(cache_dir):
    variants = [
        make(),
        make(2),
        make().specialize(VALUE=3),
        make(flags=["-DX"]),
        kk.kernel(SOURCE + " ", defines={"VALUE": 1}),
    ]
    variants += [make(fast_math=True), make(optimize=False), make(debug=True)]
    assert not any(kernel.compile(TARGET).from_cache for kernel in variants)
    assert not make().compile("sm_80").from_cache
    assert make(cpu_flags=["-DX"]).compile(TARGET).from_cache


def test_editing_a_header_takes_effect(cache_dir, tmp_path):
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
    (tmp_path / "second" / "outer.h").write_text("#ifdef __GNUC__\n#include <inner.h>\n#endif")
    inner = tmp_path / "second" / "inner.h"

    def current():
        return value_of(
            kk.kernel(f"#include <outer.h>\n{SOURCE}", include_dirs=[tmp_path / "first", tmp_path / "second"])
        )

    for value in (1, 2):
        inner.write_text(f"#define VALUE {value}")
        os.utime(inner, (0, 0))
        assert current() == value
    (tmp_path / "first" / "inner.h").write_text("#define VALUE 3")
    assert current() == 3


@pytest.mark.parametrize("damage", ["b''", "data[:100]", "data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]", "other"])
def test_a_damaged_entry_is_a_miss_and_is_mended(cache_dir, run_python, damage):
    make(7).compile(TARGET)
    (entry,) = entries(cache_dir)
    make(8).compile(TARGET)
    (other,) = set(entries(cache_dir)) - {entry}
    entry.write_bytes(eval(damage, {"data": entry.read_bytes(), "other": other.read_bytes()}))
    (entry.parent / "size").write_text("nonsense")
    script = f"print(kk.kernel({SOURCE!r}, defines={{'VALUE': 7}}).compile({TARGET!r}).from_cache)"
    assert [run_python(script, PYTHONWARNINGS="error") for _ in range(2)] == ["False\n", "True\n"]


def test_the_size_is_bounded_and_the_least_recently_used_go_first(cache_dir, monkeypatch, run_python):
    make(0).compile(TARGET)
    (oldest,) = entries(cache_dir)
    monkeypatch.setenv("KERNELKIT_CACHE_SIZE", str(limit := oldest.stat().st_size * 9 // 2))
    for value in (1, 2, 3):
        make(value).compile(TARGET)
    run_python(f"kk.kernel({SOURCE!r}, defines={{'VALUE': 0}}).compile({TARGET!r})")
    for value in (4, 5):
        make(value).compile(TARGET)
        assert 0 < kk.cache.info().bytes <= limit
    assert oldest.exists()
    monkeypatch.setenv("KERNELKIT_CACHE_SIZE", "1 GB")
    with pytest.raises(kk.ArgumentError, match="KERNELKIT_CACHE_SIZE"):
        make(6).compile(TARGET)


def assert_works_with_one_warning(words):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [make(value).compile(TARGET).from_cache for value in (1, 2, 1)] == [False, False, True]
    assert len(caught) == 1 and words in str(caught[0].message)


def test_a_cache_that_cannot_be_created(cache_dir, monkeypatch):
    cache_dir.write_text("a file is in the way")
    monkeypatch.setenv("KERNELKIT_CACHE_DIR", str(cache_dir / "below"))
    assert_works_with_one_warning("KERNELKIT_CACHE_DIR")
    assert kk.cache.info().entries == 0


def test_a_full_disk(cache_dir, run_python):
    script = f"""
        import resource, signal, warnings
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            kernels = [kk.kernel({SOURCE!r}, defines={{"VALUE": value}}) for value in (1, 2, 1)]
            print([kernel.compile({TARGET!r}).from_cache for kernel in kernels], len(caught))
    """
    assert run_python(script, PYTHONDONTWRITEBYTECODE="1") == "[False, False, True] 1\n"
    assert not list(cache_dir.rglob("*.partial"))


def test_a_cache_that_others_can_write_is_not_loaded_from(cache_dir, run_python):
    run_python(f"kk.kernel({SOURCE!r}, defines={{'VALUE': 1}}).compile({TARGET!r})")
    folder = entries(cache_dir)[0].parent
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    assert_works_with_one_warning("other users")


def test_processes_that_miss_together_compile_each_kernel_once(cache_dir, start_python):
    script = f"""
        for value in range(1000, 1008):
            assert f", {{value}};" in kk.kernel({SOURCE!r}, defines={{"VALUE": value}}).compile({TARGET!r}).ptx
        print(kk.cache.info().compiles)
    """
    outputs = [process.communicate(timeout=240) for process in [start_python(script) for _ in range(6)]]
    assert sum(int(output) for output, _ in outputs) == kk.cache.info().entries == 8


def test_threads_that_miss_together_compile_once(cache_dir):
    before, kernel, results = kk.cache.info().compiles, make(9), []
    threads = [threading.Thread(target=lambda: results.append(value_of(kernel))) for _ in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert (results, kk.cache.info().compiles - before) == ([9] * 6, 1)


def test_threads_that_miss_together_read_a_metal_source_once(cache_dir, tmp_path, caplog):
    (tmp_path / "nine.h").write_text("#pragma once\n" + "#define NINE 9\n" * 5000)
    source = '#include "nine.h"\nkernel void value(device int* out) { *out = NINE; }'
    kernel, results = kk.kernel(source, include_dirs=[tmp_path]), []
    threads = [threading.Thread(target=lambda: results.append(value_of(kernel))) for _ in range(6)]
    with caplog.at_level("DEBUG", "kernelkit"):
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    assert (results, sum(message.startswith("reading") for message in caplog.messages)) == ([9] * 6, 1)


def test_a_process_that_dies_while_compiling_holds_no_lock(cache_dir, start_python):
    victim = start_python(f"""
        import logging, time
        handler = logging.Handler()
        handler.emit = lambda record: (print("compiling", flush=True), time.sleep(1000))
        logging.basicConfig(level=logging.DEBUG, handlers=[handler])
        kk.kernel({SOURCE!r}, defines={{"VALUE": 1}}).compile({TARGET!r})
    """)
    assert victim.stdout.readline() == "compiling\n"
    victim.kill()
    victim.communicate()
    assert not make().compile(TARGET).from_cache
    assert not list(cache_dir.rglob("*.lock"))


def test_compiling_releases_the_gil(cache_dir):
    thread = threading.Thread(
        target=kk.kernel("#include <cooperative_groups.h>\n" + SOURCE.replace("VALUE", "1")).compile, args=(TARGET,)
    )
    sampled = set()
    thread.start()
    while thread.is_alive():
        frame = sys._current_frames().get(thread.ident)
        sampled.add(frame and linecache.getline(frame.f_code.co_filename, frame.f_lineno))
        thread.join(0.01)
    assert any("nvrtcCompileProgram" in line for line in sampled if line)
