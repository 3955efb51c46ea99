"""Whose files the cache and the tuner's store load."""

import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import kernelkit as kk
from kernelkit._runtime import cache, private_files

SOURCE = "kernel void seven(device int* out) { *out = 7; }"
STRANGER = 54321
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


def fill(x, *, way):
    x[:] = 1


def loaded():
    """Whether a new process would take a kernel and a tuning result from the folder, and its warnings."""
    cache._recent.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel = kk.kernel(SOURCE).compile("sm_90").from_cache
        result = kk.autotune({"way": [1]})(fill).tune(np.zeros(1)).from_cache
    return kernel, result, [str(each.message) for each in caught]


@pytest.fixture
def filled(cache_dir):
    mask = os.umask(0)
    try:
        assert loaded() == (False, False, [])
    finally:
        os.umask(mask)
    return cache_dir


def test_all_is_private_whatever_the_umask(filled):
    assert {path.stat().st_mode & 0o777 for path in (filled, *filled.rglob("*"))} == {0o700, 0o600}
    assert loaded() == (True, True, [])


@pytest.mark.parametrize("change", ["others", "group", pytest.param("owner", marks=needs_root)])
@pytest.mark.parametrize("folder", ["", "compiled", "tuned"])
def test_a_folder_that_others_can_write_is_neither_read_nor_written(filled, folder, change, monkeypatch):
    monkeypatch.setattr(private_files, "_is_own_group", lambda group: False)
    path = filled / folder
    os.chown(path, STRANGER, -1) if change == "owner" else path.chmod(0o707 if change == "others" else 0o770)
    before = {each: each.stat().st_ino for each in path.rglob("*")}
    kernel, result, messages = loaded()
    assert (kernel, result) == (folder == "tuned", folder == "compiled")
    assert len(messages) == (1 if folder else 2) and all(f"other users can write to {path}" in m for m in messages)
    assert {each: each.stat().st_ino for each in path.rglob("*")} == before


@pytest.mark.parametrize("change", ["mode", pytest.param("owner", marks=needs_root)])
def test_nor_is_such_a_file_read(filled, change):
    for path in filled.rglob("*"):
        if path.is_dir():
            path.chmod(0o755)
        else:
            os.chown(path, STRANGER, -1) if change == "owner" else path.chmod(0o666)
    kernel, result, (message,) = loaded()
    assert not kernel and not result and "other users can write to" in message


def test_what_others_cannot_reach_or_replace_is_read(filled):
    filled.chmod(0o1777)
    for path in filled.glob("*/*"):
        path.chmod(0o664)
    assert loaded() == (True, True, [])


@needs_root
def test_a_group_counts_as_others_unless_it_is_the_users_own(filled):
    filled.chmod(0o775)
    assert loaded() == (True, True, [])
    os.chown(filled, -1, STRANGER)
    assert loaded()[:2] == (False, False)


@needs_root
def test_a_read_only_cache_that_root_filled_serves_another_user(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are closed to others
        monkeypatch.setenv("KERNELKIT_CACHE_DIR", folder)
        cache._recent.clear()
        assert [loaded()[:2], loaded()[:2]] == [(False, False), (True, True)]
        for path in (Path(folder), *Path(folder).rglob("*")):
            path.chmod(0o555 if path.is_dir() else 0o444)
        os.seteuid(STRANGER)
        try:
            outcome = loaded()
        finally:
            os.seteuid(0)
    assert outcome == (True, True, [])


def test_a_pipe_in_place_of_a_file_is_damage(filled):
    for path in [*filled.rglob("*.kernel"), *filled.rglob("*.json")]:
        path.unlink()
        os.mkfifo(path)
    assert [loaded(), loaded()] == [(False, False, []), (True, True, [])]


def test_clearing_writes_through_no_link(filled, tmp_path):
    (other := tmp_path / "other").write_text("untouched")
    (filled / "compiled" / "size").unlink()
    (filled / "compiled" / "size").symlink_to(other)
    with pytest.raises(kk.Error, match="size"):
        kk.cache.clear()
    assert other.read_text() == "untouched"
