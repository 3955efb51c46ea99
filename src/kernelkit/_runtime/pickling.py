"""Pickles of kernels, programs and constants.

Engines load a pickle once for each task. So what a process has loaded lately is given out again, with its plans and its
variables. Pickles name the `load_` functions, which must stay here so that a later release can refuse them in words.
"""

from __future__ import annotations

import hashlib
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import devices, dtypes, pickled_code, wrappers
from kernelkit._runtime.array import Array
from kernelkit._runtime.code import Code
from kernelkit._runtime.kernel import Kernel
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.modules import Modules
from kernelkit._runtime.program import Program
from kernelkit._runtime.specialization import Selection, identity_of
from kernelkit._version import __version__
from kernelkit.errors import UnsupportedError

Reduced = tuple[Callable[..., Any], tuple[Any, ...]]
_Loaded = TypeVar("_Loaded", Kernel, Program)
_MOST_RECENT = 256

# A token stands for one `kk.kernel` or `kk.program` call. Two with the same source have different variables.
_tokens: weakref.WeakKeyDictionary[Modules, str] = weakref.WeakKeyDictionary()
_modules: weakref.WeakValueDictionary[str, Modules] = weakref.WeakValueDictionary()
_codes: weakref.WeakValueDictionary[tuple[str, str], Code] = weakref.WeakValueDictionary()
_recent: dict[object, Any] = {}
_with_variables: set[Modules] = set()  # never dropped, since their values would silently start afresh


def check_version(version: str) -> None:
    if version != __version__:
        raise UnsupportedError(
            f"this pickle was made by kernelkit {version}, and cannot be loaded by {__version__}; "
            "install the same release on both sides"
        )


def _refuse_changed_variables(code: Code) -> None:
    """The other side would compute with the initial values, and nobody would notice."""
    for (key, name, type_, start), home in code.modules._homes.copy().items():
        place, layout = base.Place(home, 0), Layout.packed((type_.size,), 1)
        value = Array(devices.device_with_key(key), place, dtypes.code_of("uint8"), layout, 0).numpy()
        if hashlib.sha256(value.data).digest() != start:
            raise UnsupportedError(
                f"the program in {code.source.name} cannot be pickled, since its variable {name} "
                f"{'has' if start else 'may have'} been changed and values do not travel; "
                "set it after loading, or pass a kk.constant as an argument"
            )


def _reduce_code(code: Code) -> tuple[str, str, str]:
    if code._is_program:
        _refuse_changed_variables(code)
    return __version__, _tokens.setdefault(code.modules, os.urandom(16).hex()), pickled_code.encode(code)


def _load_code(token: str, text: str) -> Code:
    if (known := _codes.get((token, text))) is not None:
        return known
    code = pickled_code.decode(text, lambda fresh: _modules.setdefault(token, fresh))
    _tokens[code.modules] = token
    return _codes.setdefault((token, text), code)


def _remembered(key: object, make: Callable[[], _Loaded]) -> _Loaded:
    known: _Loaded = _recent.get(key) or _recent.setdefault(key, make())
    if len(_recent) > _MOST_RECENT:
        with suppress(KeyError):  # another thread is making room too
            modules = _recent.pop(next(iter(_recent.copy())))._code.modules
            if modules._homes:
                _with_variables.add(modules)
    return known


def reduce_kernel(kernel: Kernel) -> Reduced:
    name, written, *fixed = kernel._selection
    return load_kernel, (*_reduce_code(kernel._code), kernel._in_shared_module, name, written, *map(dict, fixed))


def load_kernel(version: str, *parts: Any) -> Kernel:
    check_version(version)
    token, text, in_shared_module, name, written, *fixed = parts
    values = [tuple((key, identity_of(value)) for key, value in each.items()) for each in fixed]
    return _remembered(
        (token, text, in_shared_module, name, written, *values),
        lambda: Kernel(_load_code(token, text), Selection(name, written, *fixed), in_shared_module),
    )


def reduce_program(program: Program) -> Reduced:
    return load_program, _reduce_code(program._code)


def load_program(version: str, *parts: Any) -> Program:
    check_version(version)
    return _remembered(parts, lambda: Program(_load_code(*parts)))


def reduce_constant(constant: wrappers.Constant) -> Reduced:
    is_only_read = bool(constant._host._flags & _native.ONLY_READ)
    return load_constant, (__version__, Array._of(constant._host).numpy(), is_only_read)


def load_constant(version: str, *parts: Any) -> object:
    check_version(version)
    values, is_only_read = parts
    constant = wrappers.constant(values)
    return wrappers.readonly(constant) if is_only_read else constant
