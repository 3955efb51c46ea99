"""Whether a stored result is still about the kernels that its configurations would launch now."""

from __future__ import annotations

from kernelkit._tuning.candidate import Candidate, Stop
from kernelkit._tuning.identity import Identity
from kernelkit._tuning.kernels import source_digest, sources_in
from kernelkit._tuning.results import Result
from kernelkit._tuning.settings import Settings
from kernelkit._tuning.trials import Trials


def _calls_only(candidate: Candidate, known: set[str], awaited: set[str], by_source: bool) -> bool:
    """It is stopped at the last of the `awaited` kernels, which is neither compiled nor launched."""
    strangers = []

    def hear(stamp: str) -> None:
        (name,) = sources_in([stamp]) if by_source else (stamp,)
        awaited.discard(name)
        if name not in known:
            strangers.append(name)
        if strangers or not awaited:
            raise Stop

    candidate.follow(hear)
    return not strangers


def _has_more_budget(result: Result, settings: Settings) -> bool:
    limits = (result.max_trials, settings.max_trials), (result.max_seconds, settings.max_seconds)
    return any(then is not None and (now is None or now > then) for then, now in limits)


def still_holds(result: Result, trials: Trials, identity: Identity, exact: str) -> bool:
    """Asks the winner, and one configuration for each other source that the function does not name itself."""
    space = trials.settings.space
    if any(index >= space.size for index in result.trials) or _has_more_budget(result, trials.settings):
        return False
    # With other sizes, the same source may well be specialised in other ways.
    by_source = exact != result.exact
    stamps = {stamp for entry in result.trials.values() for stamp in entry.kernels}
    known = sources_in(stamps) if by_source else stamps
    named = set(map(source_digest, identity.codes))
    unconfirmed = sources_in(stamps)
    for index in dict.fromkeys([*result.ranking, *result.trials]):
        kernels = result.trials[index].kernels
        is_first = bool(result.ranking) and index == result.ranking[0]
        if not (sources_in(kernels) & unconfirmed if is_first else (sources_in(kernels) & unconfirmed) - named):
            continue
        if trials.is_valid(index):
            if not _calls_only(
                trials.candidate(index), known, sources_in(kernels) if by_source else set(kernels), by_source
            ):
                return False
            unconfirmed -= sources_in(kernels)
    return True
