"""A source with its options and headers, as the JSON that a pickle carries."""

from __future__ import annotations

import json
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelkit._backends.base import Options
from kernelkit._lang.bundle import BundledSource, Files, gather
from kernelkit._lang.source import Source
from kernelkit._runtime.code import Code
from kernelkit._runtime.modules import Modules
from kernelkit._runtime.options import Settings
from kernelkit.errors import Error

# An engine pickles a kernel again for each task.
_texts: weakref.WeakKeyDictionary[Code, str] = weakref.WeakKeyDictionary()


def _includer(code: Code) -> Code:
    """PTX has no includes, but its signature may."""
    return code.declarations if code.settings.language == "ptx" else code


def _files_of(code: Code) -> Files:
    if isinstance(code.source, BundledSource):
        return code.source.files
    # Pickling counts as a use, so that both sides keep the same headers even if the files are edited afterwards.
    with suppress(Error):  # a launch will report it
        _ = code.metal().catalog if code.settings.language == "metal" else code.document()
    earlier = [each._includes for _, each in code._documents] + [each._includes for each in code._metal.copy().values()]
    read = {path: found for each in reversed(earlier) for path, found in each.looked_at.copy().items()}
    macros = [*code.settings.defines.values(), *code.settings.options.flags, *code.settings.options.cpu_flags]
    return gather(code.source, code.settings.include_dirs, macros, read)


def _encode(code: Code) -> str:
    files, settings = _files_of(_includer(code)), code.settings
    # A header that several paths lead to stays one, for `#pragma once`.
    numbers = {each: number for number, each in enumerate(dict.fromkeys([code.source, *filter(None, files.values())]))}
    record = {
        "sources": [(each.text, each.name, each.path and str(each.path)) for each in numbers],
        "files": {path: found and numbers[found] for path, found in files.items()},
        "settings": settings._replace(lints=dict(settings.lints))._asdict(),
        "is_program": code._is_program,
    }
    return json.dumps(record, default=str)


def encode(code: Code) -> str:
    return _texts.get(code) or _texts.setdefault(code, _encode(code))


def _settings(fields: dict[str, Any]) -> Settings:
    options = Options._make(tuple(value) if isinstance(value, list) else value for value in fields["options"])
    return Settings(**fields)._replace(include_dirs=tuple(map(Path, fields["include_dirs"])), options=options)


def decode(text: str, share: Callable[[Modules], Modules]) -> Code:
    """`share` may put the modules of a related code in the place of new ones."""
    record = json.loads(text)
    sources = [Source(content, name, path and Path(path)) for content, name, path in record["sources"]]
    files = {path: None if number is None else sources[number] for path, number in record["files"].items()}
    modules = share(Modules(host_writes_variables=record["is_program"]))
    code = Code(sources[0], _settings(record["settings"]), record["is_program"], modules)
    includer = _includer(code)
    includer.source = BundledSource(includer.source.text, includer.source.name, includer.source.path, files)
    _texts[code] = text
    return code
