"""CUDA or PTX source to a cubin. Needs no GPU."""

from __future__ import annotations

import hashlib
import logging
import re
from functools import cache
from pathlib import Path

from kernelkit._backends import base
from kernelkit._backends.cuda import assembler
from kernelkit._backends.cuda.toolchain import INSTALL_HINT, Output, find_nvrtc, has_all_headers, header_folders
from kernelkit._lang import probe
from kernelkit._lang.diagnostics import compile_error
from kernelkit._lang.includes import INCLUDE_DIRECTORY, digest_of_headers, is_metal_header, is_supplied
from kernelkit._lang.quoting import quote
from kernelkit._lang.sizes import align_up
from kernelkit._lang.types import Description
from kernelkit._lang.unit import DESIGNATORS, UNFUSED, Unit
from kernelkit.errors import CompileError, DeviceError, Error, UnsupportedError

_log = logging.getLogger("kernelkit")
ARCHITECTURE = re.compile(r"sm_(\d{2,3})([af]?)")
_LIGHT_HEADERS = {"cuda_fp16.h", "cuda_bf16.h"}
_VERSIONED_HEADERS = ("cuda_fp16.hpp", "cuda_runtime_api.h", "crt/mma.hpp", "cuda/std/__cccl/version.h")
_REGISTERS_PER_QUARTER = 16384  # of a multiprocessor; a block's warps are dealt evenly to its four


def target_of_card(architecture: str) -> str:
    """Hopper cards get the instructions that only they have."""
    return "sm_90a" if architecture == "sm_90" else architecture


def _nvidia_headers(unit: Unit) -> set[str]:
    foreign = (name for name in unit.system_headers if not is_metal_header(name))
    return {name for name in foreign if not (INCLUDE_DIRECTORY / "std" / name).is_file()}


def _folders(unit: Unit) -> list[Path]:
    wanted = _nvidia_headers(unit)
    return header_folders(everything=not wanted <= _LIGHT_HEADERS) if wanted else []


@cache
def _digest_of_folder(folder: Path) -> str:
    """NVIDIA's headers change only with their release, which these few files reveal."""
    paths = [folder / name for name in _VERSIONED_HEADERS]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths if path.is_file())).hexdigest()


