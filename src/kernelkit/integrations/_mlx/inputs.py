"""One input, as the arguments of a launch."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

from kernelkit._runtime import scope
from kernelkit._runtime.lazy_numpy import np
from kernelkit._runtime.wrappers import constant, strided
from kernelkit.integrations._mlx.definition import Definition
from kernelkit.integrations._mlx.errors import ArgumentError
from kernelkit.integrations._mlx.libraries import Library, library_of
from kernelkit.integrations._mlx.source import Passing, layout_parameters
from kernelkit.integrations._mlx.values import read_list, read_number, type_of

_FEWEST_IN_DEVICE_MEMORY = 8


@lru_cache(maxsize=4096)
def _table(numbers: tuple[int, ...], dtype: str) -> object:
    """Each is uploaded once, and not with every call."""
    try:
        return constant(np.array(numbers, dtype))
    except OverflowError:
        raise ArgumentError(f"the shape {numbers} has an extent that does not fit in an int") from None


class Input:
    def __init__(self, definition: Definition, name: str) -> None:
        self.name, self._packs = name, definition.ensure_row_contiguous
        self._layout_parameters = layout_parameters(definition, name)

    def lower(self, value: Any, arguments: list[Any]) -> tuple[str, Passing]:
        """Appends to `arguments`, and tells how the parameter is declared."""
        library = library_of(type(value))
        if library is None:
            return self._lower_plain(value, arguments)
        array = argument = library.read(value)
        shape, type_ = array.shape, type_of(array.dtype)
        if not shape:
            scope.wait_for_stream()
            number = library.number(array)
            arguments.append(array if number is None else read_number(number)[1])
            return type_, "cell" if number is None else "number"
        if not library.is_packed(array):
            if self._packs:
                scope.wait_for_stream()
                array = argument = library.packed(array)
            else:
                argument = strided(array)
        arguments.append(argument)
        if self._layout_parameters:
            self._add_layout(library, array, arguments)
        return type_, "small" if math.prod(shape) < _FEWEST_IN_DEVICE_MEMORY else "large"

    def _lower_plain(self, value: Any, arguments: list[Any]) -> tuple[str, Passing]:
        if isinstance(value, list | tuple):
            place = len(arguments)
            form = self.lower(read_list(value), arguments)
            arguments[place] = constant(arguments[place])  # a list is on no device
            return form
        type_, number = read_number(value)
        arguments.append(number)
        return type_, "number"

    def _add_layout(self, library: Library, array: Any, arguments: list[Any]) -> None:
        if "shape" in self._layout_parameters:
            arguments.append(_table(tuple(array.shape), "int32"))
        if "strides" in self._layout_parameters:
            arguments.append(_table(library.strides(array), "int64"))
        if "ndim" in self._layout_parameters:
            arguments.append(len(array.shape))
