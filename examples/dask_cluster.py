"""Maps a kernel over the chunks of a Dask array. Each worker compiles it for its own best device.

On your own cluster, pass its `Client` to `main`. The scheduler and the workers need kernelkit, and none of these files.
"""

from contextlib import contextmanager

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import kernelkit as kk

horner = kk.kernel("""
template <class T, int TERMS> __global__ void horner(const T* coefficients, const T* x, T* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    T sum = 0;
    for (int term = 0; term < TERMS; ++term) sum = sum * x[i] + coefficients[term];
    y[i] = sum;
}""")
COEFFICIENTS = np.array([2.0, -3.0, 0.5, 1.0])
cubic, coefficients = horner.specialize(TERMS=len(COEFFICIENTS)), kk.constant(COEFFICIENTS)


def evaluate(x):
    y = np.empty_like(x)
    cubic(coefficients, x, y, len(x), threads=len(x), device=cubic.devices[0])
    return y


@contextmanager
def local_cluster():
    """Two worker processes that only this machine can reach."""
    # The scheduler serves HTTP even without a dashboard.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


def main(client):
    x = da.linspace(-1, 1, 800_000, chunks=100_000)
    y = client.compute(x.map_blocks(evaluate, meta=np.empty(0))).result()
    np.testing.assert_allclose(y, np.polyval(COEFFICIENTS, x.compute(scheduler=client)), atol=1e-14)
    print(f"{x.npartitions} chunks agree with NumPy")


if __name__ == "__main__":
    with local_cluster() as client:
        main(client)
