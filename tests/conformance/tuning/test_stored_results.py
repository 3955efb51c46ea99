"""Results outlive the process, lapse when they should, and can be shipped."""

import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from tuning_kernels import arrays, statuses, twice, twice_in_numpy

import kernelkit as kk
from kernelkit._cli.main import main
from kernelkit._tuning import results, store
from kernelkit.testing import assert_exact

pytestmark = pytest.mark.usefixtures("no_results")

SAMPLE = Path(__file__).with_name("results_version_1.json")
LIBRARY = {  # SAMPLE holds the digests of these texts
    "factor.h": "#define FACTOR 2",
    "slow.cu": """#include "factor.h"
        __global__ void slow(const float* x, float* y) {
            for (volatile int i = 0; i < 300000; i = i + 1) {}
            y[threadIdx.x] = FACTOR * x[threadIdx.x];
        }""",
    "fast.cu": "__global__ void fast(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }",
    "shipped.py": """
        from pathlib import Path
        import kernelkit as kk

        SCALE, calls = 2, []
        KERNELS = {name: kk.kernel(Path(__file__).with_name(name + ".cu")) for name in ("slow", "fast")}

        def reference(x, y):
            calls.append("reference")
            y[:] = SCALE * x

        def launch(kernel, x, y):
            kernel(x, y, grid=1, block=len(x))

        @kk.autotune({"name": ["slow", "fast"]}, reference=reference, rtol=1e-6)
        def double(x, y, *, name):
            launch(KERNELS[name], x, y)
    """,
}


class Library:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name, text in LIBRARY.items():
            (folder / name).write_text(textwrap.dedent(text))

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def tune(self, device="cpu"):
        """As a new process would: the report, and how often the reference ran."""
        file = self.folder / "shipped.py"
        names = {"__name__": "shipped", "__file__": str(file)}
        exec(compile(file.read_text(), file, "exec"), names)
        x, y = arrays(device, 4)
        report = names["double"].tune(x, y)
        names["double"](x, y)
        assert_exact(y, 2 * x.numpy())
        return report, len(names["calls"])


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "library")


def test_a_result_is_stored_with_its_trials_and_survives_the_cache(device, library, cache_dir, monkeypatch):
    # ptxas deletes an empty loop. This state never becomes 0, which no compiler knows.
    loop = """unsigned state = threadIdx.x + 1;
        for (int i = 0; i < 300000; ++i) state ^= state << 13, state ^= state >> 17, state ^= state << 5;
        if (!state) return;"""
    library.edit("slow.cu", "for (volatile int i = 0; i < 300000; i = i + 1) {}", loop)
    first, _ = library.tune(device)
    kk.cache.clear()
    monkeypatch.setenv("KERNELKIT_CACHE_SIZE", "20000")  # the compiles below evict each other
    for _ in range(2):
        second, references = library.tune(device)
        assert (first.from_cache, second.from_cache, references) == (False, True, 0)
    assert (second.best, second.trials) == (first.best, first.trials) and first.best == {"name": "fast"}


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("fast.cu", "= 2 *", "= 3 *", ["ok", "wrong"]),
        ("slow.cu", "FACTOR *", "FACTOR +", ["wrong", "ok"]),
        ("factor.h", "2", "3", ["wrong", "ok"]),
        ("shipped.py", "KERNELS[name]", "KERNELS[name or 0]", ["ok", "ok"]),
        ("shipped.py", "grid=1", "grid=(1, 1)", ["ok", "ok"]),
        ("shipped.py", "= 2, []", "= 2.0, []", ["ok", "ok"]),
        ("shipped.py", "SCALE * x", "x * SCALE", ["ok", "ok"]),
        ("shipped.py", '".cu"))', '".cu"), fast_math=True)', ["ok", "ok"]),
    ],
    ids=["winner", "loser", "header", "function", "helper", "constant", "reference", "options"],
)
def test_an_edit_makes_it_lapse(device, library, file, old, new, expected):
    library.tune(device)
    library.edit(file, old, new)
    report, _ = library.tune(device)
    assert (report.from_cache, statuses(report)) == (False, expected)
    assert library.tune(device)[0].from_cache


def test_a_loser_that_did_not_compile_gets_its_chance_once_it_is_mended(library):
    library.edit("fast.cu", "__global__", "#error unfinished\n__global__")
    assert statuses(library.tune()[0]) == ["ok", "failed"] and library.tune()[0].from_cache
    library.edit("fast.cu", "#error unfinished", "")
    assert library.tune()[0].best == {"name": "fast"}


def test_an_edit_elsewhere_does_not_make_it_lapse(library):
    library.tune()
    library.edit("shipped.py", "SCALE, calls = 2, []", "\n\nSCALE, calls, other = 2, [], 5")
    assert library.tune()[0].from_cache


