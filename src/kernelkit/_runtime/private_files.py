"""The files of the cache decide what code a process runs, so only their user and root may be able to write them."""

from __future__ import annotations

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


def _check(path: str | Path, status: os.stat_result, write_bits: int) -> None:
    if status.st_uid not in (0, os.geteuid()):
        raise PermissionError(errno.EACCES, f"other users can write to {path}, which belongs to user {status.st_uid}")
    if status.st_mode & write_bits:
        raise PermissionError(errno.EACCES, f"other users can write to {path}; `chmod go-w` makes it private")


def _is_own_group(group: int) -> bool:
    """Many systems give each user a group of the same name, and then make new folders writable for it."""
    import grp
    import pwd

    try:
        user, found = pwd.getpwuid(os.geteuid()), grp.getgrgid(group)
    except KeyError:
        return False
    return group == user.pw_gid and {found.gr_name, *found.gr_mem} == {user.pw_name}


def check_folder(folder: Path) -> None:
    """Of a folder in the cache's own, and of that. Raises a PermissionError; one that is absent passes."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = folder.parent.stat()
        # In a sticky folder, such as /tmp, nobody can move or replace what is another's.
        write_bits = 0 if status.st_mode & stat.S_ISVTX else _OTHERS_WRITE
        if status.st_mode & write_bits == stat.S_IWGRP and _is_own_group(status.st_gid):
            write_bits = 0
        _check(folder.parent, status, write_bits)
        _check(folder, folder.stat(), _OTHERS_WRITE)


def create_folder(folder: Path) -> None:
    check_folder(folder)
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    check_folder(folder)  # somebody may have been quicker


def read(path: str | Path) -> bytes:
    """Judges the file that it has opened, so nothing is gained by swapping a folder after its check."""
    # Opening a pipe would otherwise wait for a writer.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "it is no regular file")
        # A lax umask does no harm in a folder that others cannot enter.
        is_hidden = status.st_mode & _OTHERS_WRITE and not os.stat(os.path.dirname(path)).st_mode & 0o011
        _check(path, status, 0 if is_hidden else _OTHERS_WRITE)
        return file.read()
