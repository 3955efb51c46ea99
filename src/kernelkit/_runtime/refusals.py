"""Puts the native launcher's refusals into words."""

from __future__ import annotations

import sys

from kernelkit._lang import types
from kernelkit._runtime import dtypes, elements
from kernelkit._runtime.interop.adapter import TracerError
from kernelkit._runtime.view import View
from kernelkit.errors import ArgumentError, Error, LaunchError, UnsupportedError

_GRADIENT = "the tensor has requires_grad, and a kernel would break the gradient; use .detach() or torch.no_grad()"


class MalformedLaunchError(LaunchError, ArgumentError):
    """Geometry keywords that are wrong on any device."""


def argument_error(kernel: str, path: str, type_: object, problem: object) -> ArgumentError:
    kind = TracerError if isinstance(problem, TracerError) else ArgumentError
    return kind(f"{kernel}: argument {path!r} ({type_}): {problem}")


def _shorten(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 200:
        return f"an integer of {value.bit_length()} bits"
    return str(value)


def number_problem(reason: str, type_: types.Scalar, value: object) -> str:
    integral = "int" in type_.element or type_.element == "bool"
    if reason == "type":
        shown = f" {value}" if isinstance(value, float) else ""
        return f"expected {'an integer' if integral else 'a number'}, got {type(value).__name__}{shown}"
    bits = 1 if type_.element == "bool" else 8 * type_.size
    low = -(1 << bits - 1) if type_.element.startswith("int") else 0
    return f"{_shorten(value)} is out of range for {type_.element}" + f" ({low} to {low + (1 << bits) - 1})" * integral


def array_problem(reason: str, type_: types.Pointer, value: object) -> str:
    if not isinstance(value, View):
        advice = "; wrap an address in kk.Pointer" * (type(value) is int)
        return f"expected an array, got {type(value).__name__}{advice}"
    pointee, layout = type_.pointee, value._layout
    if reason == "dtype":
        return f"expected {elements.describe_accepted(pointee)}, got an array of {dtypes.name_of(value._code)}"
    if reason == "order":
        return (
            f"the array is not contiguous in C order (shape {layout.shape}, strides {layout.strides} bytes); "
            "pass a contiguous copy, or kk.strided(x) if the kernel follows the strides"
        )
    if reason == "read-only":
        immutable = type(value._source).__module__.startswith(("jax", "mlx"))
        return (
            "the array is read-only, but the pointer is not const; declare it const, or pass kk.readonly(x)"
            + "; make outputs with kk.empty(..., like=x)" * immutable
        )
    if reason == "alignment":
        remainder = value._place.address % pointee.align
        return f"the array is misaligned: it must be aligned to {pointee.align} bytes, and is {remainder} past that"
    if reason == "rows of 3":
        name = pointee.name
        return (
            f"the array's last axis has 3 elements, but Metal's {name} takes the room of 4; "
            f"declare the pointer as packed_{name}*, or pad the rows"
        )
    if reason == "size":
        return f"the array's size, {layout.nbytes} bytes, is no multiple of the {pointee.size} of {pointee}"
    return _GRADIENT


def tensor_map_problem(reason: str) -> str:
    return _GRADIENT if reason == "gradient" else "its array has other memory than when the map was made; make it anew"


_MALFORMED = {
    "grid or threads": "give exactly one of grid= (blocks) and threads= (threads in all)",
    "no block": "grid= counts blocks, and so needs block=",
    "empty block": "block={block} has no threads",
    "bad grid": "grid= takes one to three integers that are not negative, not {grid!r}",
    "bad threads": "threads= takes one to three integers that are not negative, not {threads!r}",
    "bad block": "block= takes one to three positive integers, not {block!r}",
    "bad cluster": "cluster= takes one to three positive integers, not {cluster!r}",
    "needs cluster": "it is declared with __cluster_dims__ but no sizes, and so needs cluster=",
    "bad shared": "shared= takes a number of bytes, not {shared!r}",
    "bad sizes": "shared= takes a number of bytes, or one for each [[threadgroup(n)]] by n, not {shared!r}",
    "few sizes": "shared={shared!r} has no size for [[threadgroup({value})]]",
    "one size": "it has {value} threadgroup arguments, so shared= takes a sequence of sizes by index, not {shared!r}",
}
_OUT_OF_RANGE = {
    "block axis": "a block of {value} threads along {axis} is past the limit of {limit} on {device}",
    "block size": "a block of {value} threads is past this kernel's limit of {limit} on {device}",
    "grid axis": "a grid of {value} blocks along {axis} is past the limit of {limit} on {device}",
    "cluster size": "a cluster of {value} blocks is past this kernel's limit of {limit} on {device}",
    "cluster axis": "a grid of {value} blocks along {axis} is no multiple of the cluster's {limit}",
    "other cluster": "cluster= has {value} blocks along {axis}, but the kernel is declared with {limit}",
    "threads axis": "{value} threads along {axis} are past the {limit} that the kernel's position types can count",
    "shared size": "{value} bytes of dynamic shared memory are past this kernel's limit of {limit} on {device}",
}


def geometry_error(
    kernel: str, refusal: tuple[str, int, int, int], device: str, keywords: dict[str, object]
) -> Error | None:
    reason, axis, value, limit = refusal
    if reason == "no clusters":
        return UnsupportedError(
            f"{kernel} cannot run on {device}: thread block clusters need an NVIDIA GPU of sm_90 or later"
        )
    if reason in _MALFORMED:
        return MalformedLaunchError(f"{kernel}: {_MALFORMED[reason].format(value=value, **keywords)}")
    if reason not in _OUT_OF_RANGE:
        return None
    figure = f"{value} or more" if value == sys.maxsize else value
    return LaunchError(
        f"{kernel}: {_OUT_OF_RANGE[reason].format(value=figure, axis='xyz'[axis], limit=limit, device=device)}"
    )
