"""What `tune` gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from kernelkit._runtime.reports import show_time
from kernelkit._runtime.tables import Table
from kernelkit._tuning.deciding import Decision
from kernelkit._tuning.results import STATUSES
from kernelkit._tuning.space import Space, label_of, spell

_LONGEST_REASON = 160
_MOST_BARS = 40


@dataclass(frozen=True)
class Trial:
    config: dict[str, Any]
    status: str  # "ok", "wrong", "failed" or "skipped"
    time: float | None  # in seconds, of one that is ok
    reason: str  # why it lost; empty for the winner


def _labels(trial: Trial) -> dict[str, str]:
    return {name: label_of(value) for name, value in trial.config.items()}


class Report:
    """`trials` are in the order of the space."""

    def __init__(self, decision: Decision, space: Space) -> None:
        result, best, from_cache, passed_over = decision
        self.best, self.from_cache = space.config(best), from_cache
        self._title = f"{result.function.rpartition('.')[2]} on {result.device}"
        self._arguments, self._size = result.arguments, space.size
        best_time, trials = result.trials[best].time, {}
        for index, entry in sorted(result.trials.items()):
            reason = entry.reason
            if entry.status == "ok" and index != best:
                ratio = f"{entry.time / best_time:.2f} times the best time" if entry.time and best_time else ""
                reason = passed_over.get(index) or ratio or "no faster"
            trials[index] = Trial(space.config(index), entry.status, entry.time, reason)
        self.trials, self._winner = list(trials.values()), trials[best]

    def _ranked(self) -> list[Trial]:
        return sorted(self.trials, key=lambda t: (t is not self._winner, STATUSES.index(t.status), t.time or 0))

    def _table(self) -> Table:
        rows = []
        for trial in self._ranked():
            reason = trial.reason if len(trial.reason) <= _LONGEST_REASON else f"{trial.reason[:_LONGEST_REASON]}..."
            time = "-" if trial.time is None else show_time(trial.time)
            rows.append([*_labels(trial).values(), trial.status, time, reason or "(the winner)"])
        count = f"{len(self.trials):,} of {self._size:,} configurations" + ", stored" * self.from_cache
        above = [f"{self._title}: {count}", *filter(None, [self._arguments])]
        return Table([*self.best, "status", "time", "why it lost"], rows, [len(self.best) + 1], above)

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def plot(self) -> Any:
        """Draws a bar for each trial, the fastest first, and gives the Matplotlib figure."""
        try:
            from matplotlib import pyplot
        except ImportError:
            raise ImportError("plot needs Matplotlib: pip install 'kernelkit[plot]'") from None
        ranked = self._ranked()
        shown = ranked[:_MOST_BARS]
        figure, axes = pyplot.subplots(figsize=(9, 1.5 + 0.25 * len(shown)), layout="constrained")
        colours = ["tab:green" if trial is self._winner else "tab:blue" for trial in shown]
        bars = axes.barh(range(len(shown)), [(trial.time or 0) * 1e6 for trial in shown], color=colours)
        notes = [trial.status if trial.time is None else show_time(trial.time) for trial in shown]
        for text, trial in zip(axes.bar_label(bars, notes, padding=3), shown, strict=True):
            text.set_color("tab:red" if trial.status in ("wrong", "failed") else "black")
        axes.set_yticks(range(len(shown)), [spell(_labels(trial)).replace("$", r"\$") for trial in shown])
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.set_xlabel(
            "microseconds" + f"; the best {len(shown)} of {len(ranked):,} trials" * (len(shown) < len(ranked))
        )
        figure.suptitle(self._title)
        return figure
