"""Has kk.autotune try other tilings of the dense ops on an NVIDIA GPU. The defaults in kernelkit.ops come from this."""

from collections.abc import Callable
from itertools import product
from typing import Any
from unittest import mock

import torch

import kernelkit as kk
from benchmarks.dense import random
from kernelkit import ops
from kernelkit.ops import _calls, _mapping, _matmul_hopper, _matmul_hopper_odd, _matmul_tiles, _reducing, _row_teams


def tune(label: str, module: Any, name: str, tilings: list[Any], op: Callable[..., Any], *arguments: Any) -> None:
    default = getattr(module, name)
    is_table = isinstance(default, dict)

    @kk.autotune(
        {"tiling": list(dict.fromkeys([next(iter(default)) if is_table else default, *tilings]))}, rtol=0.02, atol=0.02
    )
    def candidate(*arguments: Any, tiling: Any) -> Any:
        _calls.forget_plans()
        with mock.patch.object(module, name, {tiling: 1.0} if is_table else tiling):
            return op(*arguments)

    trials = candidate.tune(*arguments).trials
    ranked = sorted(trials, key=lambda trial: trial.time or float("inf"))
    shown = [
        f"{tuple(each.config['tiling'])} " + (f"{each.time * 1e6:.1f}" if each.time else each.status) for each in ranked
    ]
    print(f"{label}, in us:", ", ".join(shown), flush=True)
    _calls.forget_plans()


def run() -> None:
    kk.device("cuda")
    x = random(16384, 4096)
    tilings: list[Any] = [_mapping._Tiling(*each) for each in product((16, 32), (128, 256, 512))]
    tune("gelu", _mapping, "_ON_A_GPU", tilings, ops.gelu, x)
    tune("cast", _mapping, "_ON_A_GPU", tilings, lambda x: ops.cast(x, "float32"), x)
    tilings = [
        _reducing._Tiling(*each)
        for each in [
            (32, 6, 8, 64, 32),
            (12, 12, 8, 64, 16),
            (6, 3, 8, 8, 16),
            (32, 6, 32, 64, 16),
            (64, 32, 8, 64, 16),
        ]
    ]
    for axis in (None, 0, 1):
        tune(f"sum over {axis}", _reducing, "_ON_A_GPU", tilings, lambda x, axis=axis: ops.sum(x, axis), x)
    tilings = [_row_teams._Tiling(*each) for each in [(4, 2), (4, 3), (6, 6), (8, 8)]]
    for width in (2048, 32768, 50257, 131072, 151936):
        rows, weight = x.view(-1)[: x.numel() // width * width].view(-1, width), random(width)
        tune(f"softmax of {width}", _row_teams, "_ON_A_GPU", tilings, ops.softmax, rows)
        tune(f"layer_norm of {width}", _row_teams, "_ON_A_GPU", tilings, ops.layer_norm, rows, weight, weight)
    a, odd = random(4096, 4096), random(4097, 4097)
    shapes = [(128, 256, 4, 1), (128, 256, 4, 2), (128, 128, 6, 1), (128, 128, 6, 2), (64, 128, 8, 1), (64, 64, 8, 1)]
    tune("matmul", _matmul_hopper, "_TILINGS", [_matmul_hopper._Tiling(*each) for each in shapes], ops.matmul, a, a)
    whole_waves = random(6143, 4097), random(4097, 5631)
    tune("odd matmul", _matmul_hopper_odd, "_TILINGS", [*_matmul_hopper_odd._TILINGS], ops.matmul, *whole_waves)
    tilings = [
        _matmul_tiles._Mma(*each) for each in [(128, 32, 3), (128, 32, 2), (128, 64, 3), (64, 16, 4), (64, 32, 3)]
    ]
    with mock.patch.object(_matmul_tiles, "_has_wgmma", lambda *_: False):
        tune("matmul without wgmma", _matmul_tiles, "_MMA", tilings, lambda a: ops.matmul(a, a), a)
        tune("the same, odd", _matmul_tiles, "_MMA", tilings, ops.matmul, odd, odd)
    tilings = [_matmul_tiles._Portable(*each) for each in [(128, 8), (128, 16), (64, 16)]]
    tune("matmul, float32", _matmul_tiles, "_PORTABLE", tilings, ops.matmul, a.to(torch.float32), a.float())
