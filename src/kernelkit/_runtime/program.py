"""kk.kernel and kk.program."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Unpack

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import cache, devices, dtypes, elements, specialization
from kernelkit._runtime.array import Array
from kernelkit._runtime.code import Code
from kernelkit._runtime.kernel import Kernel, plain_kernels
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.modules import Modules
from kernelkit._runtime.options import SourceOptions, read_settings, read_source
from kernelkit.errors import KernelNotFound


class Program:
    """Several kernels that share one module, and so its variables. Get one from `kk.program`."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._modules = Modules(host_writes_variables=True)
        self._kernels: dict[object, Kernel] = {}

    @property
    def names(self) -> list[str]:
        """Its kernels' qualified names, in the order of the source."""
        return list(self._code.document().definitions)

    def __getitem__(self, name: str) -> Kernel:
        if not isinstance(name, str) or name not in self._kernels:
            selection = specialization.parse_name(name)
            identity = self._code.document().find(selection.name).name, selection.written_arguments
            created = Kernel(self._code, selection, self._modules, in_shared_module=True)
            self._kernels[name] = self._kernels.setdefault(identity, created)
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def variable(self, name: str, device: str | devices.Device | None = None) -> Array:
        """A `__constant__` or `__device__` variable's memory on one device."""
        chosen = devices.device(device)
        backend = chosen._backend
        document = self._code.document(backend.compiler)
        declared = document.outline.variables
        fitting = [name] if name in declared else [each for each in declared if each.endswith(f"::{name}")]
        if len(fitting) != 1:
            listing = f"its variables are {', '.join(declared)}" if declared else "it has no variables"
            raise KernelNotFound(f"{self._code.source.name} has no single variable {name!r}; {listing}")
        built = cache.build(
            backend.compiler, document.unit(plain_kernels(document)), self._code.settings.options
        )
        variable = self._modules.load(backend, built, declared).variables[fitting[0]]
        dtype = elements.as_dtype(variable.type)
        layout = Layout.packed(dtype.shape, dtype.base.itemsize)
        flags = 0 if variable.type.const else _native.WRITABLE
        return Array(chosen, base.Place(variable.home, 0), dtypes.code_of_numpy(dtype.base), layout, flags)

    def __repr__(self) -> str:
        return f"<kernelkit program in {self._code.source.name}>"


def _code(source: object, options: SourceOptions) -> Code:
    text = read_source(source)
    return Code(text, read_settings(text, options))


def kernel(
    source: str | os.PathLike[str], name: str | None = None, **options: Unpack[SourceOptions]
) -> Kernel:
    """One kernel of a source, which is text or a path. Nothing is compiled until it is needed."""
    selection = specialization.parse_name(name)
    return Kernel(
        _code(source, options), selection, Modules(host_writes_variables=False), in_shared_module=False
    )


def program(source: str | os.PathLike[str], **options: Unpack[SourceOptions]) -> Program:
    """All kernels of a source, which is text or a path. Nothing is compiled until it is needed."""
    return Program(_code(source, options))
