"""A program's `__constant__` and `__device__` variables, as arrays."""

from __future__ import annotations

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._runtime import cache, dtypes, elements
from kernelkit._runtime.array import Array
from kernelkit._runtime.code import Code
from kernelkit._runtime.devices import Device
from kernelkit._runtime.layout import Layout
from kernelkit.errors import KernelNotFound, UnsupportedError


def find_variable(code: Code, name: str, device: Device) -> Array:
    backend = device._backend
    if code.settings.language == "metal":
        raise KernelNotFound(f"{code.source.name} has no variable {name!r}; Metal has only constants at program scope")
    if code.settings.language == "ptx":
        raise UnsupportedError("the variables of PTX source have no types, and so cannot be given as arrays")
    document = code.document(backend.compiler)
    declared = document.outline.variables
    fitting = [name] if name in declared else [each for each in declared if each.endswith(f"::{name}")]
    if len(fitting) != 1:
        listing = f"its variables are {', '.join(declared)}" if declared else "it has no variables"
        raise KernelNotFound(f"{code.source.name} has no single variable {name!r}; {listing}")
    built = cache.build(backend.compiler, document.unit(document.plain_kernels), code.settings.options)
    variable = code.modules.load(backend, built, declared).variables[fitting[0]]
    dtype = elements.as_dtype(variable.type)
    layout = Layout.packed(dtype.shape, dtype.base.itemsize)
    flags = 0 if variable.type.const else _native.WRITABLE
    return Array(device, base.Place(variable.home, 0), dtypes.code_of_numpy(dtype.base), layout, flags)
