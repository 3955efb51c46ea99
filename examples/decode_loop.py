"""Serves requests through one gated delta layer with a pool of states, as an inference server does.

Requests come and go, and each holds a row of the pool while it lives. New prompts are packed into one call. Every
decode step has the same shapes and buffers, whatever is running, so it allocates nothing and suits a graph capture.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

import kernelkit as kk
from kernelkit import ops

KEY_HEADS, VALUE_HEADS, HEAD_SIZE = 2, 4, 32
PACKED, GATES = (2 * KEY_HEADS + VALUE_HEADS) * HEAD_SIZE, 2 * VALUE_HEADS
STATE, BATCH = (VALUE_HEADS, HEAD_SIZE, HEAD_SIZE), 3


@dataclass
class Request:
    """Random numbers stand for the projections of its tokens, of which the first `prompt` arrive together."""

    name: str
    prompt: int
    packed: np.ndarray
    ba: np.ndarray
    results: list = field(default_factory=list)
    row: int = -1


class Server:
    def __init__(self, device, dt_bias, a_exp):
        self.device, self.weights = device, (dt_bias, a_exp)
        self.pool = kk.empty((BATCH, *STATE), "float32", device=device)  # has_state spares clearing a row
        self.free_rows = list(range(BATCH))
        self.packed = kk.empty((BATCH, 1, PACKED), "float32", device=device)
        self.ba = kk.empty((BATCH, 1, GATES), "float32", device=device)
        self.rows = kk.empty(BATCH, "int32", device=device)
        self.out = kk.empty((BATCH, 1, VALUE_HEADS, HEAD_SIZE), "float32", device=device)

    def put(self, values):
        return kk.asarray(np.asarray(values), self.device)

    def prefill(self, requests):
        for request in requests:
            request.row = self.free_rows.pop()
        boundaries = np.cumsum([0, *(request.prompt for request in requests)])
        y, _ = ops.gated_delta_fused(
            self.put(np.concatenate([request.packed[: request.prompt] for request in requests])[None]),
            self.put(np.concatenate([request.ba[: request.prompt] for request in requests])[None]),
            *self.weights,
            state=self.pool,
            cu_seqlens=self.put(boundaries),
            state_indices=self.put([request.row for request in requests]),
            has_state=self.put([False] * len(requests)),
        )
        for request, results in zip(requests, np.split(y.numpy()[0], boundaries[1:-1]), strict=True):
            request.results.extend(results)

    def decode(self, requests):
        packed, ba = np.zeros(self.packed.shape, np.float32), np.zeros(self.ba.shape, np.float32)
        rows = np.full(BATCH, -1, np.int32)  # a place that nobody takes touches no state
        for place, request in enumerate(requests):
            token = len(request.results)
            packed[place], ba[place], rows[place] = request.packed[token], request.ba[token], request.row
        self.packed.copy_from(packed)
        self.ba.copy_from(ba)
        self.rows.copy_from(rows)
        ops.gated_delta_fused(
            self.packed, self.ba, *self.weights, state=self.pool, state_indices=self.rows, out=self.out
        )
        for request, result in zip(requests, self.out.numpy(), strict=False):
            request.results.append(result[0].copy())

    def serve(self, requests):
        """Yields each request as it ends."""
        waiting, running = deque(requests), []
        while waiting or running:
            if admitted := [waiting.popleft() for _ in range(min(len(waiting), len(self.free_rows)))]:
                self.prefill(admitted)
            stepping, running = running + admitted, []
            self.decode(stepping)
            for request in stepping:
                if len(request.results) < len(request.packed):
                    running.append(request)
                else:
                    self.free_rows.append(request.row)
                    yield request


def main(device):
    generator = np.random.default_rng(0)

    def random(*shape):
        return generator.standard_normal(shape, np.float32)

    weights = [kk.asarray(each, device) for each in (random(VALUE_HEADS), np.exp(random(VALUE_HEADS)))]
    lengths = {"Ada": (5, 9), "Ben": (2, 4), "Cai": (7, 15), "Dee": (1, 7), "Eli": (4, 6)}
    requests = [
        Request(name, first, random(total, PACKED), random(total, GATES)) for name, (first, total) in lengths.items()
    ]
    server = Server(device, *weights)
    print(f"{len(requests)} requests share {BATCH} states on {device}")
    for request in server.serve(requests):
        inputs = server.put(request.packed[None]), server.put(request.ba[None])
        alone, _ = ops.gated_delta_fused(*inputs, *weights, state=kk.zeros((1, *STATE), "float32", device=device))
        assert np.array_equal(request.results, alone.numpy()[0])
        print(f"{request.name}: {len(request.results)} tokens in row {request.row}; equals its solo run")


if __name__ == "__main__":
    main(kk.device())
