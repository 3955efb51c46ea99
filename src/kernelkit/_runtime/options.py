"""Checks the source and options of kk.kernel and kk.program."""

from __future__ import annotations

import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypedDict

from kernelkit._backends.base import Options
from kernelkit._lang.source import Source
from kernelkit._lang.tokens import tokenize
from kernelkit._runtime import dtypes
from kernelkit._runtime.lazy_numpy import np
from kernelkit.errors import ArgumentError

LINTS, LINT_LEVELS = ("spills", "local_memory", "double"), ("allow", "warn", "error")
_LANGUAGE_OF_SUFFIX = {".cu": "cuda", ".cuh": "cuda", ".metal": "metal", ".ptx": "ptx"}
_LOOKS_LIKE_METAL = re.compile(r"<metal_stdlib>|\[\[\s*(kernel|thread_position|buffer\()|\bkernel\s+void\b")
_LOOKS_LIKE_PTX = re.compile(r"^[ \t]*\.target\s+sm_", re.MULTILINE)
_LOOKS_LIKE_PATH = re.compile(r"[^\n;{}#]+\.(cu|cuh|metal|ptx)", re.IGNORECASE)
_MACRO_NAME = re.compile(r"[A-Za-z_]\w*(\([\w ,.]*\))?")
# These make a compiler read or keep files behind the cache's back.
_UNTRACKED_FLAG = re.compile(
    r"@|-Wp,|-Xpreprocessor|--?(pre-include|include|imacros|isystem|iquote|idirafter|(create-|use-)?pch|options-file|optf)(?![\w-]*-path)"
)
_SEARCH_FLAG = re.compile(r"(-I|--include-path=?)(.*)", re.DOTALL)
_OLD_STANDARD = re.compile(r"--?std[= ](c|gnu)\+\+(98|03|11|14)")
_MACRO_FLAG = re.compile(r"(-D|--define-macro=?)([A-Za-z_]\w*)(?:=(.*))?")


class SourceOptions(TypedDict, total=False):
    language: str | None
    defines: Mapping[str, Any] | None
    include_dirs: Iterable[str | os.PathLike[str]] | None
    fast_math: bool
    optimize: bool
    debug: bool
    flags: Iterable[str] | None
    cpu_flags: Iterable[str] | None
    signature: str | None
    lints: Mapping[str, str] | None


class Settings(NamedTuple):
    language: str
    defines: Mapping[str, str]
    include_dirs: tuple[Path, ...]
    options: Options
    signature: str | None = None  # of PTX
    lints: Mapping[str, str] = MappingProxyType({})  # those that are not allowed


def read_source(source: object) -> Source:
    if isinstance(source, os.PathLike):
        return Source.read(Path(source))
    if not isinstance(source, str):
        raise ArgumentError(f"the source is text or a pathlib.Path, not {type(source).__name__}")
    if len(source) < 4096 and _LOOKS_LIKE_PATH.fullmatch(source):
        raise ArgumentError(f"the source is text; to read a file, pass pathlib.Path({source!r})")
    return Source(source)


def _float_text(value: float, single: bool) -> str:
    if math.isfinite(value):
        return repr(value) + "f" * single
    text = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return text if single else f"double({text})"


def cxx_text(name: str, value: object) -> str:
    """A number, a dtype or C++ text, as one line of C++."""
    if isinstance(value, bool | np.bool_):
        return str(bool(value)).lower()
    if isinstance(value, numbers.Integral):
        number = int(value)
        if not -(1 << 63) <= number < 1 << 64:
            raise ArgumentError(f"{name}={number if number.bit_length() < 256 else '...'} fits no C++ integer")
        text = f"{number + 1} - 1" if number == -(1 << 63) else f"{number}{'ull' * (number >= 1 << 63)}"
    elif isinstance(value, numbers.Real):
        try:
            text = _float_text(float(value), isinstance(value, np.float32 | np.float16))
        except OverflowError:
            raise ArgumentError(f"{name} is too large for a double") from None
    elif isinstance(value, str):
        if not is_one_line(value):
            raise ArgumentError(f"{name}={value!r} must be one line of C++, with no open comment or literal")
        return value
    else:
        try:
            return dtypes.CXX_TYPES[dtypes.name_of(dtypes.code_of(value))]
        except (ArgumentError, KeyError):
            raise ArgumentError(f"{name} takes a number, a dtype or C++ text, not {value!r}") from None
    return f"({text})" if text.startswith("-") else text


def is_one_line(text: str) -> bool:
    """Whether it leaves the code that follows it alone. Before C++17, `??/` is a backslash."""
    if not text.replace("\t", "").isprintable() or text.rstrip().endswith(("\\", "??/")):
        return False
    return [token.text for token in tokenize(f"{text} @")][-1:] == ["@"]


