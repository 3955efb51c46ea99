"""The arguments of one call of a kernel."""

from __future__ import annotations

from typing import Any, NamedTuple


class Call(NamedTuple):
    """Under MLX's names, as the user gave them."""

    inputs: Any
    output_shapes: Any
    output_dtypes: Any
    grid: Any
    threadgroup: Any
    template: Any
    init_value: Any
    verbose: bool
    stream: Any
    device: Any
