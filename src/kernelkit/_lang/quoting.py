"""A line of source under an error, with a caret."""

from __future__ import annotations

_WIDEST = 160


def printable(text: str) -> str:
    """Of the same length. A terminal would obey control characters, and tabs have no fixed width."""
    return "".join(each if each.isprintable() else " " if each.isspace() else "?" for each in text)


def _width(text: str) -> int:
    import unicodedata

    return sum(0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


def quote(line: str, column: int | None = None) -> str:
    """Two lines, to follow a message. `column` counts from 0; without one, the whole line is marked."""
    start, stop = len(line) - len(line.lstrip()), len(line.rstrip())
    if start >= stop:
        return ""
    place = start if column is None else min(max(column, start), stop)
    left = max(start, min(place - _WIDEST // 2, stop - _WIDEST))
    right = min(stop, left + _WIDEST)
    before = "..." * (left > start) + printable(line[left:place])
    after = printable(line[place:right]) + "..." * (right < stop)
    mark = "^" if column is not None else "^".ljust(_width(after), "~")
    return f"\n    {before}{after}\n    {' ' * _width(before)}{mark}"
