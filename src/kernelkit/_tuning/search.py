"""Which configurations to try next, when a budget may not reach to all.

After a first spread of samples, a Gaussian process predicts the logarithm of the time, and the configurations that
could plausibly be the fastest go next. Numbers are near when they are near in sorted order; other values are the
same or different.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kernelkit._comparison.formats import Values
from kernelkit._tuning.space import Space

_MOST_OBSERVED, _MOST_CONSIDERED = 128, 2048
_LEAST_TIMES = 3
_NOISE = 0.01
_OPTIMISM = 1.5  # standard deviations
_WEIGHTS = (0.03, 0.1, 0.3, 1.0, 3.0)


def _coordinates(values: Sequence[Any]) -> Values | None:
    """From 0 to 1, for values that have an order."""
    if not all(isinstance(value, numbers.Real) for value in values):
        return None
    ranks = np.argsort(sorted(range(len(values)), key=values.__getitem__))
    return ranks / max(len(values) - 1, 1)


def _similarity(weights: Values, distances: Values) -> Values:
    similarity: Values = np.exp(-np.einsum("p,pij->ij", weights, distances))
    return similarity


def _fit(distances: Values, costs: Values) -> Values:
    """How much each parameter matters, by the marginal likelihood, one parameter at a time."""

    def surprise(weights: Values) -> float:
        factor = np.linalg.cholesky(_similarity(weights, distances) + _NOISE * np.eye(len(costs)))
        misfit = np.square(np.linalg.solve(factor, costs)).mean()
        prior = 0.25 * np.square(np.log(weights / 0.5)).sum()
        return float(len(costs) / 2 * np.log(misfit + 1e-12) + np.log(factor.diagonal()).sum() + prior)

    weights = np.full(len(distances), 0.5)
    for parameter in range(len(weights)):
        weights = min(
            (np.where(np.arange(len(weights)) == parameter, each, weights) for each in _WEIGHTS), key=surprise
        )
    return weights


class Search:
    def __init__(self, space: Space, admits: Callable[[int], bool], is_exhaustive: bool) -> None:
        """`admits` is asked once of each configuration that is proposed."""
        self._admits, self._is_exhaustive = admits, is_exhaustive
        varied = [values for values in space.values.values() if len(values) > 1] or [(0,)]
        self._shape, self._axes = tuple(map(len, varied)), list(map(_coordinates, varied))
        self._is_open = np.ones(space.size, bool)
        self._random = np.random.default_rng(0)
        self._unguided = iter(range(space.size)) if is_exhaustive else self._spread()

    def _spread(self) -> Iterator[int]:
        """The first configuration; then each value about equally often; then all, by chance."""
        yield 0
        count = min(max(self._shape), _MOST_OBSERVED)
        for _ in range(8):
            columns = [self._random.permutation(np.resize(self._random.permutation(n), count)) for n in self._shape]
            yield from np.ravel_multi_index(columns, self._shape).tolist()
        yield from self._random.permutation(len(self._is_open)).tolist()

    def _take(self, index: int) -> bool:
        was_open, self._is_open[index] = self._is_open[index], False
        return bool(was_open) and self._admits(index)

    def propose(self, count: int, times: Mapping[int, float | None]) -> list[int]:
        """At most `count`, and none once all have been. `times` has None for a trial that failed or was wrong."""
        chosen: list[int] = []
        is_informed = sum(time is not None for time in times.values()) >= _LEAST_TIMES
        if is_informed and not self._is_exhaustive:
            chosen = self._promising(count, times)
        while len(chosen) < count and (index := next(self._unguided, None)) is not None:
            chosen += [index] * self._take(index)
        return chosen

    def _distances(self, first: Values, second: Values) -> Values:
        """For each parameter, between each of the first configurations and each of the second."""
        found = []
        for axis, ours, theirs in zip(
            self._axes, *(np.unravel_index(x, self._shape) for x in (first, second)), strict=True
        ):
            gap = (ours[:, None] != theirs) * 0.6 if axis is None else np.abs(axis[ours][:, None] - axis[theirs])
            found.append(0.3 * gap + 2 * gap * gap)  # the linear part allows for cliffs
        return np.array(found)

    def _worth_considering(self, best: Values) -> Values:
        indices = np.flatnonzero(self._is_open)
        if len(indices) <= _MOST_CONSIDERED:
            return indices
        # Half by chance, and half a step or two from the best.
        count, sizes = _MOST_CONSIDERED // 2, np.array(self._shape)[:, None]
        near = np.array(np.unravel_index(self._random.choice(best, count), self._shape))
        steps = np.rint(self._random.normal(size=near.shape) * np.maximum(sizes / 8, 1)).astype(int)
        near = (near + steps * (self._random.random(near.shape) < 2 / len(sizes))) % sizes
        found = np.union1d(self._random.choice(indices, count), np.ravel_multi_index(tuple(near), self._shape))
        still_open: Values = found[self._is_open[found]]
        return still_open

    def _promising(self, count: int, times: Mapping[int, float | None]) -> list[int]:
        tried = np.array(list(times))
        costs = np.log(np.maximum([np.inf if time is None else time for time in times.values()], 1e-12))
        # How very slow the slowest are says nothing about where the fastest are.
        costs = np.minimum(costs, np.quantile(costs[np.isfinite(costs)], 0.8))
        order = np.argsort(costs, kind="stable")
        if len(order) > _MOST_OBSERVED:
            half = _MOST_OBSERVED // 2
            order = np.concatenate([order[:half], self._random.choice(order[half:], half, replace=False)])
        tried, costs = tried[order], (costs[order] - costs[order].mean()) / (costs[order].std() or 1)
        options = self._worth_considering(tried[:3])
        distances = self._distances(tried, tried)
        weights = _fit(distances, costs)
        inverse = np.linalg.inv(np.linalg.cholesky(_similarity(weights, distances) + _NOISE * np.eye(len(tried))))
        known, explained = inverse @ costs, inverse @ _similarity(weights, self._distances(tried, options))
        mean, scale = known @ explained, np.sqrt(np.square(known).mean())
        chosen: list[int] = []
        while len(chosen) < count:
            variance = np.maximum(1 - np.square(explained).sum(axis=0), 0)
            ranked = np.argsort(mean - _OPTIMISM * scale * np.sqrt(variance), kind="stable")
            if (place := next((place for place in ranked if self._take(int(options[place]))), None)) is None:
                break
            chosen.append(int(options[place]))
            # As if its time were known, so that a batch does not crowd into one corner.
            shared = _similarity(weights, self._distances(options[[place]], options))[0]
            gained = (shared - explained[:, place] @ explained) / np.sqrt(variance[place] + _NOISE)
            explained = np.vstack([explained, gained])
        return chosen
