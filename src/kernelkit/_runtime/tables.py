"""A report's table, as text and as HTML for notebooks."""

from __future__ import annotations

import html
from collections.abc import Collection, Sequence
from typing import NamedTuple

from kernelkit._lang.quoting import printable

_MOST_HTML_ROWS = 200  # a notebook stores and lays out every one


def _escaped(text: str) -> str:
    # A notebook takes what stands between two dollar signs for a formula, unless an element parts them.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Collection[int]  # these columns are set to the right
    above: Sequence[str] = ()
    below: Sequence[str] = ()

    def text(self) -> str:
        rows = [list(map(printable, row)) for row in (self.columns, *self.rows)] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        pads = [str.rjust if number in self.numeric else str.ljust for number in range(len(widths))]
        lines = [
            "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)) for row in rows
        ]
        return "\n".join([*map(printable, self.above), *map(str.rstrip, lines), *self.below])

    def _html_row(self, tag: str, row: Sequence[str]) -> str:
        cells = (
            f'<{tag} style="text-align: {"right" if number in self.numeric else "left"}">{_escaped(cell)}</{tag}>'
            for number, cell in enumerate(row)
        )
        return f"<tr>{''.join(cells)}</tr>"

    def html(self) -> str:
        body = "\n".join(self._html_row("td", row) for row in self.rows[:_MOST_HTML_ROWS])
        table = f"<table>\n<thead>{self._html_row('th', self.columns)}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"
        hidden = len(self.rows) - _MOST_HTML_ROWS
        notes = [f"{hidden:,} more; print() shows them all"] * (hidden > 0) + list(self.below)
        above, below = ([f"<div>{_escaped(line)}</div>" for line in lines] for lines in (self.above, notes))
        return "\n".join([*above, *[table] * bool(self.rows), *below])
