"""Runs a tuned function in Ray tasks. Workers that share a cache folder compile and tune once between them.

On your own cluster, call `ray.init` as usual and then `main`. Add `num_gpus=1` to `ray.remote` to give a task a GPU.
"""

import os
import site
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

import kernelkit as kk

row_sums = kk.kernel("""
__global__ void row_sums(const float* x, float* sums, int columns) {
    __shared__ float partial[BLOCK];
    float sum = 0;
    for (int i = threadIdx.x; i < columns; i += BLOCK) sum += x[blockIdx.x * columns + i];
    partial[threadIdx.x] = sum;
    for (int half = BLOCK / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}""")


@kk.autotune({"BLOCK": [32, 128]}, reference=lambda x: x.sum(axis=1))
def sum_rows(x, *, BLOCK):
    sums, kernel = np.empty(len(x), np.float32), row_sums.specialize(BLOCK=BLOCK)
    kernel(x, sums, x.shape[1], grid=len(x), block=BLOCK, device=kernel.devices[0])
    return sums


@contextmanager
def local_cluster():
    """Two workers that only this machine can reach, and that call nobody outside it."""
    with tempfile.TemporaryDirectory() as home:
        # Even with usage statistics off, Ray asks the clouds' metadata services where it runs, unless it finds this.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            "HOME": home,
            "KERNELKIT_CACHE_DIR": str(kk.cache.info().directory),
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_USAGE_STATS_ENABLED": "0",
            # On Linux too, this keeps Ray to loopback. It is read at import.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        with mock.patch.dict(os.environ, environment):
            import ray

            # Finding a TPU would be another reason to ask.
            options = {"resources": {"TPU": 0}, "include_dashboard": False, "object_store_memory": 100 << 20}
            with ray.init("local", num_cpus=2, **options):
                yield


def main():
    import ray

    @ray.remote
    def task(x):
        return sum_rows(x)

    shards = np.random.default_rng(0).integers(10, size=(8, 64, 1000)).astype(np.float32)
    np.testing.assert_array_equal(ray.get([task.remote(x) for x in shards]), shards.sum(axis=2))
    print(f"{len(shards)} tasks agree with NumPy")


if __name__ == "__main__":
    with local_cluster():
        main()
