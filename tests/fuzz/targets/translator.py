"""Metal source, to CUDA and to the text for Apple's compiler."""

from functools import cache

import kernelkit as kk
from kernelkit._lang.metal.catalog import MACROS
from kernelkit._lang.metal.descriptions import scalar
from kernelkit._runtime import specialization
from targets import texts


class _Apple:
    """Only as much of a compiler as choosing its text takes."""

    languages, macros, target = ("metal",), MACROS, "metal"


def seeds():
    return texts.samples("metal.txt")


@cache
def _vocabulary():
    return texts.pieces_of(*seeds())


def mutate(data, generator):
    return texts.mangled(data, generator, _vocabulary())


def _translate(kernel):
    code = kernel._code
    constants = code.metal().catalog.constants
    values = {name: True if each.type == "bool" else 1 for name, each in constants.items() if each.type.isalpha()}
    recipe = kernel.specialize(**dict(list(values.items())[1:]))._instances._recipe
    deduced = dict.fromkeys(specialization.deducible(*recipe._resolved()[1:]), "float")
    recipe.open_signature()
    unit = recipe.unit(None, deduced)
    assert "__global__" in unit.text

    # The layouts that the translator leaves to a compiler.
    parameters = [(name, scalar("uint")) for name in unit.kernels[0].parameter_names]
    reader = recipe.code.metal(_Apple)
    assert reader.unit(recipe.request(_Apple, deduced), lambda: parameters).metal.native


def check(data, folder):
    if texts.leaves_its_folder(data):
        return False
    (folder / "other.h").write_text("#pragma once\ninline float other(float x) { return x; }\n")
    (path := folder / "self.metal").write_bytes(data)
    try:
        program = kk.program(path)
        for name in program.names[:3]:
            _translate(program[name])
        return bool(program.names)
    except kk.Error as error:
        texts.check_refusal(error)
        return False
