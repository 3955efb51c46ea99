"""The CPU beside NumPy: a tiny launch, and one that is all memory traffic."""

import numpy as np

import kernelkit as kk
from benchmarks.measure import SAXPY, in_turns, repeated, report


def run() -> None:
    saxpy = kk.kernel(SAXPY)
    for n in (16, 1000):
        x, y, batch = np.ones(n, np.float32), np.zeros(n, np.float32), 2000
        ours = repeated("saxpy(1.0, x, y, n, threads=n)", batch, saxpy=saxpy, x=x, y=y, n=n)
        ours()
        np.testing.assert_array_equal(y, batch)
        times = in_turns({"ours": ours, "add": repeated("add(x, y, out=y)", batch, add=np.add, x=x, y=y)}, 50)
        report(f"CPU launch, {n} elements", times["ours"] / batch, "np.add(out=)", times["add"] / batch, 5)

    x, y = np.ones(16, np.float32), np.zeros(16, np.float32)
    nested = kk.kernel("struct S { float a; const float* x; }; __global__ void f(S s, float* y) { *y += s.a * *s.x; }")
    ours = repeated("nested({'a': 1.0, 'x': x}, y, grid=1, block=1)", batch, nested=nested, x=x, y=y)
    ours()
    assert y[0] == batch
    times = in_turns({"ours": ours, "add": repeated("add(x, y, out=y)", batch, add=np.add, x=x, y=y)}, 50)
    report("CPU launch, a struct", times["ours"] / batch, "np.add(out=)", times["add"] / batch, 5)

    x, y, scratch = np.random.default_rng(0).standard_normal((3, 1 << 24), np.float32)
    expected = y + 2 * x
    saxpy(2.0, x, y, x.size, threads=x.size)
    np.testing.assert_array_equal(y, expected)
    rivals = {
        "ours": lambda: saxpy(2.0, x, y, x.size, threads=x.size),
        "numpy": lambda: np.add(y, np.multiply(x, np.float32(2), out=scratch), out=y),
    }
    times = in_turns(rivals, 20)
    report("CPU saxpy, 2^24", times["ours"], "NumPy, no temporary", times["numpy"], 1)
