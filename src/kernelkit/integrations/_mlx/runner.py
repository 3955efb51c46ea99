"""Runs a call at once: lowers the inputs, finds the variant for them, makes the outputs and launches."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

from kernelkit import errors
from kernelkit._runtime import scope
from kernelkit._runtime.layout import read_shape
from kernelkit.integrations._mlx.call import Call
from kernelkit.integrations._mlx.definition import Definition
from kernelkit.integrations._mlx.errors import ArgumentError, UnsupportedError
from kernelkit.integrations._mlx.inputs import Input
from kernelkit.integrations._mlx.libraries import Library
from kernelkit.integrations._mlx.source import Form, Passing
from kernelkit.integrations._mlx.values import CODES, initial_element, read_init_value, read_template, type_of
from kernelkit.integrations._mlx.variant import Variant, read_geometry


def _stream_for_launch(stream: Any) -> Any:
    """MLX's streams and devices say nothing about where kernelkit runs."""
    return None if type(stream).__module__.startswith("mlx.") else stream


class Runner:
    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._inputs = [Input(definition, name) for name in definition.input_names]
        self._variants: dict[object, Variant] = {}

    def run(self, call: Call, library: Library, like: Any) -> list[Any]:
        """The outputs are arrays of `library`, on the device of `like`."""
        inputs, shapes, dtypes, grid, threadgroup, template, init_value, verbose, stream, device = call
        scope.refuse_in_capture("call a metal_kernel, which fills and packs arrays through their own library,")
        threads, group = read_geometry(grid, threadgroup)
        arguments: list[Any] = []
        forms = self._lower(inputs, arguments)
        try:
            types = tuple(map(type_of, dtypes))
        except ArgumentError as error:
            raise ArgumentError(f"output_dtypes: {error}") from None
        variant = self._variant(forms, types, () if template is None else template)
        if verbose:
            print(f"Generated source code for `{self.definition.name}`:\n```\n{variant.generated.text}\n```")
        outputs = _create_outputs(library, like, shapes, types, init_value)
        variant.launch(arguments + outputs, threads, group, device, stream and _stream_for_launch(stream))
        return outputs

    def _lower(self, values: Any, arguments: list[Any]) -> tuple[tuple[str, Passing], ...]:
        forms = []
        try:
            for parameter, value in zip(self._inputs, values):  # noqa: B905  (counted already)
                forms.append(parameter.lower(value, arguments))
        except (errors.ArgumentError, errors.UnsupportedError) as error:
            kind = ArgumentError if isinstance(error, errors.ArgumentError) else UnsupportedError
            raise kind(f"input {parameter.name!r}: {str(error).removeprefix('asarray: ')}") from error.__cause__
        return tuple(forms)

    def _variant(self, inputs: tuple[tuple[str, Passing], ...], outputs: tuple[str, ...], template: Any) -> Variant:
        try:
            # With the classes, because True and 1.0 equal 1.
            key: object = inputs, outputs, *[(name, type(value), value) for name, value in template]
            return self._variants[key]
        except KeyError:
            pass
        except (TypeError, ValueError):
            key = None
        form = Form(inputs, outputs, tuple(read_template(template)))
        variant = self._variants.get(form) or self._variants.setdefault(form, Variant(self.definition, form))
        return variant if key is None else self._variants.setdefault(key, variant)


def _create_outputs(library: Library, like: Any, shapes: Any, types: tuple[str, ...], init_value: Any) -> list[Any]:
    if init_value is None:
        return [library.create(like, read_shape(shapes[n]), CODES[type_], False) for n, type_ in enumerate(types)]
    init_value = read_init_value(init_value)
    zeroed = init_value == 0 and math.copysign(1, init_value) > 0
    outputs = [library.create(like, read_shape(shapes[n]), CODES[type_], zeroed) for n, type_ in enumerate(types)]
    if not zeroed:
        for output, type_ in zip(outputs, types, strict=True):
            library.fill(output, initial_element(init_value, CODES[type_]))
    return outputs


@lru_cache(maxsize=1024)
def runner_for(definition: Definition) -> Runner:
    """MLX code often defines its kernel again for every call."""
    return Runner(definition)
