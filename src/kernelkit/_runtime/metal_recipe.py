"""A kernel of Metal source: from its name and the values fixed for it, to a request for the translator."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping, Sequence
from functools import cached_property

from kernelkit._backends import base
from kernelkit._lang import types
from kernelkit._lang.metal.catalog import Catalog, Definition, FunctionConstant, Request
from kernelkit._lang.metal.vocabulary import SCALARS, in_metal
from kernelkit._lang.tokens import spell, tokenize
from kernelkit._lang.unit import Unit
from kernelkit._runtime import cache, devices, dtypes, plan, specialization
from kernelkit._runtime.lazy_numpy import np
from kernelkit._runtime.recipe import Build, Recipe
from kernelkit._runtime.specialization import Selection
from kernelkit.errors import ArgumentError, KernelNotFound

_MOST_NAMES_SHOWN = 40


def _literal(value: object) -> str:
    if not isinstance(value, float | np.floating) and (text := specialization.literal_of(value)) and "p" not in text:
        return text
    number = float(value)  # type: ignore[arg-type]
    text = f"{abs(number).hex()}f" if math.isfinite(number) else "NAN" if math.isnan(number) else "INFINITY"
    return f"(-{text})" if math.copysign(1, number) < 0 else text


def _constant_text(kernel: str, name: str, constant: FunctionConstant, value: object) -> str:
    """Checked and rounded as an argument of that type would be."""
    scalar, count = constant.type.rstrip("234"), int(constant.type.lstrip("abcfghilnorstu") or 1)
    values = [value]
    if count > 1:
        values = list(value) if isinstance(value, Sequence | np.ndarray) and np.ndim(value) == 1 else []
        if len(values) != count:
            raise ArgumentError(
                f"{kernel}: the function constant {name} is a {constant.type}, and takes {count} values"
            )
    element = SCALARS[scalar]
    size = dtypes.size_of(dtypes.code_of(element))
    packed = [plan.pack_fixed(kernel, name, types.Scalar(scalar, size, size, False, element), each) for each in values]
    if element == "bfloat16":
        return ", ".join(_literal(struct.unpack("<f", bytes(2) + each)[0]) for each in packed)
    return ", ".join(_literal(np.frombuffer(each, element)[0].item()) for each in packed)


class MetalRecipe(Recipe):
    def _find(self, catalog: Catalog) -> str:
        """The entry whose name is, or ends with, the selection's; the only one if there is no name."""
        name, entries = self.selection.name, catalog.entries
        listed = [each for each, entry in entries.items() if entry.is_listed]
        fitting = [name] if name in entries else [each for each in entries if each.endswith(f"::{name}")]
        if name is None:
            # Among the instances of one template, the arguments' types can choose.
            is_one_template = len(listed) > 1 and len(catalog.definitions) == 1
            fitting = [catalog.definitions[0].name] if is_one_template else listed
        if len(fitting) == 1:
            return fitting[0]
        problem = f"has no kernel {name!r}" if name else "has no kernel"
        if fitting:
            problem = f"has several kernels named {name!r}" if name else "has several kernels, so name one"
        if name and len(listed) > _MOST_NAMES_SHOWN:
            from difflib import get_close_matches

            close = get_close_matches(name, listed, _MOST_NAMES_SHOWN, cutoff=0)
            listing = f"of its {len(listed)} kernels, the closest are {', '.join(close)}"
        else:
            listing = f"its kernels are {', '.join(listed)}" if listed else "it defines no kernel function"
        raise KernelNotFound(f"{self.code.source.name} {problem}; {listing}")

    def _resolved(self, compiler: base.Compiler | None = None) -> tuple[str, Selection, Definition]:
        """The entry, the selection with that entry's arguments, and the definition without its absent parameters."""
        catalog, selection = self.code.metal(compiler).catalog, self.selection
        name = self._find(catalog)
        entry = catalog.entries[name]
        if selection.written_arguments and entry.arguments:
            definition = catalog.definitions[entry.definition]
            if definition.name != name:
                raise KernelNotFound(f"{name} is an instance of {definition.name}, and takes no template arguments")
        definition = catalog.definitions[entry.definition]
        present = [each for each in definition.parameters if not each.is_absent(selection.constants)]
        written = selection.written_arguments or tuple(entry.arguments)
        return name, selection._replace(written_arguments=written), definition._replace(name=name, parameters=present)

    @property
    def name(self) -> str:
        return self._find(self.code.metal().catalog)

    def names(self) -> list[str]:
        return [name for name, entry in self.code.metal().catalog.entries.items() if entry.is_listed]

    def extended(self, values: Mapping[str, object]) -> tuple[Selection, dict[str, str]]:
        catalog = self.code.metal().catalog
        try:
            name = self._find(catalog)
        except KernelNotFound:
            # One of the macros may be what brings the kernel about.
            if not set(catalog.macros).issuperset(values):
                raise
            return self.selection, specialization.as_macros(values)
        definition = catalog.definitions[catalog.entries[name].definition]._replace(name=name)
        own = {each.name for each in definition.template} | {each.name for each in definition.parameters}
        constants = {
            key: _constant_text(name, key, catalog.constants[key], value)
            for key, value in values.items()
            if key in catalog.constants and key not in own
        }
        rest = {key: value for key, value in values.items() if key not in constants}
        selection, macros = specialization.sort_values(self.selection, definition, rest, catalog.macros.__contains__)
        for key in rest.keys() - macros.keys() - selection.scalars.keys():
            if any(
                word in selection.template_values[key].split(", ") for word in ("double", "cuda::std::complex<float>")
            ):
                raise ArgumentError(f"{name}: {key} cannot be {selection.template_values[key]}; Metal has no such type")
        return selection._replace(constants={**selection.constants, **constants}), macros

    def _arguments(self, selection: Selection, definition: Definition, deduced: Mapping[str, str]) -> list[str]:
        def default(earlier: list[str]) -> str:
            names = [each.name for each in definition.template]
            wrapped = [
                text if each.is_type else f"({text})" for each, text in zip(definition.template, earlier, strict=False)
            ]
            values = dict(zip(names, wrapped, strict=False))
            tokens = tokenize(definition.template[len(earlier)].default or "")
            return spell(token.replaced(values.get(token.text, token.text)) for token in tokens)

        return list(map(in_metal, specialization.argument_texts(selection, definition, deduced, default)))

    def open_signature(self) -> types.Signature | None:
        _, selection, definition = self._resolved()
        try:
            self._arguments(selection, definition, {})
            if not specialization.deducible(selection, definition):
                return None
        except ArgumentError:
            pass
        free = (each for each in definition.parameters if each.name not in selection.scalars)
        return types.Signature(types.Parameter(each.name, each.type, each.writable) for each in free)

    def deducible(self, compiler: base.Compiler) -> dict[str, list[int]]:
        return specialization.deducible(*self._resolved(compiler)[1:])

    def type_for(self, dtype: str) -> str:
        if dtype not in SCALARS.values():
            raise ArgumentError(f"Metal has no type for {dtype}")
        return in_metal(dtypes.CXX_TYPES[dtype])

    @cached_property
    def _presence(self) -> list[bool]:
        catalog, selection = self.code.metal().catalog, self.selection
        parameters = catalog.definitions[catalog.entries[self.name].definition].parameters
        return [not each.is_absent(selection.constants) for each in parameters if each.name not in selection.scalars]

    def listed(self, arguments: Sequence[object]) -> Sequence[object]:
        if not self.selection.constants or len(arguments) != len(self._presence):
            return arguments
        return [argument for argument, is_present in zip(arguments, self._presence, strict=True) if is_present]

    def request(self, compiler: base.Compiler | None, deduced: Mapping[str, str], may_overlap: bool = False) -> Request:
        name, selection, definition = self._resolved(compiler)
        scalars = {key: _literal(value) for key, value in sorted(selection.scalars.items())}
        constants = dict(sorted(selection.constants.items()))
        return Request(name, self._arguments(selection, definition, deduced), constants, scalars, may_overlap)

    def unit(self, compiler: base.Compiler | None, deduced: Mapping[str, str], may_overlap: bool = False) -> Unit:
        def ask_compiler() -> list[tuple[str, types.Description]]:
            return self.build(devices.host()._backend.compiler, deduced).kernel.parameters

        return self.code.metal(compiler).unit(self.request(compiler, deduced, may_overlap), ask_compiler)

    def build(self, compiler: base.Compiler, deduced: Mapping[str, str], may_overlap: bool = False) -> Build:
        unit = self.unit(compiler, deduced, may_overlap)
        built = cache.build(compiler, unit, self.code.settings.options)
        (kernel,), (name, selection, definition) = built.artifact.kernels, self._resolved(compiler)
        if definition.template and not self.code.metal(compiler).catalog.entries[name].arguments:
            name += f"<{', '.join(self._arguments(selection, definition, deduced))}>"
        unlisted = {name for name, _ in kernel.parameters} - {each.name for each in definition.parameters}
        references = {each.name for each in definition.parameters if "&" in each.type and not each.writable}
        return Build(unit, built, kernel, name, {}, set(), frozenset(unlisted), frozenset(references))
