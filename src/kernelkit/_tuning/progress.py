"""A progress bar, on a terminal only."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_REFRESH_SECONDS = 0.1

Show = Callable[[float, str], None]  # takes the share that is done, and a note

_showing = threading.Lock()  # a terminal has room for one


@contextmanager
def progress_bar(title: str) -> Iterator[Show]:
    if not (getattr(sys.stderr, "isatty", bool)() and _showing.acquire(blocking=False)):
        yield lambda share, note: None
        return
    try:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        title_column, note_column = (TextColumn(f"{{task.{f}}}", markup=False) for f in ("description", "fields[note]"))
        columns = title_column, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), note_column
        # A thread that redraws would take the GIL in the middle of a sample.
        bar = Progress(
            *columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
        )
        task, drawn = bar.add_task(title, total=1, note=""), 0.0

        def show(share: float, note: str) -> None:
            nonlocal drawn
            bar.update(task, completed=share, note=note)
            if time.monotonic() > drawn + _REFRESH_SECONDS:
                drawn = time.monotonic()
                bar.refresh()

        with bar:
            yield show
    finally:
        _showing.release()
