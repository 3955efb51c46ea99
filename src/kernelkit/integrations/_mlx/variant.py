"""One generated kernel, launched with MLX's geometry even where a device has tighter limits than Apple's."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from kernelkit import errors
from kernelkit._runtime.interop.adapter import TracerError
from kernelkit._runtime.program import kernel
from kernelkit.integrations._mlx.definition import Definition
from kernelkit.integrations._mlx.errors import LaunchError
from kernelkit.integrations._mlx.source import PRELUDE_DIRECTORY, Form, Generated

Extent = tuple[int, int, int]
_MOST_THREADS = 1024  # in a group, on every device
_MOST_GROUPS = 65535  # along y and z, on NVIDIA GPUs
_ALWAYS_FITS = 256  # a group of this many has room for all the registers that a thread can use


def _extent(argument: str, value: Any) -> Extent:
    try:
        x, y, z = map(operator.index, value)
    except (TypeError, ValueError):
        raise LaunchError(f"{argument} takes three integers, not {value!r}") from None
    if x < 0 or y < 0 or z < 0:
        raise LaunchError(f"{argument}={value!r} has a negative extent")
    return x, y, z


def read_geometry(grid: Any, threadgroup: Any) -> tuple[Extent, Extent]:
    """The threads in all, and the group, which is checked first and then clamped to the grid."""
    threads = all_x, all_y, all_z = _extent("grid", grid)
    x, y, z = _extent("threadgroup", threadgroup)
    if x * y * z > _MOST_THREADS:
        raise LaunchError(f"threadgroup={threadgroup!r} has {x * y * z} threads, and the most is {_MOST_THREADS}")
    if not (all_x and all_y and all_z):
        return threads, (1, 1, 1)
    if not (x and y and z):
        raise LaunchError(f"threadgroup={threadgroup!r} has no threads")
    return threads, (x if x < all_x else all_x, y if y < all_y else all_y, z if z < all_z else all_z)


def _tiles(threads: Extent, group: Extent) -> Iterator[tuple[Extent, dict[str, Extent]]]:
    """The threads of each launch, and its `kk_prelude::Tile`."""
    x, y, z = (-(-count // size) for count, size in zip(threads, group, strict=True))
    for group_z, group_y in itertools.product(range(0, z, _MOST_GROUPS), range(0, y, _MOST_GROUPS)):
        first = 0, group_y * group[1], group_z * group[2]
        rest_y, rest_z = (min(threads[axis] - first[axis], _MOST_GROUPS * group[axis]) for axis in (1, 2))
        whole = {"all_threads": threads, "all_groups": (x, y, z)}
        yield (threads[0], rest_y, rest_z), {"first_thread": first, "first_group": (0, group_y, group_z), **whole}


class Variant:
    def __init__(self, definition: Definition, form: Form) -> None:
        self._definition, self._form = definition, form
        self.generated = generated = Generated(definition, form)
        options: dict[str, Any] = {"include_dirs": [PRELUDE_DIRECTORY], "fast_math": definition.math_mode == "fast"}
        self.kernel = kernel(generated.text, generated.function, language="metal", **options)
        self._roomier: dict[int, Variant] = {}  # for the sizes of group that this one has too many registers for

    @cached_property
    def _tiled(self) -> Variant:
        return Variant(self._definition, self._form._replace(is_tiled=True))

    def launch(self, arguments: list[Any], threads: Extent, group: Extent, device: Any, stream: Any) -> None:
        if threads[1] > _MOST_GROUPS * group[1] or threads[2] > _MOST_GROUPS * group[2]:
            for part, tile in _tiles(threads, group):
                self._tiled.launch([*arguments, tile], part, group, device, stream)
            return
        size = group[0] * group[1] * group[2]
        if size in self._roomier:
            return self._roomier[size].launch(arguments, threads, group, device, stream)
        try:
            return self.kernel(*arguments, threads=threads, block=group, device=device, stream=stream)
        except TracerError:  # it has no place in the source
            raise
        except (errors.CompileError, errors.UnsupportedError) as error:
            raise self.generated.relocated(error) from None
        except errors.KernelFault as fault:
            self.generated.relocate(fault)
            raise
        except (errors.ArgumentError, errors.LaunchError) as error:
            if isinstance(error, errors.ArgumentError) or size <= _ALWAYS_FITS or self._form.most_threads:
                raise type(error)(str(error).removeprefix(f"{self.generated.function}: ")) from error.__cause__
        # MLX's signature gives the user no way to tell the compiler how large a group will be.
        roomier = Variant(self._definition, self._form._replace(most_threads=size))
        roomier.launch(arguments, threads, group, device, stream)
        self._roomier[size] = roomier
