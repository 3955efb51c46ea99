"""What `kernelkit selftest` tries on a device."""

from __future__ import annotations

import importlib
import importlib.util
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import kernelkit as kk
from kernelkit._backends import base
from kernelkit._backends.metal.device import MetalDevice
from kernelkit._backends.metal.reflection import disagreements
from kernelkit._runtime import dtypes
from kernelkit._runtime.devices import Device
from kernelkit._runtime.kernel import Kernel
from kernelkit._runtime.layout import Layout
from kernelkit._runtime.view import View

Check = Callable[[Device], None]
AppleCheck = Callable[[MetalDevice], None]
CHECKS: dict[str, Check] = {}
APPLE_CHECKS: dict[str, AppleCheck] = {}


class Wrong(Exception):
    """A result is not the expected one."""


class Skipped(Exception):
    """The check does not apply here."""


def _check(title: str) -> Callable[[Check], Check]:
    return lambda function: CHECKS.setdefault(title, function)


def _apple_check(title: str) -> Callable[[AppleCheck], AppleCheck]:
    return lambda function: APPLE_CHECKS.setdefault(title, function)


@cache
def _kernel(name: str, *macros: str) -> Kernel:
    return kk.kernel(Path(__file__).with_name("selftest.metal"), name, defines=dict.fromkeys(macros))


def _expect(got: Any, wanted: Any) -> None:
    got, wanted = np.asarray(got).tolist(), np.asarray(wanted).tolist()
    if got != wanted:
        raise Wrong(f"expected {str(wanted)[:200]}, got {str(got)[:200]}")


def _refusal(kind: type[kk.Error], action: Callable[[], object]) -> Any:
    try:
        action()
    except kind as error:
        return error
    raise Wrong(f"expected a {kind.__name__}, got none")


@_check("a launch on lent host arrays")
def _launch(device: Device) -> None:
    x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
    _kernel("saxpy")(2, x, y, threads=1000, device=device)
    _expect(y, 1 + 2 * x)


@_check("whole groups, and smaller ones at the edges")
def _geometry(device: Device) -> None:
    whole, ragged = np.zeros((2, 8), np.uint32), np.zeros((3, 5), np.uint32)
    _kernel("group_sizes")(whole, grid=(2, 1), block=(4, 2), device=device)
    _kernel("group_sizes")(ragged, threads=(5, 3), block=(4, 2), device=device)
    _expect(whole, [[42] * 8] * 2)
    _expect(ragged, [[42, 42, 42, 42, 12], [42, 42, 42, 42, 12], [41, 41, 41, 41, 11]])


@_check("a group as large as the kernel allows, and no larger")
def _limits(device: Device) -> None:
    kernel = _kernel("saxpy")
    most = kernel.compile(device).max_threads or 0
    x, y = np.ones((2, most + 1), np.float32)
    kernel(1, x, y, grid=1, block=most, device=device)
    _refusal(kk.LaunchError, lambda: kernel(1, x, y, grid=1, block=most + 1, device=device))
    _expect(y, [2] * most + [1])


@_check("a struct's layout, and buffer numbering")
def _structs(device: Device) -> None:
    inner = [(0, (0, 0, 0)), (-5, (0, 0, 6))]
    mixed = (True, 2.5, (0, 0, 3), 1, inner, 7 << 40, [(0, 0, 0), (0, 0, 8)], (0, 0, 9))
    _kernel("unpack")(out := np.zeros(10, np.float32), mixed, -10, threads=1, device=device)
    _expect(out, [1, 2.5, 3, 1, -5, 6, 7, 8, 9, -10])


@_check("an argument of more than 4096 bytes")
def _large_value(device: Device) -> None:
    values = np.array([0, 1500, 1999], np.int32)
    _kernel("look_up")({"entries": range(0, 4000, 2)}, values, threads=3, device=device)
    _expect(values, [0, 3000, 3998])


@_check("constant memory at any offset, and null")
def _pointers(device: Device) -> None:
    values, out = np.arange(3, dtype=np.int16), np.zeros(3, np.int16)
    for place, given in enumerate([values[1:], values[2:], None]):
        _kernel("first_or")(given, -1, out[place:], threads=1, device=device)
    _expect(out, [1, 2, -1])


@_check("templates, in a namespace and with named instances")
def _templates(device: Device) -> None:
    halves, integers = np.array([1.5, -2], np.float16), np.array([1, -2], np.int32)
    _kernel("scale")(halves, threads=2, device=device)
    _kernel("scale").specialize(FACTOR=5)(integers, threads=2, device=device)
    _kernel("negate_int")(integers, threads=2, device=device)
    _kernel("negate")(integers[1:], threads=1, device=device)
    _kernel("negate")(halves, threads=2, device=device)
    _expect([halves, integers], [[-3, 4], [-5, -10]])


