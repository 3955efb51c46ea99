"""A tuning result, and its form in a file. docs/tuning.md describes that form, which every later release must read."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from kernelkit._version import __version__

FORMAT, VERSION = "kernelkit tuning results", 1
STATUSES = ("ok", "wrong", "failed", "skipped")


class Unreadable(Exception):
    """Its message can follow the name of the file."""


class Newer(Unreadable):
    """The file is of a later version, and must be left as it is."""


@dataclass
class Entry:
    """One configuration's trial."""

    index: int
    config: dict[str, str]
    status: str
    time: float | None = None
    reason: str = ""
    kernels: list[str] = field(default_factory=list)
    faulted: bool = False


@dataclass
class Result:
    function: str
    identity: str
    device: str
    arguments: str
    exact: str  # of the call that was tuned
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    kernelkit: str = __version__
    max_trials: int | None = None  # the budget, if that ended the search
    max_seconds: float | None = None
    trials: dict[int, Entry] = field(default_factory=dict)
    ranking: list[int] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)


def _as_text(text: str) -> str:
    """JSON can spell half of a surrogate pair, which cannot be printed."""
    return text.encode(errors="backslashreplace").decode()


def _field(record: object, name: str, *kinds: type, of: type | None = None) -> Any:
    if not isinstance(record, dict) or name not in record:
        raise Unreadable(f"is damaged: the field {name!r} is missing")
    value = record[name]
    parts = () if of is None or type(value) not in kinds else value.values() if isinstance(value, dict) else value
    if type(value) not in kinds or any(type(part) is not of for part in parts):
        raise Unreadable(f"is damaged: the field {name!r} cannot be {value!r:.40}")
    if isinstance(value, dict):
        return {_as_text(key): _as_text(part) for key, part in value.items()}
    return _as_text(value) if isinstance(value, str) else value


def _entry(record: object) -> Entry:
    entry = Entry(
        _field(record, "index", int),
        _field(record, "config", dict, of=str),
        _field(record, "status", str),
        _field(record, "time", float, int, type(None)),
        _field(record, "reason", str),
        _field(record, "kernels", list, of=str),
        _field(record, "faulted", bool),
    )
    is_timed = entry.time is not None and 0 <= entry.time < 1e9 and math.isfinite(entry.time)
    if (
        entry.index < 0
        or entry.status not in STATUSES
        or not (is_timed if entry.status == "ok" else entry.time is None)
    ):
        raise Unreadable(f"is damaged: the trial {entry.index} cannot be {entry.status!r} with the time {entry.time}")
    return entry


def _result(record: object) -> Result:
    names = "function", "identity", "device", "arguments", "exact", "created", "kernelkit"
    result = Result(
        **{name: _field(record, name, str) for name in names},
        max_trials=_field(record, "max_trials", int, type(None)),
        max_seconds=_field(record, "max_seconds", float, int, type(None)),
        trials={entry.index: entry for entry in map(_entry, _field(record, "trials", list))},
        ranking=_field(record, "ranking", list, of=int),
        checked=_field(record, "checked", list, of=str),
    )
    if result.max_seconds is not None and not result.max_seconds >= 0:  # NaN too
        raise Unreadable(f"is damaged: the field 'max_seconds' cannot be {result.max_seconds!r:.40}")
    if sorted(result.ranking) != sorted(index for index, entry in result.trials.items() if entry.status == "ok"):
        raise Unreadable("is damaged: a ranking does not list just the trials that are ok")
    return result


def decode(data: bytes) -> list[Result]:
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"is damaged: it is not JSON ({error})") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise Unreadable(f"is not a file of {FORMAT}")
    if (version := _field(content, "version", int)) > VERSION:
        raise Newer(f"has version {version} of the format, and this kernelkit reads up to {VERSION}")
    if version < 1:
        raise Unreadable(f"is damaged: there is no version {version}")
    return list(map(_result, _field(content, "results", list)))


def encode(results: Iterable[Result]) -> bytes:
    records = [vars(result) | {"trials": list(map(vars, result.trials.values()))} for result in results]
    return json.dumps({"format": FORMAT, "version": VERSION, "results": records}, indent=1).encode() + b"\n"
