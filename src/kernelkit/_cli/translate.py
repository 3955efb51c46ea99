"""`kernelkit translate`."""

from __future__ import annotations

import sys
from argparse import Namespace

import kernelkit as kk
from kernelkit._cli.check import defines_in
from kernelkit._runtime.metal_recipe import MetalRecipe
from kernelkit._runtime.specialization import Selection, parse_name


def run(options: Namespace) -> bool:
    code = kk.program(options.file, defines=defines_in(options), include_dirs=options.include_dirs)._code
    if code.settings.language != "metal":
        raise kk.UnsupportedError(f"{options.file} is not Metal source, and so needs no translation")
    if options.kernel:
        recipe = MetalRecipe(code, parse_name(options.kernel), in_shared_module=False)
        unit = recipe.unit(None, {})
        print(f"// {recipe.name} is {unit.kernels[0].expression}\n{unit.text}", end="")
        return True
    if not code.recipe(Selection(None)).names():
        raise kk.KernelNotFound(f"{options.file} defines no kernel function")
    text, refusals = code.metal().whole_translation()
    print(text, end="")
    for refusal in refusals:
        print(f"kernelkit: {refusal}", file=sys.stderr)
    return not refusals
