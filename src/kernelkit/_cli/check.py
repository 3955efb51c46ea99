"""`kernelkit check`."""

from __future__ import annotations

import json
import sys
import warnings
from argparse import ArgumentTypeError, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import kernelkit as kk
from kernelkit._cli.tables import print_table
from kernelkit._runtime import cache, devices, targets
from kernelkit._runtime.options import LINT_LEVELS, LINTS
from kernelkit._runtime.program import Program
from kernelkit._runtime.specialization import Selection

_FIGURES = ("registers", "spill_bytes", "local_bytes", "shared_bytes", "max_threads")


def defines_in(options: Namespace) -> dict[str, str | None]:
    return {name: value if equals else None for name, equals, value in (d.partition("=") for d in options.defines)}


def read_lint(text: str) -> tuple[str, str]:
    name, _, level = text.replace("-", "_").partition("=")
    if name not in LINTS or (level or "error") not in LINT_LEVELS:
        raise ArgumentTypeError(f"a lint is one of {', '.join(LINTS)}, and its level one of {', '.join(LINT_LEVELS)}")
    return name, level or "error"


def check_arch(name: str) -> None:
    """The runtime takes such a name for a device's, and would suggest only devices."""
    if not name.startswith(("sm", "compute", *devices.KINDS)):
        raise kk.ArgumentError(
            f"{name!r} names no device or architecture; --arch takes names such as 'sm_90', 'cuda:0' and 'cpu'"
        )


def kernels_in(program: Program, chosen: list[str], arch: str, path: Path) -> dict[str, bool]:
    """The kernels to report, and whether each can be compiled as it stands."""
    if chosen:
        return dict.fromkeys(chosen, True)
    is_header = path.suffix.lower() in (".cuh", ".h", ".hpp")
    if program._code.settings.language != "cuda":
        if not program.names and not is_header:
            raise kk.KernelNotFound(f"{path} defines no kernel function")
        recipes = {name: program._code.recipe(Selection(name)) for name in program.names}
        return {name: recipe.open_signature() is None for name, recipe in recipes.items()}
    compiler = targets.compiler_for(arch)
    document = program._code.document(compiler)
    # Finds the errors of a file that has only templates or helpers, too.
    cache.build(compiler, document.unit(document.plain_kernels), program._code.settings.options)
    if not document.definitions and not is_header:
        document.find(None)
    instances = [kernel for kernel in document.outline.kernels if kernel.instance]
    names: dict[str, bool] = {}
    for name, (declaration, *_) in document.definitions.items():
        own = [name + (kernel.instance or "") for kernel in instances if kernel.name == name]
        names |= dict.fromkeys(own, True) or {name: all(parameter.default for parameter in declaration.template)}
    return names


def _describe_error(error: kk.Error) -> dict[str, Any]:
    place = {key: getattr(error, key, None) for key in ("file", "line", "text")}
    return {"type": type(error).__name__, "message": str(error), **place}


def _check_file(path: Path, options: Namespace) -> dict[str, Any]:
    kernels, errors = [], []
    try:
        if path.suffix == ".py":
            raise kk.ArgumentError(
                f"{path} is Python, and check takes CUDA, Metal or PTX files; "
                "`kernelkit compile` compiles the kernels that a script launches"
            )
        program = kk.program(
            path,
            language=options.language,
            signature=options.signature,
            lints=dict(options.lints),
            defines=defines_in(options),
            include_dirs=options.include_dirs,
        )
        names = kernels_in(program, options.kernel, options.arch, path)
    except kk.Error as error:
        return {"file": str(path), "kernels": [], "errors": [_describe_error(error)]}
    for name, concrete in names.items():
        try:
            kernel = program[name]
            compiled = kernel.compile(options.arch) if concrete else None
            signature = (
                kernel._instances.signature_from(targets.compiler_for(options.arch)) if concrete else kernel.signature
            )
        except kk.Error as error:
            errors.append(_describe_error(error))
            continue
        figures = {figure: getattr(compiled, figure, None) for figure in _FIGURES}
        kernels.append({"name": name, "compiled": concrete, "parameters": list(map(asdict, signature)), **figures})
    return {"file": str(path), "kernels": kernels, "errors": errors}


def _check_file_with_warnings(path: Path, options: Namespace) -> dict[str, Any]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        return _check_file(path, options) | {"warnings": [str(each.message) for each in caught]}


def _row(file: str, kernel: dict[str, Any]) -> list[object]:
    parameters = ", ".join(f"{parameter['type']} {parameter['name']}" for parameter in kernel["parameters"])
    note = "" if kernel["compiled"] else "  [a template: name an instance with --kernel]"
    return [file, f"{kernel['name']}({parameters}){note}", *(kernel[figure] for figure in _FIGURES)]


def run(options: Namespace) -> bool:
    check_arch(options.arch)
    reports = [_check_file_with_warnings(path, options) for path in options.files]
    errors = [error["message"] for report in reports for error in report["errors"]]
    if options.json:
        print(json.dumps({"arch": options.arch, "ok": not errors, "files": reports}, indent=2))
        return not errors
    if rows := [_row(report["file"], kernel) for report in reports for kernel in report["kernels"]]:
        print_table(["file", "kernel", "registers>", "spills>", "local>", "shared>", "max threads>"], rows)
    warned = [f"warning: {message}" for report in reports for message in report["warnings"]]
    for message in dict.fromkeys(warned + errors):
        print(message, file=sys.stderr)
    lacks_compiler = any(error["type"] == "DeviceError" for report in reports for error in report["errors"])
    if lacks_compiler and options.arch != "cpu":
        print("note: --arch cpu checks with the host's C++ compiler instead", file=sys.stderr)
    return not errors
