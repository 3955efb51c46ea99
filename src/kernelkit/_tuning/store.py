"""Tuning results on disk: one file each, beside the cache of compiled kernels but never evicted with it."""

from __future__ import annotations

import logging
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from kernelkit._runtime import cache, private_files
from kernelkit._runtime.disk_cache import locked
from kernelkit._tuning.kernels import digest
from kernelkit._tuning.results import Newer, Result, Unreadable, decode, encode

_log = logging.getLogger("kernelkit")
_MOST_WAIT_SECONDS = 1800  # for another process's tuning

_warned: set[Path] = set()


def folder() -> Path:
    return cache.directory() / "tuned"


def files() -> list[Path]:
    return sorted(folder().glob("*.json"))


def read(path: Path) -> list[Result]:
    """A stored result can waive the comparison with the reference, so it is trusted as a compiled kernel is."""
    try:
        if path.parent != folder():
            return decode(path.read_bytes())
        private_files.check_folder(path.parent)
        return decode(private_files.read(path))
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from error


def write(path: Path, results: list[Result]) -> None:
    """Whole or not at all. Raises an OSError, or Newer rather than replace a file of a later version."""
    try:
        read(path)
    except Newer:
        raise
    except Unreadable as problem:
        if isinstance(problem.__cause__, PermissionError):  # who knows what it holds
            raise problem.__cause__ from None
    temporary = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.partial")
    try:
        with open(temporary, "wb", opener=partial(os.open, mode=0o600 if path.parent == folder() else 0o666)) as file:
            file.write(encode(results))
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _warn_once(subject: Path, message: str) -> None:
    if subject not in _warned:
        _warned.add(subject)
        warnings.warn(f"{message}; this tuning result is kept in memory only", RuntimeWarning, stacklevel=2)


class Slot:
    """The place of one function's result for one key."""

    def __init__(self, function: str, identity: str, device: str, arguments: str) -> None:
        self._key = function, identity, device, arguments
        name = re.sub(r"\W+", "_", function.rpartition(".")[2], flags=re.ASCII)[:60]
        self.path = folder() / f"{name}-{digest(*self._key)}.json"
        self._is_locked = False

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held by one thread or process at a time, if the folder allows."""
        was_locked = self._is_locked
        with ExitStack() as stack:
            if not was_locked:
                with suppress(OSError):  # saving will say so
                    private_files.create_folder(self.path.parent)
                    stack.enter_context(locked(str(self.path.with_suffix(".lock")), _MOST_WAIT_SECONDS))
            self._is_locked = True
            try:
                yield
            finally:
                self._is_locked = was_locked

    def load(self) -> Result | None:
        try:
            found = read(self.path)
        except Unreadable as problem:
            if not isinstance(problem.__cause__, FileNotFoundError):
                _log.info("%s %s", self.path, problem)
            return None
        return next((r for r in found if (r.function, r.identity, r.device, r.arguments) == self._key), None)

    def save(self, result: Result) -> bool:
        """A result that cannot be stored is still good, so this only warns."""
        try:
            with self.lock():
                write(self.path, [result])
        except Newer as problem:
            _warn_once(self.path, f"{self.path} {problem}, so it is left alone")
        except OSError as error:
            _warn_once(self.path.parent, f"kernelkit cannot write to {self.path.parent} ({error.strerror or error})")
        else:
            return True
        return False