def _figure(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    return int(found[1]) if found else 0


def _describe(symbol: str, parameters: list[tuple[str, Description]], output: Output) -> base.CompiledKernel:
    """From ptxas's report and the PTX."""
    report = output.log.partition(f"Compiling entry function '{symbol}'")[2].partition("Compiling entry")[0]
    head, _, body = output.ptx.partition(f".entry {symbol}(")[2].partition("\n}\n")[0].partition("\n{\n")
    registers = _figure(r"Used (\d+) registers", report)
    warps = _REGISTERS_PER_QUARTER // align_up(32 * max(registers, 1), 256) * 4
    own_report = report.partition(f"Function properties for {symbol}")[2]
    return base.CompiledKernel(
        symbol=symbol,
        parameters=parameters,
        max_threads=min(1024, 32 * warps, _figure(r"\.maxntid (\d+)", head) or 1024),
        shared_bytes=_figure(r"(\d+) bytes smem", report),
        registers=registers,
        local_bytes=_figure(r"(\d+) bytes cumulative stack", report) or _figure(r"(\d+) bytes stack", own_report),
        spill_bytes=_figure(r"(\d+) bytes spill stores", own_report),
        # Without a cooperative launch it would trap, and take the process's context with it.
        unsupported="a grid-wide sync, which needs a cooperative launch"
        if "%envreg1" in body and "atom.add.release.gpu" in body
        else None,
        details={"grid_counts_clusters": ".blocksareclusters" in head},
    )


def _explain(log: str, unit: Unit) -> Error:
    missing = re.search(r'cannot open source file "([^"]+)"|could not open source file "([^"]+)"', log)
    name = missing and (missing[1] or missing[2])
    if name and is_supplied(name) and not has_all_headers():
        return DeviceError(f"NVIDIA's header {name} is missing; {INSTALL_HINT}")
    if "__cluster_dims__ is not supported for this GPU architecture" in log:
        return UnsupportedError("the source uses thread block clusters (__cluster_dims__), which need sm_90 or later")
    return compile_error(re.sub(r"(?m)^ptxas +(info|\.) .*\n", "", log), unit, "NVRTC")


def _explain_ptx(log: str, unit: Unit) -> CompileError:
    (source,) = unit.sources.values()
    found = re.search(r"line (\d+); (?:error|fatal) *: (.*)", log)
    if not found:
        return CompileError(f"{source.name} cannot be assembled:\n{log}", file=source.name)
    line, text = int(found[1]), source.line_text(int(found[1]))
    return CompileError(f"{source.name}:{line}: error: {found[2]}{quote(text)}", file=source.name, line=line, text=text)


class CudaCompiler(base.Compiler):
    languages = ("cuda", "ptx")

    def __init__(self, target: str) -> None:
        match = ARCHITECTURE.fullmatch(target)
        assert match is not None
        self.target = target
        self._number = int(match[1])
        self.macros = base.SM_90_MACROS | {"__CUDA_ARCH__": f"{self._number}0"}
        if match[2] == "a":
            self.macros |= {f"__CUDA_ARCH_FEAT_SM{self._number}_ALL": "1", "__CUDA_ARCH_SPECIFIC__": f"{self._number}0"}

    def version(self) -> str:
        return "NVRTC {}.{}".format(*find_nvrtc().version)

    def own_flags(self, options: base.Options) -> tuple[str, ...]:
        return options.flags

    def identity(self, unit: Unit) -> object:
        if unit.is_ptx:
            return self.target, assembler.version()
        headers = [_digest_of_folder(folder) for folder in _folders(unit)]
        return self.target, find_nvrtc().identity, digest_of_headers(unit, "std"), headers

    def _flags(self, unit: Unit, options: base.Options) -> list[str]:
        # NVRTC's own cache would open the driver, and would swallow ptxas's report.
        flags = [f"--gpu-architecture={self.target}", "--no-cache", "--ptxas-options=-v"]
        flags += ["--device-as-default-execution-space", "--device-int128"]
        flags += [f"-I{folder}" for folder in (INCLUDE_DIRECTORY / "std", *_folders(unit), INCLUDE_DIRECTORY)]
        # Leaving out textures and the device runtime saves more time than the probe costs.
        needs_all = any(
            word.startswith(("tex", "surf", "cuda", "CUDA", "__cuda"))
            for word in unit.words - {"cuda_fp16", "cuda_bf16"}
        )
        if _nvidia_headers(unit) <= _LIGHT_HEADERS and not needs_all:
            flags.append("--minimal")
        if DESIGNATORS in unit.words:
            flags.append("--std=c++20")
        if options.fast_math:
            flags.append("--use_fast_math")
        if UNFUSED in unit.words:
            flags.append("--fmad=false")
        if options.debug:
            flags += ["--generate-line-info"] if options.optimize else ["--device-debug"]
        elif not options.optimize:
            flags += ["--Ofast-compile=max", "--ptxas-options=-O0"]
        return [*flags, *options.flags]

    def _assemble(self, unit: Unit, options: base.Options) -> base.Artifact:
        # Its own cache would open the driver, as NVRTC's would.
        flags = [f"-arch={self.target}", "-no-cache", "-Xptxas=-v", *["-O0"] * (not options.optimize)]
        output = assembler.assemble(unit.text, [*flags, *["-lineinfo"] * options.debug, *options.flags])
        if not output.cubin:
            raise _explain_ptx(output.log, unit)
        kernels = [_describe(kernel.name, [], output) for kernel in unit.kernels]
        return base.Artifact(output.cubin, kernels, {}, unit.text)

    def compile(self, unit: Unit, options: base.Options) -> base.Artifact:
        if unit.is_ptx:
            return self._assemble(unit, options)
        nvrtc = find_nvrtc()
        if self._number not in nvrtc.architectures:
            known = ", ".join(f"sm_{number}" for number in nvrtc.architectures)
            raise UnsupportedError(f"{self.version()} cannot compile for {self.target}; it knows {known}")
        text = probe.header() + unit.text + probe.trailer(unit, 'extern "C" __device__')
        expressions = [probe.kernel_pointer(index, unit) for index in range(len(unit.kernels))]
        expressions += [f"&::{name}" for name in unit.variables]
        output = nvrtc.compile(text, unit.headers, self._flags(unit, options), expressions)
        if not output.cubin:
            raise _explain(output.log, unit)
        if "warning" in output.log:
            _log.info("NVRTC: %s", output.log.partition("ptxas info")[0].strip())
        report = probe.read_report(output.cubin, unit)
        kernels = [_describe(*pair, output) for pair in zip(output.symbols, report.parameters, strict=False)]
        variables = map(base.CompiledVariable, output.symbols[len(kernels) :], report.variables)
        ptx = re.sub(rf"(?m)^.* {probe.REPORT_SYMBOL}\[.*\n", "", output.ptx)
        return base.Artifact(output.cubin, kernels, dict(zip(unit.variables, variables, strict=True)), ptx)