@_check("bfloat")
def _bfloat(device: Device) -> None:
    if not device.supports("bfloat16"):
        raise Skipped("this GPU or system has none")
    x = np.array([1.5, -(2.0**100)], dtypes.numpy_dtype(dtypes.code_of("bfloat16")))
    _kernel("scale")(x, threads=2, device=device)
    _expect(x.astype(np.float32), [3, -(2.0**101)])


@_check("function constants, and an argument that one switches off")
def _function_constants(device: Device) -> None:
    x, weigh = np.array([2, 2], np.float32), _kernel("weigh").specialize(weights=(0, 0, 1.5))
    weigh.specialize(has_bias=False)(x, threads=1, device=device)
    weigh.specialize(has_bias=True, extra=-20)(x[1:], np.array([100], np.float32), threads=1, device=device)
    _expect(x, [3, 83])


@_check("threadgroup variables and arguments")
def _threadgroup_memory(device: Device) -> None:
    x = np.arange(8, dtype=np.int32)
    _kernel("reverse_groups")(x, threads=8, block=5, shared=[5, 20], device=device)
    _expect(x - 100, [4, 3, 2, 1, 0, 7, 6, 5])


@_check("atomics")
def _atomics(device: Device) -> None:
    _kernel("count_up")(total := np.zeros(1, np.uint32), threads=10_000, device=device)
    _expect(total, [sum(range(10_000))])


@_check("NaN and infinity, without fast math")
def _safe_math(device: Device) -> None:
    out = np.zeros(3, np.int32)
    _kernel("is_special")(np.array([1, np.inf, np.nan], np.float32), out, threads=3, device=device)
    _expect(out, [0, 2, 3])


def _require_simd(device: Device, feature: str) -> None:
    if not getattr(device._backend, feature, True) or device.limits.warp_size != 32:
        raise Skipped("this GPU's family lacks them")


@_check("SIMD reductions over the active lanes")
def _simd_reductions(device: Device) -> None:
    _require_simd(device, "has_simd_reductions")
    out = np.zeros(40, np.uint32)
    _kernel("sum_odd_lanes", "WITH_SIMD_REDUCTIONS")(out, threads=40, block=64, device=device)
    _expect(out, [0, sum(range(1, 32, 2))] * 16 + [0, sum(range(33, 40, 2))] * 4)


@_check("SIMD-group matrices")
def _simd_matrices(device: Device) -> None:
    _require_simd(device, "has_simd_matrices")
    x, out = np.arange(64, dtype=np.float32).reshape(8, 8), np.zeros((8, 8), np.float32)
    _kernel("square", "WITH_SIMD_MATRICES")(x, out, grid=1, block=32, device=device)
    _expect(out, x @ x)


@_check("headers, and an error's place in one")
def _headers(device: Device) -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = Path(folder, "value.h")
        header.write_text("#pragma once\n\ninline int value() { return VALUE; }\n")
        source = '#include "value.h"\n#include "value.h"\nkernel void f(device int* out) { out[0] = value(); }'
        good, bad = (kk.kernel(source, include_dirs=[folder], defines={"VALUE": each}) for each in (7, "undeclared"))
        good(out := np.zeros(1, np.int32), threads=1, device=device)
        error = _refusal(kk.CompileError, lambda: bad.compile(device))
    _expect([f"{out[0]}", f"{error.file}:{error.line}"], ["7", f"{header}:3"])


def _part_of(array: kk.Array, start: int, count: int, step: int = 1) -> kk.Array:
    """Of an array of bytes. Otherwise only other libraries make such views."""
    place, layout = base.Place(array._place.allocation, start), Layout((count,), (step,), 1)
    return kk.Array._of(View(array.device, place, array._code, layout, array._flags))


@_check("copies and fills of any size, at any offset and stride")
def _copies(device: Device) -> None:
    for size in (0, 3, 4096, 4099):
        kk.empty(size, np.uint8, device=device).copy_from(np.ones(size, np.uint8))  # the pool hands it out again
        _expect(kk.zeros(size, np.uint8, device=device).numpy(), [0] * size)
    wanted = np.arange(64, dtype=np.uint8)
    array = kk.asarray(wanted.copy(), device)
    for target, source, count, step in [(32, 0, 16, 1), (1, 50, 7, 1), (2, 4, 30, 2)]:
        _part_of(array, target, count, step).copy_from(_part_of(array, source, count))
        wanted[target : target + count * step : step] = wanted[source : source + count].copy()
    _expect(array.numpy(), wanted)


