"""The configurations of a tuned function, numbered with the last parameter changing fastest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from itertools import islice
from typing import Any

from kernelkit.errors import ArgumentError

MOST_CONFIGURATIONS = 100_000
_LONGEST_LABEL = 60


def _values_of(name: object, values: object) -> tuple[Any, ...]:
    if not isinstance(name, str):
        raise ArgumentError(f"autotune: the space's keys are names of parameters, not {name!r}")
    if isinstance(values, str | bytes | Set | Mapping) or not isinstance(values, Iterable):
        raise ArgumentError(f"autotune: {name} takes a list of values, in order, not {type(values).__name__}")
    if not (found := tuple(islice(values, MOST_CONFIGURATIONS + 1))):
        raise ArgumentError(f"autotune: the space is empty, since {name} has no values")
    return found


def label_of(value: object) -> str:
    """Short, and the same in every process."""
    name = getattr(value, "__name__", None)
    text = " ".join((name if isinstance(name, str) else str(value)).split())
    if " at 0x" in text:
        text = type(value).__name__
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..."


def spell(labels: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={label}" for name, label in labels.items())


class Space:
    def __init__(self, space: object) -> None:
        if not isinstance(space, Mapping):
            example = "{'TILE': [8, 16]}"
            raise ArgumentError(f"autotune takes a dict of lists, such as {example}, not {type(space).__name__}")
        if not space:
            raise ArgumentError("autotune: the space is empty; give at least one parameter and its values")
        self.values: dict[str, tuple[Any, ...]] = {}
        self.size = 1
        for name, values in space.items():
            self.values[name] = _values_of(name, values)
            self.size *= len(self.values[name])
            if self.size > MOST_CONFIGURATIONS:
                raise ArgumentError(
                    f"autotune: the space has more than the limit of {MOST_CONFIGURATIONS:,} configurations"
                )
        self.shape = tuple(map(len, self.values.values()))

    def config(self, index: int) -> dict[str, Any]:
        config, stride = {}, self.size
        for name, values in self.values.items():
            stride //= len(values)
            config[name] = values[index // stride % len(values)]
        return config

    def labels(self, index: int) -> dict[str, str]:
        return {name: label_of(value) for name, value in self.config(index).items()}
