"""kernelkit.atomistic, equal and contiguous beside PyTorch and a device copy, on an NVIDIA GPU."""

import itertools
import statistics
from collections.abc import Callable
from functools import partial

import torch

import kernelkit as kk
from benchmarks.measure import in_turns, replayable, report, verdict
from kernelkit import atomistic, ops

SIDE, CALLS = 73, 100  # 73^3 atoms with 26 neighbours each are 10.1 million pairs


def copy_rate() -> float:
    """Bytes read and written in a second. Not by graph replay, where a copy is slower and would flatter the rest."""
    source, target = torch.randn(2, 1 << 28, device="cuda")

    def copies() -> None:
        for _ in range(10):
            target.copy_(source)
        torch.cuda.synchronize()

    return 10 * 2 * source.nbytes / in_turns({"copies": copies}, 10)["copies"]


def report_rate(what: str, size: int, seconds: float, ceiling: float, target: int | None = None) -> None:
    share = 100 * size / seconds / ceiling
    judged = verdict(share, at_least=target, unit="%")
    print(f"{what:<34}{seconds * 1e6:>8.1f} us   {share:.0f}% of a copy's bandwidth{judged}", flush=True)


def call_times(ours: Callable[[], object], theirs: Callable[[], object], calls: int) -> tuple[float, float]:
    """Of calls that wait for their result, by the host's clock."""
    rivals = {"ours": ours, "theirs": theirs}
    times = in_turns({name: lambda f=f: [f() for _ in range(calls)] for name, f in rivals.items()}, 30)
    return times["ours"] / calls, times["theirs"] / calls


def refuses(check: Callable[..., None], *arguments: torch.Tensor) -> bool:
    try:
        check(*arguments)
    except ValueError:
        return True
    return False


def cell_in_torch(types: torch.Tensor, positions: torch.Tensor, cell: torch.Tensor, pbc: torch.Tensor) -> None:
    """With no boolean indexing, which would read back twice, and no check of shapes."""
    if ((cell != 0).any(1) & ~pbc).any():
        raise ValueError


def pairs_in_torch(*tables: torch.Tensor) -> None:
    pairs, shifts, vectors, positions, cell = tables
    expected = positions[pairs[:, 1]] - positions[pairs[:, 0]] + shifts.to(cell.dtype) @ cell
    if not ((vectors - expected).norm(dim=1) <= (1e-4 if cell.dtype == torch.float32 else 1e-6)).all():
        raise ValueError


def small_checks() -> None:
    types, positions = (
        torch.randint(1, 9, (1000,), dtype=torch.int32, device="cuda"),
        torch.rand(1000, 3, device="cuda"),
    )
    cell, pbc = torch.diag(torch.tensor([9.0, 9, 0])).cuda(), torch.tensor([True, True, False], device="cuda")
    checks = atomistic.validate_system, cell_in_torch
    assert all(refuses(check, types, positions, cell + 1, pbc) for check in checks)
    ours, theirs = call_times(*(partial(check, types, positions, cell, pbc) for check in checks), CALLS)
    report("validate_system", ours, "torch ops", theirs, 0.5)
    check, allowed = partial(atomistic.check_atomic_types, allowed=range(1, 9)), torch.arange(1, 9).to(types)
    assert refuses(check, types + 1)
    ours, theirs = call_times(partial(check, types), lambda: bool(torch.isin(types, allowed).all()), CALLS)
    report("check_atomic_types, 1,000 atoms", ours, "torch.isin", theirs)
    same = types.clone()
    ours, theirs = call_times(partial(ops.equal, types, same), partial(torch.equal, types, same), CALLS)
    report("equal, 1,000 elements", ours, "torch.equal", theirs)


def crystal(dtype: torch.dtype, shuffled: bool) -> tuple[torch.Tensor, ...]:
    """A warm cubic lattice and its pair list, sorted by the first atom unless the pairs are shuffled."""
    sites = torch.cartesian_prod(*[torch.arange(SIDE, device="cuda")] * 3)
    steps = torch.tensor([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)], device="cuda")
    reached = (sites[:, None] + steps).reshape(-1, 3)
    first = torch.arange(len(sites), device="cuda").repeat_interleave(len(steps))
    second = (reached % SIDE * torch.tensor([SIDE**2, SIDE, 1], device="cuda")).sum(1)
    positions, cell = (2 * sites + torch.rand(sites.shape, device="cuda")).to(dtype), torch.eye(3).cuda() * 2 * SIDE
    shifts = reached // SIDE
    vectors = positions[second] - positions[first] + shifts * 2 * SIDE
    order = torch.randperm(len(first), device="cuda") if shuffled else slice(None)
    return torch.stack([first, second], 1).int()[order], shifts.int()[order], vectors[order], positions, cell.to(dtype)


def pair_lists(ceiling: float) -> None:
    for label, dtype, shuffled in [
        ("float32", torch.float32, False),
        ("float64", torch.float64, False),
        ("shuffled", torch.float32, True),
    ]:
        tables = crystal(dtype, shuffled)
        checks = atomistic.validate_pairs, pairs_in_torch
        assert all(refuses(check, *tables[:4], tables[4] + 1e-3) for check in checks)
        ours, theirs = call_times(*(partial(check, *tables) for check in checks), 3)
        size = sum(table.nbytes for table in tables)
        report_rate(f"validate_pairs, {label}", size, ours, ceiling, None if shuffled else 50)
        report("", ours, "torch ops", theirs)


def large_arrays(ceiling: float) -> None:
    def device_time(launch: Callable[[], object]) -> float:
        replay = replayable([launch] * 10)
        return statistics.median(replay() for _ in range(10))

    x = torch.randn(32768, 4096, device="cuda")
    out = atomistic.convert(x, "nm", "A")
    assert torch.equal(out, x * 10) and not ops.equal(x, out)
    report_rate("convert", 2 * x.nbytes, device_time(partial(atomistic.convert, x, "nm", "A", out=out)), ceiling)
    ours, theirs = call_times(partial(ops.equal, x, out.copy_(x)), partial(torch.equal, x, out), 3)
    report_rate("equal", 2 * x.nbytes, ours, ceiling)
    report("", ours, "torch.equal", theirs)
    for label, view, target in [
        ("float32 transposed", x.T, 70),
        ("bfloat16 transposed", x.bfloat16().T, 70),
        ("half of each row", x[:, :2048], None),
    ]:
        out = ops.contiguous(view)
        assert torch.equal(out, view)
        ours, theirs = device_time(partial(ops.contiguous, view, out=out)), device_time(partial(out.copy_, view))
        report_rate(f"contiguous, {label}", 2 * out.nbytes, ours, ceiling, target)
        report("", ours, "torch", theirs)


def run() -> None:
    kk.device("cuda")
    ceiling = copy_rate()
    print(f"a copy moves {ceiling / 1e12:.2f} TB/s")
    small_checks()
    pair_lists(ceiling)
    large_arrays(ceiling)
