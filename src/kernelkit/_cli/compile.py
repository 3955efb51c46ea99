"""`kernelkit compile`."""

from __future__ import annotations

import os
import runpy
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import chdir, suppress
from pathlib import Path

import kernelkit as kk
from kernelkit._backends import base
from kernelkit._cli import check
from kernelkit._cli.tables import print_table
from kernelkit._runtime import cache, instances, lints, targets
from kernelkit._runtime.disk_cache import DiskCache
from kernelkit._runtime.recipe import Build, Recipe

_Instance = tuple[Recipe, Mapping[str, str]]  # with its deduced types
_Compilers = dict[str, base.Compiler]  # by the names of their targets
_Job = tuple[_Instance, base.Compiler]


def _is_script(path: Path) -> bool:
    return path.suffix == ".py"


def _launched_by(script: Path) -> list[_Instance]:
    if not script.is_file():
        raise kk.ArgumentError(f"there is no file {script}")
    found: list[_Instance] = []

    def hear(recipe: Recipe, compiler: base.Compiler, deduced: Mapping[str, str]) -> None:
        # What this device refuses, a GPU may run. What does not compile is left to the script, as to a tuner's trial.
        with suppress(kk.UnsupportedError):
            recipe.build(compiler, deduced)
        found.append((recipe, deduced))

    argv, path = sys.argv, sys.path
    sys.argv, sys.path = [str(script)], [str(script.resolve().parent), *path]
    instances.build_listeners.append(hear)
    try:
        with chdir("."):  # the script may go elsewhere
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise
    finally:
        instances.build_listeners.pop()
        sys.argv, sys.path = argv, path
    return found


def _jobs_of_script(script: Path, compilers: _Compilers) -> list[_Job]:
    launched = _launched_by(script)
    jobs = [(each, compiler) for compiler in compilers.values() for each in launched if each[0].code.suits(compiler)]
    if not jobs:
        raise kk.KernelNotFound(f"{script} launched no kernel that suits {' or '.join(compilers)}")
    return jobs


def _jobs_of_source(path: Path, compilers: _Compilers, options: Namespace) -> list[_Job]:
    given = {"language": options.language, "signature": options.signature, "include_dirs": options.include_dirs}
    given["defines"] = check.defines_in(options)
    program, jobs = kk.program(path, **given), list[_Job]()
    templates: dict[str, None] = {}
    for target, compiler in compilers.items():
        if not program._code.suits(compiler):
            continue
        for name, is_concrete in check.kernels_in(program, options.kernel, target, path).items():
            if is_concrete:
                # A program's module and a single kernel's are different entries.
                kernels = program[name], kk.kernel(path, name, **given)
                jobs += [((kernel._instances._recipe, {}), compiler) for kernel in kernels]
            else:
                templates[name] = None
    for name in templates:
        print(f"{path}: the template {name} is left out; name an instance with --kernel", file=sys.stderr)
    if not jobs:
        raise kk.KernelNotFound(f"{path} has no kernel to compile for {' or '.join(compilers)}")
    return jobs


def _builds(instance: _Instance, compiler: base.Compiler) -> Iterator[Build]:
    recipe, deduced = instance
    yield (build := recipe.build(compiler, deduced))
    build.check_supported(compiler.target)
    lints.check(recipe, compiler, deduced, build)
    if build.unit.metal and build.unit.metal.assumes_no_overlap:
        yield recipe.build(compiler, deduced, may_overlap=True)


def _check_stored(keys: set[str]) -> None:
    """A launch gets by without the cache, but here it is the whole purpose."""
    disk, missing = DiskCache(cache.directory()), keys
    with suppress(OSError):
        missing = {key for key in keys if disk.read(key) is None}
    if missing:
        raise kk.Error(
            f"{len(missing)} of {len(keys)} entries are not in {cache.directory()}; "
            "KERNELKIT_CACHE_DIR must name a folder of your own, and KERNELKIT_CACHE_SIZE must leave room"
        )


def _refuse_idle_flags(options: Namespace) -> None:
    flags = {"-I": options.include_dirs, "-D": options.defines, "--kernel": options.kernel}
    flags |= {"--language": options.language, "--signature": options.signature}
    if all(map(_is_script, options.files)) and (given := [flag for flag, value in flags.items() if value]):
        raise kk.ArgumentError(f"{given[0]} is for source files; a script gives its kernels their options itself")


def run(options: Namespace) -> bool:
    _refuse_idle_flags(options)
    for name in options.architectures:
        check.check_arch(name)
    names = list(map(targets.of_card, options.architectures)) or list(map(str, kk.devices()))
    compilers = {name: targets.compiler_for(name) for name in names}
    jobs: list[_Job] = []
    # A path is part of the cache's key, and libraries make theirs from `__file__`.
    for path in (Path(os.path.abspath(file)) for file in options.files):
        jobs += _jobs_of_script(path, compilers) if _is_script(path) else _jobs_of_source(path, compilers, options)
    rows, keys, errors = [], set(), []
    for instance, compiler in jobs:
        try:
            for build in _builds(instance, compiler):
                keys.add(build.built.key)
            rows.append((instance[0].code.source.name, build.name, compiler.target))
        except kk.Error as error:
            errors.append(error)
    if rows:
        print_table(["file", "kernel", "target"], list(dict.fromkeys(rows)))
    for message in dict.fromkeys(map(str, errors)):
        print(message, file=sys.stderr)
    _check_stored(keys)
    print(f"{len(keys)} {'entry is' if len(keys) == 1 else 'entries are'} in {cache.directory()}")
    # No cache could help a kernel that a target refuses, and `first_of` expects some.
    return bool(rows) and all(isinstance(error, kk.UnsupportedError) for error in errors)
