"""The search, the race and the report, on made-up times."""

import io
import itertools
import math
import sys
import types
from collections import Counter

import numpy as np
import pytest

import kernelkit as kk
from kernelkit._tuning import timing, tournament
from kernelkit._tuning.candidate import Failed

pytestmark = pytest.mark.usefixtures("no_results")


def nothing(**config):
    pass


@pytest.fixture
def tune(monkeypatch):
    def tune(space, seconds, function=nothing, **options):
        monkeypatch.setattr(timing.Stopwatch, "sample", lambda self, candidate: seconds(**candidate._config))
        return kk.autotune(space, reference=lambda: None, **options)(function).tune()

    return tune


@pytest.mark.parametrize("best", [(2, 7, 4, "c"), (8, 1, 6, "a"), (5, 5, 0, "d")])
def test_a_search_does_far_better_than_chance(tune, best):
    def seconds(a, b, c, kind):
        steps = math.log2(a) - best[0], b - best[1], c - best[2]
        return 1 + 0.05 * (sum(step**2 for step in steps) + steps[0] * steps[1]) + 0.3 * (kind != best[3])

    space = {"a": [2**n for n in (3, 9, 0, 5, 1, 8, 2, 7, 4, 6)], "b": range(10), "c": range(10), "kind": [*"abcd"]}
    report = tune(space, seconds, max_trials=64)
    assert len({tuple(trial.config.values()) for trial in report.trials}) == len(report.trials) == 64
    # By chance, 64 of these 4,000 would include one of the best 7 about once in ten times.
    assert seconds(**report.best) <= sorted(itertools.starmap(seconds, itertools.product(*space.values())))[6]


def test_the_largest_space_with_few_valid_configurations_and_failures(tune):
    def function(a, b):
        assert a < 800

    space = {"a": range(1000), "b": range(100)}
    report = tune(space, lambda a, b: 1 + abs(a - 500), function, max_trials=30, valid=lambda config: config["b"] == 7)
    tried = [trial for trial in report.trials if trial.status != "skipped"]
    assert len(tried) == 30 and {trial.config["b"] for trial in tried} == {7} and abs(report.best["a"] - 500) < 40


@pytest.mark.parametrize("options", [{}, {"max_trials": 99}, {"max_seconds": 1e6}])
def test_a_budget_that_is_enough_reaches_everything(tune, options):
    report = tune({"a": range(5), "b": [None, len, 2.5], "c": [1]}, lambda a, b, c: 9 - a + (b is None), **options)
    assert len(report.trials) == 15 and report.best["a"] == 4 and report.best["b"] is not None


def test_max_seconds_ends_the_search_but_not_before_one_is_right(tune, monkeypatch):
    clock = [0.0]

    def seconds(a):
        clock[0] += 1
        return 1 + a

    def function(a):
        clock[0] += 0.01
        assert a >= 900

    monkeypatch.setattr(tournament, "time", types.SimpleNamespace(perf_counter=lambda: clock[0]))
    assert 5 < len(tune({"a": range(1000)}, seconds, max_seconds=150).trials) < 100
    assert tune({"a": range(1000)}, seconds, function, max_seconds=1e-9).best["a"] >= 900
    with pytest.raises(kk.TuneError, match="32 failed, 868 not tried"):
        tune({"a": range(900)}, seconds, function, max_seconds=1e-9)


def test_the_race_goes_in_turns_drops_the_first_sample_and_drops_losers_early():
    true_times, order, failures = {"slow": 10, "best": 1, "close": 1.05, "middling": 1.6, "flaky": 1}, [], []

    def sample(name):
        order.append(name)
        if name == "flaky" and order.count(name) == 3:
            raise Failed("it broke")
        return 0.001 if order.count(name) == 1 and name == "slow" else true_times[name]

    race = timing.Race(sample, lambda name, reason: failures.append((name, reason)))
    race.heat(list(true_times), lambda: False)
    race.final(lambda: False)
    assert order[:10] == list(true_times) * 2 and all(a != b for a, b in itertools.pairwise(order))
    assert list(race.times.items()) == [("best", 1), ("close", 1.05), ("middling", 1.6), ("slow", 10)]
    counts = Counter(order)
    assert (counts["slow"], counts["middling"]) == (2, 2) and counts["best"] == counts["close"] >= 6
    assert failures == [("flaky", "while it was timed: it broke")]


def test_one_sample_that_was_held_up_does_not_lose():
    samples = {"held up": itertools.chain([1e-5, 0.02], itertools.repeat(1e-5)), "steady": itertools.repeat(2e-5)}
    race = timing.Race(lambda name: next(samples[name]), None)
    race.heat(list(samples), lambda: False)
    assert list(race.times) == ["held up", "steady"]


def test_a_few_lucky_samples_do_not_win(monkeypatch):
    monkeypatch.setattr(timing, "_FINAL_SECONDS", 1e6)
    samples = {"lucky": itertools.chain([0.9] * 4, itertools.repeat(1.2)), "steady": itertools.repeat(1)}
    race = timing.Race(lambda name: next(samples[name]), None)
    race.heat(list(samples), lambda: False)
    race.final(lambda: False)
    assert list(race.times) == ["steady", "lucky"]


@pytest.fixture
def report(tune):
    def scale(by, rival):
        return np.ones(1) if by == 3 else None if by else 1 / by

    space = {"by": [4, 3, 2, 1, 0], "rival": [np.add]}
    return tune(space, lambda by, rival: by * 1e-3, scale, valid=lambda config: config["by"] != 4)


def test_the_table_says_why_each_loser_lost(report):
    assert repr(report) == str(report)
    assert str(report).splitlines() == [
        f"scale on {kk.device('cpu').name} (cpu): 5 of 5 configurations",
        "by  rival  status      time  why it lost",
        "1   add    ok       1.00 ms  (the winner)",
        "2   add    ok       2.00 ms  2.00 times the best time",
        "3   add    wrong          -  it returns a new array, but the reference returns none to compare it with",
        "0   add    failed         -  ZeroDivisionError: division by zero",
        "4   add    skipped        -  it is not valid",
    ]
    assert report.best == {"by": 1, "rival": np.add}


def test_the_plot(report, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    figure = report.plot()
    (axes,) = figure.axes
    assert [bar.get_width() for bar in axes.patches] == [1000, 2000, 0, 0, 0]
    assert [text.get_text() for text in axes.texts] == ["1.00 ms", "2.00 ms", "wrong", "failed", "skipped"]
    assert axes.get_yticklabels()[0].get_text() == "by=1, rival=add"
    figure.savefig(tmp_path / "report.png")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"kernelkit\[plot\]"):
        report.plot()


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_progress_bar_shows_on_a_terminal_only(tune, monkeypatch, capsys, is_terminal):
    class Errors(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", errors := Errors())
    tune({"a": range(4)}, lambda a: 1)
    assert (
        all(text in errors.getvalue() for text in ("tuning nothing", "1 tried")) if is_terminal else not errors.tell()
    )
    assert not capsys.readouterr().out


def test_the_tuner_is_imported_only_when_it_is_used(run_python):
    run_python("""
        import sys
        assert not any(name.startswith("kernelkit._tuning") for name in sys.modules)
        tuned = kk.autotune({"k": [1]}, rtol=0.1)(lambda k: None)
        assert "kernelkit._tuning.deciding" not in sys.modules
        tuned()
        assert not {"rich", "matplotlib"} & sys.modules.keys()
    """)
