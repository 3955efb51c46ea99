"""CUDA source to a shared library: preprocess, rewrite, compile to assembly, examine that, link."""

from __future__ import annotations

import logging
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from kernelkit._backends import base
from kernelkit._backends.cpu.assembly import Assembly, Needs, with_unaligned_moves
from kernelkit._backends.cpu.compiler import MACROS, MOST_THREADS
from kernelkit._backends.cpu.preprocessed import Preprocessed
from kernelkit._backends.cpu.rewrite import Form, Rewriter, bound_function
from kernelkit._backends.cpu.toolchain import IS_MACOS, IS_X86, CompilerFailure, Toolchain, find_toolchain
from kernelkit._lang import probe
from kernelkit._lang.diagnostics import compile_error, constants_error, threadgroup_error, without_our_headers
from kernelkit._lang.includes import INCLUDE_DIRECTORY, is_nvidia_header
from kernelkit._lang.sizes import align_up
from kernelkit._lang.types import parse_type
from kernelkit._lang.unit import HEADER_FOLDER, UNFUSED, Unit
from kernelkit.errors import CompileError, DeviceError, Error, UnsupportedError

_log = logging.getLogger("kernelkit")
_MOST_STATIC_SHARED_BYTES = 48 << 10
_MOST_PARAMETER_BYTES = 32764