def _defines(defines: Any) -> dict[str, str]:
    if not isinstance(defines, Mapping):
        raise ArgumentError(f"defines takes a dict of names and values, not {type(defines).__name__}")
    for name in defines:
        if not isinstance(name, str) or not _MACRO_NAME.fullmatch(name):
            raise ArgumentError(f"defines: {name!r} is no macro name")
    return {name: "1" if value is None else cxx_text(name, value) for name, value in sorted(defines.items())}


def _suits_the_system(word: Any) -> bool:
    try:
        return b"\0" not in os.fsencode(word)
    except UnicodeEncodeError:
        return False


def _sequence(option: str, values: Any, kinds: tuple[type, ...]) -> list[Any]:
    items = [values] if isinstance(values, kinds) else list(values) if isinstance(values, Iterable) else [None]
    if not all(isinstance(item, kinds) and _suits_the_system(item) for item in items):
        raise ArgumentError(f"{option} takes a list of {'paths' if len(kinds) > 1 else 'strings'}, not {values!r}")
    return items


def _flags(option: str, values: Any, folders: list[Any]) -> tuple[str, ...]:
    """Moves -I to `folders`: kernelkit finds headers itself, so that the cache key covers them."""
    flags, items = [], iter(_sequence(option, values, (str,)))
    for flag in items:
        if search := _SEARCH_FLAG.fullmatch(flag.strip()):
            folders.append(search[2].strip() or next(items, "."))
        elif _UNTRACKED_FLAG.match(flag.strip()):
            raise ArgumentError(f"{option}: {flag} would hide files from the cache; use #include and include_dirs")
        elif _OLD_STANDARD.fullmatch(flag.strip()):
            raise ArgumentError(f"{option} has {flag!r}, but kernels are compiled as C++17 or later")
        else:
            flags.append(flag)
    return tuple(flags)


def macros_in(flags: Iterable[str]) -> dict[str, str]:
    found = (_MACRO_FLAG.fullmatch(flag.strip()) for flag in flags)
    return {match[2]: "1" if match[3] is None else match[3] for match in found if match}


def _language(source: Source, given: object) -> str:
    if given is None:
        suffix = source.path.suffix.lower() if source.path else ""
        if suffix in _LANGUAGE_OF_SUFFIX:
            return _LANGUAGE_OF_SUFFIX[suffix]
        # A port's comments often mention the other language.
        is_ambiguous = "__global__" in source.text and _LOOKS_LIKE_METAL.search(source.text)
        if "__global__" in ([token.text for token in tokenize(source.text)] if is_ambiguous else source.text):
            return "cuda"
        return (
            "metal"
            if _LOOKS_LIKE_METAL.search(source.text)
            else "ptx"
            if _LOOKS_LIKE_PTX.search(source.text)
            else "cuda"
        )
    if given not in ("cuda", "metal", "ptx"):
        raise ArgumentError(f"language is 'cuda', 'metal' or 'ptx', not {given!r}")
    return str(given)


def _lints(lints: Any) -> dict[str, str]:
    if not isinstance(lints, Mapping):
        raise ArgumentError(f"lints takes a dict, such as {{'spills': 'error'}}, not {type(lints).__name__}")
    for name, level in lints.items():
        if name not in LINTS:
            raise ArgumentError(f"lints: there is no {name!r}; there are {', '.join(LINTS)}")
        if not isinstance(level, str) or level not in LINT_LEVELS:
            raise ArgumentError(f"lints: {name} is 'allow', 'warn' or 'error', not {level!r}")
    return {name: level for name, level in lints.items() if level != "allow"}


def _signature(language: str, signature: object) -> str | None:
    if language == "ptx" and not isinstance(signature, str):
        example = "'void scale(float* x, int n)'"
        raise ArgumentError(f"PTX does not tell its parameters' types, and so needs signature=, text such as {example}")
    if language != "ptx" and signature is not None:
        raise ArgumentError("signature= is for PTX; that of other source is read from it")
    return signature if isinstance(signature, str) else None


def read_settings(source: Source, options: Mapping[str, Any]) -> Settings:
    for name in options.keys() - SourceOptions.__annotations__.keys():
        raise ArgumentError(f"there is no option {name!r}; there are {', '.join(SourceOptions.__annotations__)}")
    given = {name: value for name, value in options.items() if value is not None}
    switches = {name: given[name] for name in ("fast_math", "optimize", "debug") if name in given}
    for name, value in switches.items():
        if not isinstance(value, bool | np.bool_):
            raise ArgumentError(f"{name} is True or False, not {value!r}")
    folders = _sequence("include_dirs", given.get("include_dirs", ()), (str, os.PathLike))
    flags = {name: _flags(name, given.get(name, ()), folders) for name in ("flags", "cpu_flags")}
    language = _language(source, given.get("language"))
    return Settings(
        language=language,
        signature=_signature(language, given.get("signature")),
        lints=_lints(given.get("lints", {})),
        defines=_defines(given.get("defines", {})),
        include_dirs=tuple(Path(os.path.expanduser(folder)).absolute() for folder in folders),
        options=Options(**{name: bool(value) for name, value in switches.items()}, **flags),  # type: ignore[arg-type]
    )
