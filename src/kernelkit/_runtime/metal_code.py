"""A Metal source, read and translated only as far as the cache does not already have the answer."""

from __future__ import annotations

import hashlib
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelkit._backends import base
from kernelkit._lang.bundle import includes_for
from kernelkit._lang.includes import digest_of_folders
from kernelkit._lang.metal.catalog import MACROS, Catalog, Interface, Request
from kernelkit._lang.metal.vocabulary import in_metal
from kernelkit._lang.source import Source
from kernelkit._lang.unit import Unit, UnitKernel, labelled
from kernelkit._runtime import cache
from kernelkit._runtime.options import Settings
from kernelkit.errors import CompileError, UnsupportedError

if TYPE_CHECKING:
    from kernelkit._lang.metal.reach import Graph
    from kernelkit._lang.types import Description

_log = logging.getLogger("kernelkit")


def _digest(source: Source | None) -> str | None:
    return None if source is None else hashlib.sha256(source.text.encode()).hexdigest()


class MetalCode:
    def __init__(self, source: Source, settings: Settings, reader: base.Compiler | None) -> None:
        """The `reader` is a compiler that takes Metal itself; without one, the source is translated."""
        self._source, self._settings, self._is_translated = source, settings, reader is None
        self._macros = dict(reader.macros if reader else MACROS)
        if settings.options.fast_math:
            self._macros["__FAST_MATH__"] = "1"
        self._defines = {name: in_metal(text) for name, text in settings.defines.items()}
        self._includes = includes_for(source, settings.include_dirs)
        self._files: dict[str, str | None] = {}  # the digest of what each search for a header found
        self._catalog: Catalog | None = None
        self._locks: dict[int, threading.RLock] = {}  # by process, since a fork may inherit one that is held

    @contextmanager
    def _bounded(self) -> Iterator[None]:
        """Around all reading and translating. Their tables fill as they go, so one thread does it at a time."""
        try:
            with self._locks.setdefault(os.getpid(), threading.RLock()):
                yield
        except RecursionError:
            raise CompileError(f"{self._source.name} is nested too deeply", file=self._source.name) from None

    @cached_property
    def _graph(self) -> Graph:
        from kernelkit._lang.metal.library import Library
        from kernelkit._lang.metal.reach import Graph

        _log.debug("reading %s", self._source.name)
        with self._bounded():
            return Graph(Library(self._source, self._includes, self._macros, self._defines))

    @cached_property
    def _identity(self) -> object:
        source, folders = self._source, self._settings.include_dirs
        inputs = _digest(source), source.name, source.path, folders, self._macros, self._defines
        return *inputs, self._is_translated, digest_of_folders("metal")

    @property
    def catalog(self) -> Catalog:
        if self._catalog is None:
            with self._bounded():
                self._catalog = self._catalog or self._read_catalog()
        return self._catalog

    def _read_catalog(self) -> Catalog:
        if (stored := cache.recall(self._identity)) is not None:
            files, catalog = stored
            if all(_digest(self._includes.look_at(Path(path))) == digest for path, digest in files.items()):
                self._files = files
                return Catalog.from_json(catalog)
            self._includes = includes_for(self._source, self._settings.include_dirs)
        from kernelkit._lang.metal.listing import catalog_of

        catalog = catalog_of(self._graph.library)
        self._files = {path: _digest(found) for path, found in self._includes.looked_at.items()}
        cache.keep(self._identity, [self._files, catalog])
        return catalog

    def unit(self, request: Request, ask_compiler: Callable[[], list[tuple[str, Description]]]) -> Unit:
        """`ask_compiler` gives the parameters of the translated kernel, for a reader that cannot tell them."""
        catalog = self.catalog
        identity = self._identity, self._files, request
        if (stored := cache.recall(identity)) is None:
            from kernelkit._lang.metal.target import Target

            _log.debug("translating %s", request.entry)
            with self._bounded():
                target = Target(self._graph, catalog, request)
                if self._is_translated:
                    from kernelkit._lang.metal.translation import translate

                    unit = translate(target)
                else:
                    from kernelkit._lang.metal.apple import native_unit

                    interface = target.interface._replace(assumes_no_overlap=False)
                    unit = native_unit(self._graph.library, catalog, request, interface, ask_compiler)
            sets = sorted(unit.words), sorted(unit.system_headers)
            # By way of JSON, so that the compile's key is the same now and later.
            stored = cache.keep(
                identity, [unit.text, unit.kernels[0], unit.fields, unit.struct_fields, *sets, unit.metal]
            )
        return self._restored(*stored)

    def whole_translation(self) -> tuple[str, list[UnsupportedError]]:
        """Of all the source's kernels in one text, with templates left open; and why any are missing from it."""
        from kernelkit._lang.metal.target import Target
        from kernelkit._lang.metal.translation import translate

        targets, refusals = [], []
        names = {entry.definition: name for name, entry in self.catalog.entries.items()}
        with self._bounded():
            for name in names.values():
                try:
                    targets.append(Target(self._graph, self.catalog, Request(name, [], {}, {})))
                except UnsupportedError as refusal:
                    refusals.append(refusal)
            specialisations = [kernel for each in targets for kernel in each.kernels[1:]]
            targets = [each for each in targets if each.kernel not in specialisations]
            return translate(*targets).text if targets else "", refusals

    def _restored(
        self, text: str, kernel: Any, fields: Any, classes: Any, words: Any, headers: Any, metal: Any
    ) -> Unit:
        return Unit(
            text=text,
            headers=(),
            kernels=(UnitKernel(kernel[0], kernel[1], tuple(kernel[2]), kernel[3]),),
            variables=(),
            fields=tuple(fields),
            shadowed_fields=(),
            struct_fields=classes,
            words=frozenset(words),
            system_headers=frozenset(headers),
            sources=labelled(dict.fromkeys([self._source, *filter(None, self._includes.looked_at.values())])),
            metal=Interface(*metal),
        )
