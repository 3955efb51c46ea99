"""A bounded folder of checksummed files that many processes share.

An entry appears by one atomic rename. Locks are `flock`s, which end with their process.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kernelkit._runtime import private_files

_SUFFIX = ".kernel"
_STALE_SECONDS = 3600
# A holder that is stopped or stuck must not stop everybody else for good.
_MOST_WAIT_SECONDS = 120


@contextmanager
def locked(path: str, patience: float | None = None) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        deadline, pause = time.monotonic() + (patience or _MOST_WAIT_SECONDS), 0.0005
        while time.monotonic() < deadline:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(pause := min(2 * pause, 0.02))
            except OSError:
                break  # a file system without locks: the renames still keep entries whole
        yield descriptor
    finally:
        # Explicitly, since a forked child shares the descriptor.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


class DiskCache:
    """Methods that write raise OSError when they cannot."""

    def __init__(self, root: Path) -> None:
        self.folder = root / "compiled"

    def _path(self, name: str) -> str:
        # Not a Path: those intern their parts, which Python 3.12 never frees.
        return os.path.join(self.folder, name)

    def read(self, key: str) -> bytes | None:
        """None for an entry that is missing, damaged or not private. Raises if the folder is not private."""
        private_files.check_folder(self.folder)
        path = self._path(key + _SUFFIX)
        try:
            data = private_files.read(path)
        except OSError:
            return None
        if data[:32] != hashlib.sha256(key.encode() + data[32:]).digest():
            return None
        with suppress(OSError):
            os.utime(path)  # eviction goes by this
        return data[32:]

    def create(self) -> None:
        private_files.create_folder(self.folder)

    @contextmanager
    def building(self, key: str) -> Iterator[None]:
        """Held by one process or thread at a time for each key."""
        self.create()
        path = self._path(f"{key}.lock")
        with locked(path):
            try:
                yield
            finally:
                with suppress(OSError):
                    os.unlink(path)

    def write(self, key: str, data: bytes, limit: int) -> None:
        data = hashlib.sha256(key.encode() + data).digest() + data
        if len(data) > limit:
            return
        temporary = self._path(f"{key}.{os.getpid()}.{threading.get_ident()}.partial")
        try:
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.write(data)
            # The ledger keeps the total, so that the folder is listed only when something has to go.
            with locked(self._path("size")) as ledger:
                recorded = os.pread(ledger, 32, 0).strip()
                total = int(recorded) + len(data) if recorded.isdigit() else None
                if total is None or total > limit:
                    total = self._evict(limit - len(data), (limit - len(data)) * 9 // 10) + len(data)
                os.pwrite(ledger, b"%-32d" % total, 0)
                os.replace(temporary, self._path(key + _SUFFIX))
        finally:
            with suppress(OSError):
                os.unlink(temporary)

    def _files(self) -> Iterator[tuple[str, os.stat_result]]:
        with suppress(OSError), os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    if not entry.is_dir(follow_symlinks=False):
                        yield entry.path, entry.stat(follow_symlinks=False)

    def sizes(self) -> dict[str, int]:
        return {os.path.basename(path): status.st_size for path, status in self._files() if path.endswith(_SUFFIX)}

    def _evict(self, limit: int, goal: int) -> int:
        """Past `limit`, removes the least recently used entries down to `goal`. Returns the bytes left."""
        entries = []
        for path, status in self._files():
            if path.endswith(_SUFFIX):
                entries.append((status.st_mtime_ns, status.st_size, path))
            elif path.endswith((".partial", ".lock")) and status.st_mtime < time.time() - _STALE_SECONDS:
                _remove(path)
        total = sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries) if total > limit else ():
            if total <= goal:
                break
            _remove(path)
            total -= size
        return total

    def clear(self) -> None:
        if self.folder.is_dir():
            with locked(self._path("size")) as ledger:
                os.pwrite(ledger, b"%-32d" % self._evict(-1, -1), 0)