def test_the_space_the_tolerances_and_a_larger_budget_make_it_lapse():
    def is_stored(delays, **options):
        return kk.autotune({"delay": delays}, **options)(twice).tune(*arrays("cpu")).from_cache

    assert [is_stored([0, 1]), is_stored([0, 2]), is_stored([0, 1], atol=0.1), is_stored([0, 1])] == [0, 0, 0, 1]
    budgets = [2, 2, 1, 3, None, 2]
    assert [is_stored(range(5), max_trials=each) for each in budgets] == [0, 1, 1, 0, 0, 1]


def test_a_kernel_that_is_defined_again_in_the_same_process_is_noticed():
    source = "__global__ void f(const float* x, float* y) { y[threadIdx.x] = x[threadIdx.x] * %s; }"
    kernel, table = kk.kernel(source % "2 + 0 * B"), {"kernel": kk.kernel(source % "2 + 0 * B")}

    def by_name(x, y, *, B):
        kernel.specialize(B=B)(x, y, grid=1, block=len(x))

    def by_table(x, y, *, B):
        table["kernel"].specialize(B=B)(x, y, grid=1, block=len(x))

    functions = [kk.autotune({"B": [2]}, reference=twice_in_numpy)(each) for each in (by_name, by_table)]
    for tuned in functions * 2:
        tuned(*arrays("cpu"))
    kernel = table["kernel"] = kk.kernel(source % "2 + B")
    for tuned in functions:
        with pytest.raises(kk.TuneError, match="1 wrong"):
            tuned(*arrays("cpu"))


def test_losers_do_not_run_again_where_the_function_names_their_kernels():
    right, wrong = (kk.kernel(f"__global__ void f(float* y) {{ *y = {n}; }}") for n in (1, 2))
    ran = []

    def run(y, *, kernel):
        ran.append(kernel)
        kernel(y, threads=1)

    for _ in range(2):
        ran.clear()
        kk.autotune({"kernel": [wrong, right]}, reference=lambda y: y.fill(1))(run)(np.zeros(1, "f4"))
    assert set(ran) == {right}


def test_processes_that_miss_together_tune_once(library, start_python, no_results):
    script = f"""
        import os, sys
        sys.path.insert(0, {str(library.folder)!r})
        from shipped import double
        own = double.tune(*np.ones((2, 4 + int(os.environ["EXTRA"])), "f4"))
        print(own.from_cache, double.tune(np.ones(2, "f4"), np.ones(2, "f4")).from_cache)
    """
    processes = [start_python(script, EXTRA=str(extra)) for extra in range(3)]
    outputs = [process.communicate(timeout=240) for process in processes]
    assert sorted(outputs) == [("False False\n", ""), ("False True\n", ""), ("False True\n", "")]
    assert len(list(no_results.glob("*.json"))) == 4


def test_a_killed_process_holds_no_lock(start_python, run_python):
    script = """
        import os, time

        @kk.autotune({"k": [0]})
        def wait(*, k):
            print("tuning", flush=True)
            time.sleep(float(os.environ["SECONDS"]))

        print(wait.tune().from_cache)
    """
    with start_python(script, SECONDS="600") as stuck:
        assert stuck.stdout.readline() == "tuning\n"
        stuck.kill()
    assert run_python(script, SECONDS="0").endswith("False\n")


def changed(change):
    def damage(data):
        content = json.loads(data)
        change(content["results"][0])
        return json.dumps(content).encode()

    return damage


def stored_twice(delays=(0, 1)):
    x, y = arrays("cpu")
    tuned = kk.autotune({"flaw": ["idle", "none"], "delay": delays}, reference=twice_in_numpy)(twice)
    report = tuned.tune(x, y)
    tuned(x, y)
    assert_exact(y, 2 * x.numpy())
    return report.from_cache


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"\xff\xfe\0" + data,
        lambda data: b"[" * 100_000,
        lambda data: b"[1]",
        lambda data: data.replace(b'"version": 1', b'"version": "1"'),
        changed(lambda result: result.pop("trials")),
        changed(lambda result: result.update(ranking=[0])),
        changed(lambda result: result.update(ranking=[[]])),
        changed(lambda result: result.update(function="another")),
        changed(lambda result: result["trials"][0].update(time=float("nan"))),
        changed(lambda result: result["trials"][0].update(status="fine")),
        changed(lambda result: result["trials"][-1].update(index=99)),
    ],
)
def test_a_damaged_file_is_tuned_again(no_results, damage):
    stored_twice()
    (file,) = no_results.glob("*.json")
    stored_twice([2])
    file.write_bytes(damage(file.read_bytes()))
    assert [stored_twice(), stored_twice(), stored_twice([2])] == [False, True, True]


def test_a_file_that_calls_a_wrong_configuration_the_winner_is_not_believed(no_results):
    def promote(result):
        next(trial for trial in result["trials"] if trial["index"] == 0).update(status="ok", time=0)
        result["ranking"].insert(0, 0)

    stored_twice()
    (file,) = no_results.glob("*.json")
    file.write_bytes(changed(promote)(file.read_bytes()))
    assert stored_twice()


