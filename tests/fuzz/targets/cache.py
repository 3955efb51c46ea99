"""The cache's folder after any damage. Three bytes choose a file and what happens to it; the rest is content."""

import hashlib
import os
import shutil
import warnings
from unittest import mock

import kernelkit as kk
from kernelkit._backends import base
from kernelkit._lang.unit import Unit
from kernelkit._runtime import cache

_UNIT = Unit("text", (), (), (), (), (), {}, frozenset(), frozenset(), {})
_ARTIFACT = base.Artifact(
    b"\0binary", [base.CompiledKernel("f", [], 1024, 0)], {"v": base.CompiledVariable("v", {"size": 4})}, "ptx"
)
_LIMIT = 4096


class _Compiler:
    target = "fuzz"

    def own_flags(self, options):
        return ()

    def identity(self, unit):
        return self.target

    def compile(self, unit, options):
        return _ARTIFACT


def _splice(path, place, content):
    old = path.read_bytes() if path.is_file() else b""
    _replace(path, place, old[:place] + content + old[place + len(content) :])


def _cut(path, place, content):
    _replace(path, place, path.read_bytes()[:place] if path.is_file() else b"")


def _replace(path, place, content):
    _remove(path, place, content)
    path.write_bytes(content)
    path.chmod(0o600)


def _reseal(path, place, content):
    """With a checksum that fits, as another program of the user's could write it."""
    _replace(path, place, hashlib.sha256(path.stem.encode() + content).digest() + content)


def _remove(path, place, content):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def _swap_kind(path, place, content):
    _remove(path, place, content)
    makers = (os.mkdir, os.mkfifo, lambda path: path.symlink_to(path), lambda path: path.symlink_to("../absent"))
    makers[place % len(makers)](path)


_HARMS = (_splice, _cut, _replace, _reseal, _remove, _swap_kind)


def seeds():
    contents = (cache._encode(_ARTIFACT), b'["kept", 1]', b"99999999", b"")
    return [bytes([file, harm, 33]) + each for file in range(4) for harm in range(len(_HARMS)) for each in contents]


def mutate(data, generator):
    place = generator.randrange(len(data) + 1) if generator.random() < 0.6 else generator.randrange(3)
    new = generator.choice((generator.randbytes(1), b"", b"null", b"[]", b"{}", b"0", b"[" * 2000, b"9" * 5000))
    return data[:place] + new + data[place + generator.choice((1, 1, 3)) :]


def _use():
    """As a new process would."""
    cache._recent.clear()
    built, kept = cache.build(_Compiler(), _UNIT, base.Options()), cache.recall("step")
    return built, kept or cache.keep("step", ["kept", 1])


def check(data, folder):
    file, harm, place = data[:3].ljust(3, b"\0")
    harm, root = _HARMS[harm % len(_HARMS)], folder / "damaged"
    shutil.rmtree(root, ignore_errors=True)
    environment = {"KERNELKIT_CACHE_DIR": str(root), "KERNELKIT_CACHE_SIZE": str(_LIMIT)}
    with mock.patch.dict(os.environ, environment), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        first, _ = _use()
        files = root / "compiled"
        paths = [*sorted(files.glob("*.kernel")), files / "size", files / f"{first.key}.lock"]
        harm(path := paths[file % len(paths)], place, data[3:])
        if path.suffix != ".kernel":
            paths[0].unlink()  # only a miss reads the others
        built, kept = _use()
        if harm is not _reseal:
            assert (built.artifact, kept) == (_ARTIFACT, ["kept", 1])
        if harm is not _swap_kind:
            assert _use()[0].from_cache
        try:
            kk.cache.clear()
            assert kk.cache.info().entries == 0
        except kk.Error as error:
            assert harm is _swap_kind and (path.name in str(error) or path.is_fifo())
    return built.from_cache
