"""Rank 0 makes a kernel and sends it to all ranks, which run it on their own tensors and add up the results.

    torchrun --standalone --nproc-per-node 2 examples/torchrun_ranks.py [INIT_METHOD]

A kernel that every rank defines for itself needs no sending. Either way, ranks that share a cache folder compile once.
"""

import os
import sys

import torch
import torch.distributed as dist

import kernelkit as kk

SOURCE = """
__global__ void histogram(const int* values, int* counts, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&counts[values[i] % BINS], 1);
}"""
BINS, SHARD = 7, 10_000


def main():
    rank, ranks, gpus = dist.get_rank(), dist.get_world_size(), torch.cuda.device_count()
    device = f"cuda:{int(os.environ['LOCAL_RANK']) % gpus}" if gpus else "cpu"

    parcel = [kk.kernel(SOURCE).specialize(BINS=BINS) if rank == 0 else None]
    dist.broadcast_object_list(parcel)
    (histogram,) = parcel

    values = torch.arange(ranks * SHARD, dtype=torch.int32)
    counts = torch.zeros(BINS, dtype=torch.int32, device=device)
    histogram(values.chunk(ranks)[rank].to(device), counts, SHARD, threads=SHARD)
    dist.all_reduce(counts := counts.cpu())
    assert counts.tolist() == torch.bincount(values % BINS).tolist()

    dist.all_reduce(compiles := torch.tensor(kk.cache.info().compiles))
    if rank == 0:
        print(f"{ranks} ranks agree with PyTorch; compiles: {compiles.item()}")


if __name__ == "__main__":
    method = sys.argv[1] if sys.argv[1:] else "env://"
    dist.init_process_group("gloo", method, rank=int(os.environ["RANK"]), world_size=int(os.environ["WORLD_SIZE"]))
    main()
    dist.destroy_process_group()