def test_a_newer_file_is_never_overwritten_or_removed(no_results, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(store, "_warned", set())
    stored_twice()
    assert main(["tune", "export", str(tmp_path / "old.json")]) == 0
    (file,) = no_results.glob("*.json")
    newer = json.dumps({"format": results.FORMAT, "version": 2, "outcomes": "unknown"})
    file.write_text(newer)
    with pytest.warns(RuntimeWarning, match="has version 2 of the format.*left alone"):
        assert not stored_twice()
    assert main(["tune", "import", str(tmp_path / "old.json")]) == 1
    assert main(["tune", "import", str(file)]) == 1
    stored_twice([2])
    assert main(["tune", "export", str(file)]) == 1
    assert main(["tune", "list"]) == main(["tune", "clear"]) == 0
    assert capsys.readouterr().err.count("has version 2") == 6
    assert [each.read_text() for each in no_results.glob("*.json")] == [newer]


def test_a_folder_that_cannot_be_written_costs_one_warning(no_results, monkeypatch):
    monkeypatch.setattr(store, "_warned", set())
    no_results.parent.mkdir(exist_ok=True)
    no_results.write_text("a file is in the way")
    tuned = kk.autotune({"delay": [0]})(twice)
    try:
        with pytest.warns(RuntimeWarning, match="kept in memory only") as caught:
            assert [tuned.tune(*arrays("cpu", n)).from_cache for n in (4, 5, 4)] == [False, False, True]
    finally:
        no_results.unlink()
    assert len(caught) == 1


def test_a_library_ships_its_results_to_another_place(library, tmp_path, monkeypatch, capsys):
    first, _ = library.tune()
    stored_twice()
    assert main(["tune", "export", str(tmp_path / "shipped.json"), "shipped.*"]) == 0
    assert str(tmp_path) not in (tmp_path / "shipped.json").read_text()
    library.folder = Path(shutil.move(library.folder, tmp_path / "installed"))
    monkeypatch.setenv("KERNELKIT_CACHE_DIR", str(tmp_path / "elsewhere"))
    assert main(["tune", "import", str(tmp_path / "shipped.json")]) == 0
    assert "imported 1 result " in capsys.readouterr().out
    compiles = kk.cache.info().compiles
    (second, references), (_, later_references) = library.tune(), library.tune()
    assert (second.from_cache, second.trials, references, later_references) == (True, first.trials, 1, 0)
    assert kk.cache.info().compiles == compiles + 1  # the winner alone


def test_list_and_clear(library, no_results, capsys):
    library.tune()
    stored_twice()
    (no_results / "damaged.json").write_text("{")
    assert main(["tune", "list"]) == 0
    output, errors = capsys.readouterr()
    assert all(text in output for text in ("shipped.double", "x: float32[4]", "name=fast", "2 results"))
    assert "damaged.json is damaged" in errors
    assert main(["tune", "clear", "double"]) == 0
    assert [library.tune()[0].from_cache, stored_twice()] == [False, True]
    cleared = subprocess.run([sys.executable, "-m", "kernelkit", "tune", "clear"], capture_output=True, text=True)
    assert "removed 3 results" in cleared.stdout and not list(no_results.iterdir())


def test_a_bad_import_or_export_changes_nothing(no_results, tmp_path, capsys):
    (tmp_path / "other.json").write_text('{"name": "something else"}')
    for arguments, words in [
        (["import", SAMPLE, tmp_path / "missing.json"], "missing.json cannot be read"),
        (
            ["import", SAMPLE, tmp_path / "other.json"],
            "is not a file of kernelkit tuning results; nothing was imported",
        ),
        (["export", tmp_path / "other.json"], "there is no result"),
    ]:
        assert main(["tune", *map(str, arguments)]) == 1
        assert words in capsys.readouterr().err
    assert not no_results.exists()
    stored_twice()
    assert main(["tune", "export", str(tmp_path / "no" / "folder.json")]) == 1
    assert "cannot write" in capsys.readouterr().err


def test_the_sample_of_version_1_opens_whole(tmp_path, capsys):
    assert main(["tune", "import", str(SAMPLE)]) == main(["tune", "export", str(tmp_path / "again.json")]) == 0
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(SAMPLE.read_text())
    assert main(["tune", "list"]) == 0
    assert "shipped.double" in capsys.readouterr().out


def test_the_sample_of_version_1_is_still_found_by_its_function(library, tmp_path):
    """So the digests and the spelling of keys are a part of the format too."""
    sample = json.loads(SAMPLE.read_text())
    sample["results"][0]["device"] = f"{kk.device('cpu').name} (cpu)"
    (tmp_path / "here.json").write_text(json.dumps(sample))
    assert main(["tune", "import", str(tmp_path / "here.json")]) == 0
    report, _ = library.tune()
    times = {trial["index"]: trial["time"] for trial in sample["results"][0]["trials"]}
    assert report.from_cache and [trial.time for trial in report.trials] == [times[0], times[1]]
