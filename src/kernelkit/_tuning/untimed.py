"""Under the sanitizer, times mean nothing. So nothing is timed or stored, and the first right configuration runs."""

from __future__ import annotations

import warnings
from itertools import chain

from kernelkit._tuning.results import Result
from kernelkit._tuning.space import spell
from kernelkit._tuning.tournament import nothing_right
from kernelkit._tuning.trials import Trials, entry_for


def first_right(trials: Trials, stored: Result | None, blank: Result) -> tuple[Result, int]:
    """A stored ranking goes first, so that the sanitizer sees what would really run."""
    space, known = trials.settings.space, stored.trials if stored else {}
    ranking = [index for index in (stored.ranking if stored else ()) if index < space.size]
    others = (index for index in range(space.size) if index not in known or known[index].status != "ok")
    for index in filter(trials.is_valid, chain(ranking, others)):
        if len(blank.trials) == trials.settings.max_trials:
            break
        candidate = trials.candidate(index)
        blank.trials[index] = entry = trials.objection(candidate) or entry_for(candidate, "ok")
        if entry.status == "ok":
            return blank, index
        if "KernelFault" in entry.reason:  # without the sanitizer it might have won
            message = f"{trials.call.name} does not run with {spell(entry.config)}: {entry.reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    raise nothing_right(list(blank.trials.values()), space.size)
