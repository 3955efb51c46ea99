"""The tuner: the cost of a tuned call, its memory, and the time to a good tiled matmul beside other tuners.

Without an NVIDIA GPU it runs a small form on the CPU, with no peers.
"""

import math
import os
import statistics
import tempfile
import time
import traceback
import tracemalloc
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import kernelkit as kk
from benchmarks.measure import SAXPY, in_turns, repeated, report, verdict
from kernelkit.testing import assert_close, pattern

SOURCE = Path(__file__).with_suffix(".cu").read_text()
SPACE = {
    "block_size_x": [16, 32],
    "block_size_y": [4, 8, 16],
    "TILE_X": [1, 2, 4, 8],
    "TILE_Y": [1, 2, 4, 8],
    "DEPTH": [8, 16, 32],
}
SMALL_SPACE = {"block_size_x": [16], "block_size_y": [4, 8], "TILE_X": [1, 2, 4], "TILE_Y": [1, 4], "DEPTH": [8]}
GOOD, ATOL = 1.03, 2e-3
STRATEGIES = ("bayes_opt", "genetic_algorithm", "random_sample")
SECONDS, SECONDS_FOR_A_PEER = 270, 20

Config = tuple[int, ...]  # in the order of SPACE


@contextmanager
def surviving(what: str) -> Iterator[None]:
    try:
        yield
    except ImportError as missing:
        print(f"{what}: skipped: {missing}", flush=True)
    except Exception:
        print(f"{what}: FAILED\n{traceback.format_exc(limit=-4)}", flush=True)


def unseen_source() -> tuple[str, str]:
    """Under a new name, so that no cache of any tuner or compiler has it."""
    name = f"matmul_{uuid.uuid4().hex}"
    return name, SOURCE.replace("tiled_matmul", name)


def as_config(values: dict[str, Any]) -> Config:
    return tuple(int(values[name]) for name in SPACE)


def call_overhead(device: Any) -> None:
    saxpy, count, n = kk.kernel(SAXPY), 500, 1024

    def launch(a: float, x: Any, y: Any, *, BLOCK: int) -> None:
        saxpy(a, x, y, n, threads=n, block=BLOCK)

    makers = {"kk.Array": partial(kk.asarray, device=device)}
    with surviving("PyTorch"):
        import torch

        makers["torch"] = lambda values: torch.from_numpy(values).to(str(device))
    if device.kind == "cpu":
        makers["NumPy"] = np.asarray
    for library, make in makers.items():
        x, y = make(np.ones(n, np.float32)), make(np.zeros(n, np.float32))
        tuned = kk.autotune({"BLOCK": [256]})(launch)
        checked = kk.autotune({"BLOCK": [256]}, valid=lambda config, a, x, y: config["BLOCK"] <= n)(launch)
        names = {"x": x, "y": y, "launch": launch, "tuned": tuned, "checked": checked}
        statements = {"plain": "launch(1.0, x, y, BLOCK=256)", "": "tuned(1.0, x, y)", ", valid=": "checked(1.0, x, y)"}
        rivals = {name: repeated(statement, count, **names) for name, statement in statements.items()}
        times = in_turns(rivals, 60, kk.asarray(y).numpy)
        assert_close(y, 3 * 61 * count)
        plain = times.pop("plain") / count
        for name, seconds in times.items():
            added = (seconds / count - plain) * 1e6
            what = f"a tuned call, {library}{name}"
            print(f"{what:<34}adds {added:.2f} us to {plain * 1e6:.2f} us{verdict(added, at_most=3)}", flush=True)


def memory(device: Any) -> None:
    saxpy, n = kk.kernel(SAXPY), 1 << (24 if device.kind == "cuda" else 20)
    x, y = (kk.asarray(pattern(n, "float32", seed=seed), device) for seed in (0, 1))
    pool: list[int] = []

    def launch(x: Any, y: Any, *, VARIANT: int) -> None:
        saxpy(2.0, x, y, n, threads=n)
        if VARIANT % 50 == 1:
            pool.append(device.memory().in_use)

    def reference(x: Any, y: Any) -> None:
        y += 2 * x

    for size in (4, 4, 200):  # the first round loads what is loaded once
        is_first, before = not pool, device.memory().in_use
        pool.clear()
        tracemalloc.start()
        kk.autotune({"VARIANT": range(size), "ROUND": [is_first]}, reference=reference)(
            lambda x, y, VARIANT, ROUND: launch(x, y, VARIANT=VARIANT)
        ).tune(x, y)
        host, held = tracemalloc.get_traced_memory()[1], max(pool) - before
        tracemalloc.stop()
        if not is_first:
            figures = f"{host / (8 * n):.1f} on the host, {held / (8 * n):.1f} in the pool of {device}"
            figures += " (one of them is the buffer that empties L2)" * (device.kind == "cuda")
            print(f"copies of {8 * n >> 20} MiB, {size:>3} configurations   {figures}", flush=True)