@_check("many launches in order, on arrays that are dropped meanwhile")
def _order(device: Device) -> None:
    ones, total = kk.asarray(np.ones(1000, np.float32), device), kk.zeros(1000, np.float32, device=device)
    for _ in range(300):
        following = kk.zeros(1000, np.float32, device=device)
        _kernel("saxpy")(1, total, following, threads=1000)
        _kernel("saxpy")(1, ones, following, threads=1000)
        total = following
    _expect(total.numpy(), [300] * 1000)


@_check("the memory pool")
def _pool(device: Device) -> None:
    device.trim()
    before, array = device.memory().in_use, kk.empty(1 << 24, np.uint8, device=device)
    during = device.memory().in_use
    del array
    device.trim()
    _expect([during - before, device.memory().in_use - before], [1 << 24, 0])
    _refusal(kk.OutOfMemoryError, lambda: kk.empty(1 << 50, np.uint8, device=device))


@_check("DLPack, out and in again")
def _dlpack(device: Device) -> None:
    array = kk.asarray(np.ones(4, np.float32), device)
    members = {name: staticmethod(getattr(array, name)) for name in ("__dlpack__", "__dlpack_device__")}
    _kernel("saxpy")(2, array, type("Foreign", (), members)(), threads=4)
    _expect(array.numpy(), [3] * 4)


def _library(name: str) -> Any:
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        raise Skipped("it is not installed")
    return importlib.import_module(name)


def _share_with(arange: Callable[[int], Any], from_dlpack: Callable[[object], Any]) -> None:
    """The arrays are large, so that a missing wait has time to show."""
    x = arange(1 << 20) * 2
    y = kk.zeros(len(x) - 3, np.float32, like=x)
    _kernel("saxpy")(2, x[3:], y, threads=len(y))
    _expect((y + 1).tolist(), np.arange(3, 1 << 20) * 4 + 1)
    own = kk.zeros(len(x), np.float32, device=kk.asarray(x).device)
    _kernel("saxpy")(1, x, own, threads=len(x))
    _expect(from_dlpack(own)[-2:].tolist(), x[-2:].tolist())


@_check("PyTorch tensors, in and out")
def _torch(device: Device) -> None:
    torch = _library("torch")
    if not getattr(torch, {"metal": "mps"}.get(device.kind, device.kind)).is_available():
        raise Skipped("this PyTorch cannot use the device")
    where = {"metal": "mps"}.get(device.kind, str(device))
    _share_with(lambda n: torch.arange(float(n), device=where), torch.from_dlpack)


@_check("MLX arrays, in and out")
def _mlx(device: Device) -> None:
    mx = _library("mlx.core")
    if mx.zeros(1).__dlpack_device__() != divmod(device._backend.key, 1 << 16):
        raise Skipped("its arrays are on another device")
    _share_with(lambda n: mx.arange(n, dtype=mx.float32), mx.array)


@_apple_check("a second queue, events and GPU times")
def _queues(backend: MetalDevice) -> None:
    source, target = kk.zeros(1 << 22, np.float32, device="metal"), kk.empty(1 << 22, np.float32, device="metal")
    _kernel("saxpy")(3, kk.asarray(np.ones(1 << 22, np.float32), "metal"), source, threads=1 << 22)
    launched, other = backend.default_queue.record(), backend.new_queue()
    other.wait(launched)
    other.copy(target._place, source._place, 4 << 22)
    copied = other.record()
    times = [*(launched.gpu_times() or ()), *(copied.gpu_times() or ())]
    _expect([copied.has_ended, np.unique(target.numpy()).tolist() == [3]], [True, True])
    if len(times) != 4 or times != sorted(times) or not 0 < times[-1] - times[0] < 60:
        raise Wrong(f"a launch and a later copy started and ended at {times}")


@_apple_check("the macros that we take Apple's compiler to predefine")
def _macros(backend: MetalDevice) -> None:
    macros = backend.compiler.macros
    lines = [
        # One that only says yes may be defined as nothing.
        f"#ifdef {name}\nout[{place}] = {1 if value == '1' else name};\n#endif"
        for place, (name, value) in enumerate(macros.items())
    ]
    out = np.zeros(len(macros), np.int32)
    kk.kernel("\n".join(["kernel void f(device int* out) {", *lines, "}"]))(out, threads=1, device="metal")
    found = {name: int(value) for name, value in zip(macros, out, strict=True)}
    _expect(found, {name: int(value.rstrip("L")) for name, value in macros.items()})


@_apple_check("our layouts and buffer indices, against Metal's reflection")
def _reflection(backend: MetalDevice) -> None:
    for name in ("saxpy", "unpack", "look_up", "negate_int", "count_up"):
        found = disagreements(backend.compiler, _kernel(name)._instances.build(backend.compiler, {}).built.artifact)
        if found is None:
            raise Skipped("PyObjC does not hand the reflection over")
        if found:
            raise Wrong(f"{name}: {'; '.join(found)}")
