"""The inputs and results of the textbook kernels in cpu_kernels.cu."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SOURCE = Path(__file__).with_name("cpu_kernels.cu")


class Case(NamedTuple):
    name: str
    inputs: list[Any]
    expected: Any
    n: int
    threads: tuple[int, ...]
    block: tuple[int, ...]


def cases() -> Iterator[Case]:
    """Small integers, so that every sum is exact."""
    random = np.random.default_rng(0)
    a, b = random.integers(-4, 4, (2, 512, 512)).astype(np.float32)
    yield Case("matmul", [a, b], a @ b, 512, (512, 512), (16, 16))
    x = random.integers(-4, 4, (1 << 14, 256)).astype(np.float32)
    yield Case("reduction", [x], x.sum(1), x.size, (x.size,), (256,))
    yield Case("scan", [x], x.cumsum(1), x.size, (x.size,), (256,))
    samples = random.integers(0, 256, 1 << 24, np.uint8)
    yield Case("histogram", [samples], np.bincount(samples).astype(np.uint32), samples.size, (1 << 18,), (256,))
    image = random.integers(-4, 4, (2050, 2050)).astype(np.float32)
    expected = image[1:-1, :-2] + image[1:-1, 2:] + image[:-2, 1:-1] + image[2:, 1:-1] - 4 * image[1:-1, 1:-1]
    for name in ("stencil", "tiled_stencil"):
        yield Case(name, [image], expected, 2048, (2048, 2048), (16, 16))