_FLAGS = [
    *("-std=c++17", "-fPIC", "-w", "-fvisibility=hidden", "-fsigned-char"),
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-stack-protector"),
    # CUDA code puns types freely, and a GPU neither traps nor sets errno.
    *("-fno-strict-aliasing", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"),
    # A null pointer and an endless loop must reach the engine as they are written.
    "-fno-delete-null-pointer-checks",
    "-fno-finite-loops",
]
_GCC_FLAGS = [
    *("-fwhole-program", "-fno-gnu-unique", "-fno-section-anchors", "-fno-extern-tls-init"),
    *("-fno-isolate-erroneous-paths-dereference", "-fstack-clash-protection", "-fmax-include-depth=256"),
    # A second vector loop for the last few threads costs more to compile than it saves.
    "--param=vect-epilogues-nomask=0",
    # NVRTC only warns of narrowing.
    *("-Wno-narrowing", "-fno-diagnostics-show-caret", "-fmax-errors=5"),
]
_CLANG_FLAGS = [
    "-Wno-c++11-narrowing",
    "-Wno-register",
    "-fno-caret-diagnostics",
    "-ferror-limit=5",
    "-fno-sanitize=undefined",
]
LINK_FLAGS = ["-O2", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-w"]  # and for the hooks
_PLACE = re.compile(r"^(.*?):(\d+):", re.MULTILINE)
_MISSING_HEADER = re.compile(r"fatal error: '?([\w./]+)'?:? (?:No such file|file not found)")
# Built into CUDA, with no counterpart here.
_GPU_ONLY_NAME = re.compile(
    r"error: [^'\n]*'((?:tex|surf)(?:[123]D|Cubemap)\w*|cuda(?:Texture|Surface)Object_t|nvcuda"
    r"|__cvta_\w+|__pipeline_\w+|__is(?:Global|Local|Constant|GridConstant)|__cluster\w+|this_cluster|__nv_atomic_\w+)'"
)


def _waits(needs: Needs) -> bool:
    return not needs.marks.isdisjoint(("barriers", "warps", "polling", "volatile"))


def _mode(needs: Needs, form: Form) -> str:
    """A member of `_native.CpuMode`."""
    if form != "fiber":
        return "loop"
    if needs.marks & {"polling", "volatile"}:
        return "polling"
    return "warps" if "warps" in needs.marks else "barriers"


def entry_name(index: int) -> str:
    return f"__kk_entry_{index}"


def _exports(unit: Unit) -> str:
    """Declares the entries, whose bodies follow once it is known how each kernel runs."""
    lines = [
        f"using __kk_runner_{index} = __kk::Entry<{probe.kernel_pointer(index, unit)}>;\n"
        f"__KK_EXPORT __attribute__((flatten)) void {entry_name(index)}(void*);"
        for index in range(len(unit.kernels))
    ]
    lines += [
        f"__KK_EXPORT const volatile void* const __kk_variable_{index} = &::{name};"
        for index, name in enumerate(unit.variables)
    ]
    return "\n".join([*lines, ""])


def _entries(forms: list[Form]) -> str:
    return "".join(
        f"void {entry_name(index)}(void* owner) {{ __kk_runner_{index}::as_{form}(owner); }}\n"
        for index, form in enumerate(forms)
    )


def _unsupported(needs: Needs, rewriter: Rewriter, index: int) -> str | None:
    statements = [int(mark.removeprefix("ptx_")) for mark in needs.marks if mark.startswith("ptx_")]
    if statements:
        file, line = rewriter.inline_ptx[min(statements)]
        return f"inline PTX ({file}:{line}); guard it with `#ifndef __KERNELKIT_CPU__`"
    if "grid_sync" in needs.marks:
        return "a grid-wide sync, which needs a cooperative launch"
    return "thread block clusters" if rewriter.uses(index, "__cluster_dims__") else None


class Build:
    is_always_instrumented = False
    headers = INCLUDE_DIRECTORY / "cpu"

    def __init__(self, toolchain: Toolchain, unit: Unit, options: base.Options, directory: str) -> None:
        self.toolchain, self.unit, self.directory = toolchain, unit, directory
        # A debugger, and whoever reads a fault's line, should meet the code as it is written.
        self.may_cut = options.optimize and not options.debug
        clang = toolchain.is_clang
        self.flags = [
            *_FLAGS,
            *(_CLANG_FLAGS if clang else _GCC_FLAGS),
            # Later ones count a column in the user's file, though it is one of the preprocessed text.
            *(["-fdiagnostics-column-unit=byte"] if toolchain.gcc_release >= 11 else []),
            *(["-fstack-clash-protection"] if clang and not IS_MACOS else []),
            *(["-march=native", "-fcf-protection=none"] if IS_X86 else ["-mno-outline-atomics"]),
            "-O3" if options.optimize else "-O0",
            "-gdwarf-4" if options.debug else "-g0",
            # All that CUDA's fast math allows and a CPU gains from; it neither reorders sums nor ignores NaN.
            *(["-freciprocal-math"] if options.fast_math else []),
            # clang's estimate of 1 / sqrt(0) is NaN.
            *(["-mrecip=none"] if clang and IS_X86 else []),
            *(["-ffp-contract=off"] if UNFUSED in unit.words else []),
            *options.cpu_flags,
        ]

    def write(self, name: str, text: str, encoding: str = "utf-8") -> None:
        with open(os.path.join(self.directory, name), "wb") as file:
            file.write(text.encode(encoding))

    def read(self, name: str) -> bytes:
        with open(os.path.join(self.directory, name), "rb") as file:
            return file.read()

    def run(self, *arguments: str) -> None:
        self.toolchain.run([*self.flags, *arguments], self.directory)

    def preprocess(self) -> str:
        unit = self.unit
        bounds = [f"{bound_function(n)}{kernel.template_arguments}()" for n, kernel in enumerate(unit.kernels)]
        trailer = probe.trailer(unit, "__KK_EXPORT", bounds) + _exports(unit)
        prelude = "#include <builtin/prelude.h>\n"
        os.mkdir(os.path.join(self.directory, HEADER_FOLDER))
        for name, text in (*unit.headers, ("unit.cpp", prelude + probe.header() + unit.text + trailer)):
            self.write(name, text)
        macros = [f"-D{name}={value}" for name, value in MACROS.items() if not name.startswith("__cp")]
        if "volatile" in unit.words:
            macros.append("-D__KERNELKIT_VOLATILE__")
        folders = [f"-I{INCLUDE_DIRECTORY / folder}" for folder in ("cpu", "std", "")]
        # Release builds of some compilers define NDEBUG on their own.
        self.flags.insert(0, "-UNDEBUG")
        self.run("-E", "-nostdinc", "-nostdinc++", "-I.", *folders, *macros, "unit.cpp", "-o", "unit.ii")
        return self.read("unit.ii").decode(errors="replace")

    def assemble(self, source: str, instrumented: bool) -> None:
        self.write("kernels.ii", source)
        switches = ["tsan-distinguish-volatile=1", "tsan-instrument-func-entry-exit=0"]
        hooks = [w for s in switches for w in (("-mllvm", f"-{s}") if self.toolchain.is_clang else ("--param", s))]
        try:
            self.run(*(["-fsanitize=thread", *hooks] if instrumented else []), "-S", "kernels.ii", "-o", "kernels.s")
        except CompilerFailure as failure:
            failure.preprocessed = source
            raise

    def examine(self, rewriter: Rewriter, forms: list[Form], instrumented: bool) -> list[Needs]:
        self.assemble(rewriter.text(forms) + _entries(forms), instrumented)
        assembly = Assembly(self.read("kernels.s").decode(errors="replace"))
        return [assembly.needs_of(entry_name(index)) for index in range(len(forms))]

    def settle(self, rewriter: Rewriter) -> tuple[list[Form], list[Needs], bool]:
        """Compiles until each kernel's form fits what its optimised code can reach."""
        forms = [rewriter.likely_form(index, self.may_cut) for index in range(len(self.unit.kernels))]
        instrumented, failures = self.is_always_instrumented or rewriter.uses_volatile, 0
        while True:
            try:
                needs = self.examine(rewriter, forms, instrumented)
            except CompilerFailure as failure:
                cut = {index for index, form in enumerate(forms) if form == "block"}
                if not cut:
                    raise
                _log.debug("not cut into loops: %s", failure)
                named = {rewriter.kernel_at(file, int(line)) for file, line in _PLACE.findall(str(failure))}
                failures += 1
                # A log may name only the first of many, and each try costs a whole compile.
                for index in (failures < 3 and cut & named) or cut:
                    forms[index] = rewriter.likely_form(index, may_cut=False)
                continue
            fitting = ["fiber" if _waits(each) else form for each, form in zip(needs, forms, strict=True)]
            still_instrumented = self.is_always_instrumented or any("volatile" in each.marks for each in needs)
            if (fitting, still_instrumented) == (forms, instrumented):
                return forms, needs, instrumented
            forms, instrumented = fitting, still_instrumented

    def sources_to_link(self, instrumented: bool) -> list[str]:
        if IS_X86 and not self.toolchain.is_clang:
            self.write("kernels.s", with_unaligned_moves(self.read("kernels.s").decode("latin-1")), "latin-1")
        return ["kernels.s", *[str(self.headers / "builtin" / "volatile.cpp")] * instrumented]

    def link(self, instrumented: bool) -> bytes:
        libraries = ["-nodefaultlibs", "-lm", "-lc", "-lgcc", "-Wl,-z,defs,-Bsymbolic,-z,noexecstack"]
        if IS_MACOS or self.toolchain.is_zig:
            libraries = ["-nostdlib++"] if IS_MACOS else ["-nostdlib"]
        self.toolchain.run(
            [*LINK_FLAGS, "-shared", *self.sources_to_link(instrumented), *libraries, "-o", "kernels.so"],
            self.directory,
        )
        return self.read("kernels.so")

    def rewriter(self, text: Preprocessed) -> Rewriter:
        return Rewriter(text, self.unit)

    def compile(self, text: Preprocessed) -> tuple[Rewriter, list[Form], list[Needs], bytes]:
        rewriter = self.rewriter(text)
        forms, needs, instrumented = self.settle(rewriter)
        return rewriter, forms, needs, self.link(instrumented)

    def details(self, index: int, form: Form, needs: Needs) -> dict[str, Any]:
        files = {label: source.name for label, source in without_our_headers(self.unit).sources.items()}
        return {"form": form, "mode": _mode(needs, form), "files": files}

    def artifact(self) -> base.Artifact:
        rewriter, forms, needs, binary = self.compile(Preprocessed(self.preprocess(), self.unit))
        report = probe.read_report(binary, self.unit)
        kernels = [
            base.CompiledKernel(
                symbol=entry_name(index),
                parameters=report.parameters[index],
                max_threads=min(report.numbers[index] or MOST_THREADS, MOST_THREADS),
                shared_bytes=each.shared_bytes,
                unsupported=_unsupported(each, rewriter, index),
                details=self.details(index, forms[index], each),
            )
            for index, each in enumerate(needs)
        ]
        for kernel, wanted in zip(kernels, self.unit.kernels, strict=True):
            _check_card_limits(kernel, wanted.expression, self.unit)
        variables = {
            name: base.CompiledVariable(f"__kk_variable_{index}", report.variables[index])
            for index, name in enumerate(self.unit.variables)
        }
        return base.Artifact(binary, kernels, variables)


def _check_card_limits(kernel: base.CompiledKernel, name: str, unit: Unit) -> None:
    if kernel.shared_bytes > _MOST_STATIC_SHARED_BYTES:
        if unit.metal:
            raise threadgroup_error(unit, kernel.shared_bytes, _MOST_STATIC_SHARED_BYTES)
        raise CompileError(
            f"{name} declares {kernel.shared_bytes} bytes of shared memory, and the limit is "
            f"{_MOST_STATIC_SHARED_BYTES}; use `extern __shared__` and pass shared= for more"
        )
    size = 0
    for _, description in kernel.parameters:
        type_ = parse_type(description)
        size = align_up(size, type_.align) + type_.size
    if size > _MOST_PARAMETER_BYTES:
        if unit.metal:
            raise constants_error(unit)
        raise CompileError(f"{name} has {size} bytes of parameters, and the limit is {_MOST_PARAMETER_BYTES}")


def _explain(failure: CompilerFailure, unit: Unit, toolchain: Toolchain) -> Error:
    log = str(failure)
    missing = _MISSING_HEADER.search(log)
    if missing and is_nvidia_header(missing[1]):
        return UnsupportedError(f"<{missing[1]}> is for NVIDIA GPUs; the CPU has no version of it")
    if name := _GPU_ONLY_NAME.search(log):
        return UnsupportedError(f"{name[1]} is for NVIDIA GPUs; the CPU has no version of it")
    if undefined := re.search(r"undefined reference to `(.*)'|undefined symbol: (.*)", log):
        log = f"{undefined[1] or undefined[2]} is used, but not defined"
    log = re.sub(r"(?:const )?__kk::Place,? ?", "", log)
    return compile_error(log, unit, Path(toolchain.command[0]).name, failure.preprocessed)


def build(unit: Unit, options: base.Options, kind: type[Build] = Build) -> base.Artifact:
    toolchain = find_toolchain()
    try:
        with tempfile.TemporaryDirectory(prefix="kernelkit-") as directory:
            return kind(toolchain, unit, options, directory).artifact()
    except CompilerFailure as failure:
        raise _explain(failure, unit, toolchain) from None
    except OSError as error:
        raise DeviceError(f"compiling for the CPU needs a writable temporary folder: {error}") from None
