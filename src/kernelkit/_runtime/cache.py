"""Compiled kernels, in memory and on disk."""

from __future__ import annotations

import hashlib
import json
import logging
import warnings
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from kernelkit import _environment
from kernelkit._backends import base
from kernelkit._lang.unit import Unit
from kernelkit._runtime.disk_cache import DiskCache
from kernelkit._version import __version__
from kernelkit.errors import Error

_log = logging.getLogger("kernelkit")
_MOST_IN_MEMORY, _MOST_BYTES_IN_MEMORY = 256, 64 << 20
_TEXT = "text-"  # starts the keys of what is no compiled kernel
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class CacheInfo:
    entries: int  # compiled kernels on disk
    bytes: int
    hits: int  # in this process
    compiles: int
    directory: Path


class Built(NamedTuple):
    key: str
    artifact: base.Artifact
    from_cache: bool


_recent: OrderedDict[str, bytes] = OrderedDict()
_counts = {"hits": 0, "compiles": 0}
_warned: set[Path] = set()


@cache
def _default_directory() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("kernelkit")


def directory() -> Path:
    return _environment.cache_directory() or _default_directory()


def _disk() -> DiskCache:
    return DiskCache(directory())


def _warn(disk: DiskCache, error: OSError) -> None:
    if disk.folder not in _warned:
        _warned.add(disk.folder)
        warnings.warn(
            f"kernelkit cannot use its cache in {disk.folder} ({error.strerror or error}), so new kernels are kept "
            "in memory only; set KERNELKIT_CACHE_DIR to a folder of your own",
            RuntimeWarning,
            stacklevel=2,
        )


def _encode(artifact: base.Artifact) -> bytes:
    return json.dumps([artifact.kernels, artifact.variables, artifact.ptx]).encode() + b"\0" + artifact.binary


def _decode(data: bytes) -> base.Artifact:
    text, _, binary = data.partition(b"\0")
    kernels, variables, ptx = json.loads(text)
    return base.Artifact(
        binary,
        [base.CompiledKernel(*kernel) for kernel in kernels],
        {name: base.CompiledVariable(*variable) for name, variable in variables.items()},
        ptx,
    )


def _remember(key: str, data: bytes) -> None:
    _recent.pop(key, None)
    _recent[key] = data
    with suppress(KeyError):  # another thread is making room too
        while len(_recent) > _MOST_IN_MEMORY or sum(map(len, list(_recent.values()))) > _MOST_BYTES_IN_MEMORY:
            _recent.popitem(last=False)


def _find(key: str, disk: DiskCache, decode: Callable[[bytes], _Value]) -> _Value | None:
    if (data := _recent.get(key) or disk.read(key)) is None:
        return None
    try:
        value = decode(data)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        _log.info("the cache's entry %s has the right checksum, but is none of ours: %s", key, error)
        return None
    _remember(key, data)
    return value


@cache
def _own_code() -> str:
    """The version alone would not tell two installs from one repository apart."""
    package = Path(__file__).parent.parent
    files = sorted([*package.glob("_lang/**/*.py"), *package.glob("_backends/**/*.py")])
    files += [package / "_runtime" / name for name in ("cache.py", "metal_code.py")]  # they lay out the entries
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def warm_up() -> None:
    """Does ahead of time what the first look-up would have to."""
    _own_code()
    _disk()


def build(compiler: base.Compiler, unit: Unit, options: base.Options) -> Built:
    """Compiles only if no thread or process has, or is about to."""
    switches = options.fast_math, options.optimize, options.debug, compiler.own_flags(options)
    identity = __version__, _own_code(), compiler.identity(unit), switches, unit
    key = hashlib.sha256(repr(identity).encode()).hexdigest()
    with ExitStack() as stack:
        artifact, disk, writable = None, _disk(), False
        try:
            if (artifact := _find(key, disk, _decode)) is None:
                stack.enter_context(disk.building(key))
                artifact, writable = _find(key, disk, _decode), True
        except OSError as error:
            _warn(disk, error)
        if artifact is not None:
            _counts["hits"] += 1
            return Built(key, artifact, True)
        limit = _environment.cache_size()
        _log.debug("compiling %s for %s", ", ".join(kernel.expression for kernel in unit.kernels), compiler.target)
        artifact = compiler.compile(unit, options)
        _counts["compiles"] += 1
        _remember(key, data := _encode(artifact))
        try:
            if writable:
                disk.write(key, data, limit)
        except OSError as error:
            _warn(disk, error)
        return Built(key, artifact, False)


def _text_key(identity: object) -> str:
    return _TEXT + hashlib.sha256(repr((__version__, _own_code(), identity)).encode()).hexdigest()


def recall(identity: object) -> Any:
    """What `keep` stored under the same `repr`, or None."""
    key, disk = _text_key(identity), _disk()
    try:
        return _find(key, disk, json.loads)
    except OSError as error:
        _warn(disk, error)
        return None


def keep(identity: object, value: object) -> Any:
    """Stores a step on the way to a compile, such as a translation, as JSON. Returns it as `recall` will."""
    key, disk = _text_key(identity), _disk()
    _remember(key, data := json.dumps(value).encode())
    try:
        disk.create()
        disk.write(key, data, _environment.cache_size())
    except OSError as error:
        _warn(disk, error)
    return json.loads(data)


def info() -> CacheInfo:
    disk = _disk()
    sizes = disk.sizes()
    entries = sum(not key.startswith(_TEXT) for key in sizes)
    return CacheInfo(entries, sum(sizes.values()), _counts["hits"], _counts["compiles"], disk.folder.parent)


def clear() -> None:
    _recent.clear()
    disk = _disk()
    try:
        disk.clear()
    except OSError as error:
        raise Error(f"cannot clear the cache: {error.filename or disk.folder}: {error.strerror}") from None
