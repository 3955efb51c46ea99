"""Digests of kernels that need no compiler, and are the same wherever a library is installed."""

from __future__ import annotations

import hashlib
import re
import weakref
from collections.abc import Iterable
from contextlib import suppress

from kernelkit._lang.bundle import includes_for
from kernelkit._lang.includes import HeaderName
from kernelkit._lang.source import Source
from kernelkit._runtime.code import Code
from kernelkit._runtime.kernel import Kernel
from kernelkit._runtime.specialization import identity_of
from kernelkit.errors import CompileError

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*(?:include|import)[ \t]*(["<])([^">\n]+)', re.MULTILINE)

_with_headers: weakref.WeakKeyDictionary[Source, str] = weakref.WeakKeyDictionary()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def source_digest(code: Code) -> str:
    """Of the text, and of the user's headers in whichever branch. All specialisations share it."""
    if (known := _with_headers.get(code.source)) is not None:
        return known
    includes, sources = includes_for(code.source, code.settings.include_dirs), [code.source]
    for source in sources:
        for opening, name in _INCLUDE.findall(source.text):
            with suppress(CompileError):  # a launch will report it
                header = includes.find(source, HeaderName(name, opening == '"', 1))
                if header and header not in sources and not name.startswith("kernelkit/"):
                    sources.append(header)
    return _with_headers.setdefault(code.source, digest(*(source.text for source in sources)))


def settings_digest(code: Code) -> str:
    """Field by field, so that an option of a later release does not make every stored result lapse."""
    settings, options = code.settings, code.settings.options
    switches = options.fast_math, options.optimize, options.debug, options.flags, options.cpu_flags
    return digest(settings.language, sorted(settings.defines.items()), *switches, settings.signature)


def instance_digest(kernel: Kernel) -> str:
    """Of what tells it from the other kernels and specialisations of its source."""
    name, written, *fixed = kernel._selection
    values = [sorted((key, identity_of(value)) for key, value in each.items()) for each in fixed]
    return digest(settings_digest(kernel._code), name, written, values)


def stamp(kernel: Kernel) -> str:
    """As a stored trial lists it."""
    return f"{source_digest(kernel._code)}:{instance_digest(kernel)}"


def sources_in(stamps: Iterable[str]) -> set[str]:
    return {each.partition(":")[0] for each in stamps}
