"""`kernelkit tune`: lists, exports, imports and clears stored tuning results."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import kernelkit as kk
from kernelkit._cli.tables import print_table
from kernelkit._runtime.reports import show_time
from kernelkit._tuning import store
from kernelkit._tuning.results import Newer, Result, Unreadable
from kernelkit._tuning.space import spell


def _count(number: int) -> str:
    return f"{number} result{'s' * (number != 1)}"


def _is_picked(result: Result, pattern: str | None) -> bool:
    names = result.function, result.function.rpartition(".")[2]
    return pattern is None or any(fnmatchcase(name, pattern) for name in names)


def _note(path: Path, problem: Exception) -> None:
    print(f"kernelkit: {path} {problem}; it is left alone", file=sys.stderr)


def _stored(pattern: str | None) -> Iterator[tuple[Path, Result]]:
    for path in store.files():
        try:
            yield from ((path, result) for result in store.read(path) if _is_picked(result, pattern))
        except Unreadable as problem:
            _note(path, problem)


def show(pattern: str | None) -> bool:
    rows = []
    for _, result in _stored(pattern):
        best = result.trials[result.ranking[0]] if result.ranking else None
        winner = (spell(best.config), show_time(best.time or 0)) if best else (None, None)
        rows.append(
            (result.function, result.device, result.arguments, *winner, len(result.trials), result.created[:10])
        )
    if rows:
        columns = ["function", "device", "arguments", "best", "time>", "trials>", "tuned"]
        print_table(columns, sorted(rows, key=lambda row: row[:3]))
    print(f"{_count(len(rows))} in {store.folder()}")
    return True


def export(file: Path, pattern: str | None) -> bool:
    # What has been checked on this machine says nothing about another.
    results = [replace(result, checked=[]) for _, result in _stored(pattern)]
    if not results:
        raise kk.Error(f"there is no result{f' for {pattern!r}' * bool(pattern)} in {store.folder()} to export")
    try:
        store.write(file, results)
    except Newer as problem:
        raise kk.Error(f"{file} {problem}, so it is left alone") from None
    except (OSError, ValueError) as error:
        raise kk.Error(f"cannot write {file}: {getattr(error, 'strerror', error)}") from None
    print(f"exported {_count(len(results))} to {file}")
    return True


def import_(files: Sequence[Path]) -> bool:
    results = []
    for file in files:
        try:
            results += store.read(file)
        except Unreadable as problem:
            raise kk.Error(f"{file} {problem}; nothing was imported") from None
    count = 0
    for result in results:
        slot = store.Slot(result.function, result.identity, result.device, result.arguments)
        try:
            with slot.lock():
                store.write(slot.path, [replace(result, checked=[])])
            count += 1
        except Newer as problem:
            _note(slot.path, problem)
        except OSError as error:
            raise kk.Error(f"cannot write to {store.folder()}: {error.strerror}") from None
    print(f"imported {_count(count)} into {store.folder()}")
    return count == len(results)


def clear(pattern: str | None) -> bool:
    """Without a pattern, damaged files go too. Those of a later version never do."""
    count = 0
    for path in store.files():
        try:
            is_picked = any(_is_picked(result, pattern) for result in store.read(path))
        except Unreadable as problem:
            is_picked = pattern is None and not isinstance(problem, Newer)
            if not is_picked:
                _note(path, problem)
        try:
            for each in (path, path.with_suffix(".lock")) * is_picked:
                each.unlink(missing_ok=True)
        except OSError as error:
            raise kk.Error(f"cannot remove {path}: {error.strerror}") from None
        count += is_picked
    print(f"removed {_count(count)} from {store.folder()}")
    return True
