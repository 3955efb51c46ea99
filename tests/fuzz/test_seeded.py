"""The fuzzer's targets, on the same inputs in every run."""

import importlib
import random

import pytest
import targets

COUNTS = {"preprocessor": 2500, "translator": 800, "units": 10_000, "cache": 600, "tuning": 300}


@pytest.mark.parametrize("name", targets.NAMES)
def test_changed_inputs_are_understood_or_refused(name, tmp_path, cache_dir, monkeypatch):
    monkeypatch.setenv("KERNELKIT_CACHE_SIZE", "0")
    target, generator, accepted = importlib.import_module(f"targets.{name}"), random.Random(0), 0
    seeds = target.seeds()
    outcomes = [target.check(seed, tmp_path) for seed in seeds]
    assert all(outcomes) or name == "cache"  # whose seeds are kinds of damage
    for _ in range(COUNTS[name]):
        data = target.mutate(generator.choice(seeds), generator)
        try:
            accepted += target.check(data, tmp_path)
        except Exception as error:
            error.add_note(f"the input was {data!r}")
            raise
    # Inputs that are all refused at once, or all harmless, would test little.
    assert 0.1 < accepted / COUNTS[name] < 0.9