class Matmul:
    def __init__(self, device: Any, n: int, space: dict[str, list[int]]) -> None:
        self.n, self.space = n, space
        self.a, self.b = pattern((n, n), "float32"), pattern((n, n), "float32", seed=1)
        self.want = self.a @ self.b
        self._arrays = (
            kk.asarray(self.a, device),
            kk.asarray(self.b, device),
            kk.zeros((n, n), "float32", device=device),
        )
        self._times: dict[Config, float] = {}
        self._launch: Callable[..., None] = lambda: None
        self.good: set[Config] = set()

    def tune(self, space: dict[str, list[int]], **budget: Any) -> tuple[Any, float, Callable[..., None]]:
        """With nothing compiled or stored."""
        kernel = kk.kernel(unseen_source()[1])

        def matmul(a: Any, b: Any, c: Any, **config: int) -> None:
            block, n = (config["block_size_x"], config["block_size_y"]), len(c)
            kernel.specialize(**config)(a, b, c, n, threads=(n // config["TILE_X"], n // config["TILE_Y"]), block=block)

        self._arrays[2].copy_from(np.zeros_like(self.want))
        started = time.perf_counter()
        tuned = kk.autotune(space, reference=lambda a, b, c: np.matmul(a, b, out=c), atol=ATOL, **budget)(matmul)
        found = tuned.tune(*self._arrays)
        seconds = time.perf_counter() - started
        tuned(*self._arrays)
        assert_close(self._arrays[2], self.want, atol=ATOL)
        assert not found.from_cache
        return found, seconds, matmul

    def _measure(self, configs: list[Config]) -> None:
        calls = [partial(self._launch, *self._arrays, **dict(zip(SPACE, each, strict=True))) for each in configs]
        rounds = [[kk.bench(call).median for call in calls] for _ in range(2)]
        self._times |= dict(zip(configs, map(min, *rounds), strict=True))

    def slowdown(self, config: Config) -> float:
        """Against the exhaustive best, by kk.bench and not by any tuner's own figures."""
        if config not in self._times:
            self._measure([config])
        return self._times[config] / min(self._times.values())

    def exhaust(self) -> float:
        found, seconds, self._launch = self.tune(self.space)
        ranked = sorted((trial for trial in found.trials if trial.status == "ok"), key=lambda trial: trial.time)
        self._measure([as_config(trial.config) for trial in ranked[:24] if trial.time <= 1.1 * ranked[0].time])
        self.good = {config for config in self._times if self.slowdown(config) <= GOOD}
        best = min(self._times.values())
        print(
            f"matmul {self.n}: {len(ranked)} of {len(found.trials)} configurations are right, {len(self.good)} within "
            f"3% of the best: {best * 1e6:.0f} us, {2 * self.n**3 / best / 1e12:.2f} TFLOP/s; "
            f"the median takes {ranked[len(ranked) // 2].time / best:.1f} times that"
        )
        self.show("exhaustive", seconds, as_config(found.best))
        return seconds

    def show(self, what: str, seconds: float, winner: Config) -> None:
        print(f"{what:<34}{seconds:>9.2f} s   winner {winner}: {self.slowdown(winner):.3f} of the best", flush=True)

    def search(self, max_trials: int, repeats: int) -> tuple[float, int]:
        """The median seconds, and how many of the runs found a good winner."""
        times, good = [], 0
        for seed in range(repeats):
            # The search is deterministic, so another order of the values stands for another seed.
            shuffle = np.random.default_rng(seed).permutation
            space = {name: shuffle(values).tolist() for name, values in self.space.items()}
            found, seconds, _ = self.tune(space, max_trials=max_trials)
            self.show(f"max_trials={max_trials}", seconds, as_config(found.best))
            times.append(seconds)
            good += self.slowdown(as_config(found.best)) <= GOOD
        return statistics.median(times), good


class Reached(Exception):
    pass


def kernel_tuner_seconds(matmul: Matmul, language: str, strategy: str, seed: int, limit: float) -> tuple[float, int]:
    """Until it first tries a good configuration, and the number tried; infinity if it does not within the limit.

    That flatters it: a tuner cannot know that it has got there, whereas our times run to the end of the budget.
    """
    import random

    from kernel_tuner import tune_kernel

    tried = []

    def look(values: dict[str, Any]) -> int:
        tried.append(as_config(values))
        if tried[-1] in matmul.good or time.perf_counter() > started + limit:
            raise Reached
        return 0

    random.seed(seed)
    np.random.seed(seed)
    n, started = matmul.n, time.perf_counter()
    try:
        tune_kernel(
            *unseen_source(),
            (n, n),
            [matmul.a, matmul.b, np.zeros_like(matmul.want), np.int32(n)],
            dict(matmul.space),
            grid_div_x=["block_size_x", "TILE_X"],
            grid_div_y=["block_size_y", "TILE_Y"],
            answer=[None, None, matmul.want, None],
            atol=ATOL,
            lang=language,
            compiler_options=["--std=c++17"],
            strategy=strategy,
            strategy_options={"max_fevals": math.prod(map(len, matmul.space.values()))},
            metrics={"seen": look},
            quiet=True,
        )
    except Reached:
        if tried[-1] in matmul.good:
            return time.perf_counter() - started, len(tried)
    return math.inf, len(tried)


def kernel_tuner(matmul: Matmul, deadline: float) -> dict[str, list[float]]:
    """A run that does not get there counts with its limit, which flatters it again."""
    for language in ("cupy", "nvcuda"):
        with surviving(f"Kernel Tuner through {language}"):
            kernel_tuner_seconds(matmul, language, "random_sample", 0, 0)  # one configuration, to warm up
            break
    else:
        return {}
    with surviving("Kernel Tuner's bayes_opt"):
        import kernel_tuner.strategies.bayes_opt  # noqa: F401  (its slow imports are not its tuning time)
    times: dict[str, list[float]] = {}
    for seed in range(5):
        for strategy in STRATEGIES:
            if (limit := min(SECONDS_FOR_A_PEER, deadline - time.perf_counter())) < SECONDS_FOR_A_PEER / 2:
                return times
            with surviving(f"Kernel Tuner, {strategy}"):
                seconds, count = kernel_tuner_seconds(matmul, language, strategy, seed, limit)
                times.setdefault(strategy, []).append(min(seconds, limit))
                outcome = "first within 3%" if seconds < math.inf else "gave up: none within 3%"
                what = f"Kernel Tuner, {strategy}"
                print(f"{what:<34}{min(seconds, limit):>9.2f} s   {outcome} after {count} trials", flush=True)
    return times


def run() -> None:
    deadline = time.perf_counter() + SECONDS
    on_gpu = kk.devices()[0].kind == "cuda"
    device = kk.device("cuda" if on_gpu else "cpu")
    with surviving("a tuned call"):
        call_overhead(device)
    with surviving("memory"):
        memory(device)
    matmul = Matmul(device, 2048, SPACE) if on_gpu else Matmul(device, 256, SMALL_SPACE)
    size = math.prod(map(len, matmul.space.values()))
    exhaustive = matmul.exhaust()
    ours: dict[str, tuple[float, float | None]] = {"exhaustive": (exhaustive, None)}
    for max_trials in (32, 48, 64) if on_gpu else (6,):
        seconds, good = matmul.search(max_trials, repeats := 3 if on_gpu else 1)
        ours[f"max_trials={max_trials}, {good} of {repeats} good"] = seconds, 0.5 if 2 * good > repeats else None
    if not on_gpu:
        return
    with surviving("Triton"), tempfile.TemporaryDirectory() as folder:
        earlier, os.environ["TRITON_CACHE_DIR"] = os.environ.get("TRITON_CACHE_DIR"), folder
        try:
            from benchmarks import tuning_triton

            tuning_triton.call_overhead()
            report("a configuration, exhaustive", exhaustive / size, "Triton, its own matmul", tuning_triton.tune())
        finally:
            os.environ.pop("TRITON_CACHE_DIR")
            os.environ.update({"TRITON_CACHE_DIR": earlier} if earlier else {})
    for strategy, times in kernel_tuner(matmul, deadline).items():
        for what, (seconds, target) in ours.items():
            report(what, seconds, f"{strategy} x{len(times)}", statistics.median(times), target)
