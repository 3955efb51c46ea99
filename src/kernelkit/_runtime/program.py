"""kk.kernel and kk.program."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, Unpack

from kernelkit._runtime import devices, specialization
from kernelkit._runtime.array import Array
from kernelkit._runtime.code import Code
from kernelkit._runtime.kernel import Kernel
from kernelkit._runtime.options import SourceOptions, read_settings, read_source
from kernelkit.errors import Error

_MOST_NAMES_SHOWN = 8


class Program:
    """Several kernels that share one module, and so its variables. Get one from `kk.program`."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._kernels: dict[object, Kernel] = {}

    @property
    def names(self) -> list[str]:
        """Its kernels' qualified names, in the order of the source."""
        return self._code.recipe(specialization.Selection(None)).names()

    def __getitem__(self, name: str) -> Kernel:
        if not isinstance(name, str) or name not in self._kernels:
            selection = specialization.parse_name(name)
            identity = self._code.recipe(selection).name, selection.written_arguments
            created = Kernel(self._code, selection, in_shared_module=True)
            self._kernels[name] = self._kernels.setdefault(identity, created)
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def variable(self, name: str, device: str | devices.Device | None = None) -> Array:
        """A `__constant__` or `__device__` variable's memory on one device."""
        from kernelkit._runtime.variables import find_variable

        return find_variable(
            self._code, name, self._code.default_device() if device is None else devices.device(device)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        from kernelkit._runtime.pickling import reduce_program

        return reduce_program(self)

    def __copy__(self) -> Program:
        return self

    def __deepcopy__(self, memo: object) -> Program:
        return self

    def __repr__(self) -> str:
        try:
            names = self.names
        except Error:
            names = []
        listed = ", ".join(names[:_MOST_NAMES_SHOWN]) or "no kernels that can be read"
        more = f" and {len(names) - _MOST_NAMES_SHOWN:,} more" * (len(names) > _MOST_NAMES_SHOWN)
        return f"<kernelkit program in {self._code.source.name}: {listed}{more}>"


def _code(source: object, options: SourceOptions, is_program: bool) -> Code:
    text = read_source(source)
    return Code(text, read_settings(text, options), is_program)


def kernel(source: str | os.PathLike[str], name: str | None = None, **options: Unpack[SourceOptions]) -> Kernel:
    """One kernel of a source, which is text or a path. Nothing is compiled until it is needed."""
    selection = specialization.parse_name(name)
    return Kernel(_code(source, options, is_program=False), selection, in_shared_module=False)


def program(source: str | os.PathLike[str], **options: Unpack[SourceOptions]) -> Program:
    """All kernels of a source, which is text or a path. Nothing is compiled until it is needed."""
    return Program(_code(source, options, is_program=True))
