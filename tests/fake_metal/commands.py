"""Queues, command buffers and encoders. A command buffer runs when somebody waits for it or for a later one."""

import math
import threading
import time
from collections import deque
from functools import partial

import numpy as np

import kernelkit as kk
from fake_metal.bridge import MTLSize, NSError, NSObject, autoreleased, machine, misuses, require, selector, unsigned
from fake_metal.buffers import MTLBuffer
from fake_metal.shaders import THREADGROUP_BYTES, MTLComputePipelineState

NOT_ENQUEUED, COMMITTED, COMPLETED, ERROR = 0, 2, 4, 5
PAGE_FAULT = 3
_running = threading.RLock()
_busy_queues = set()


def finish():
    """Lets the GPU run all that has been committed."""
    for queue in list(_busy_queues):
        queue.run_until(None)


class MTLCommandQueue(NSObject):
    def __init__(self, capacity):
        self.capacity, self.committed = capacity, deque()

    @selector()
    def commandBuffer(self):
        require(len(self.committed) < self.capacity, "the queue is full, and would block")
        return autoreleased(MTLCommandBuffer(self))

    def run_until(self, last):
        with _running:
            while self.committed and (last is None or last.state == COMMITTED):
                self.committed.popleft().run()
            _busy_queues.discard(self)
            if self.committed:
                _busy_queues.add(self)


class MTLCommandBuffer(NSObject):
    def __init__(self, queue):
        self.queue, self.state, self.is_encoding = queue, NOT_ENQUEUED, False
        self.work, self.failure, self.times = [], None, (0.0, 0.0)

    def start(self, encoder):
        require(self.state == NOT_ENQUEUED, "an encoder for a committed command buffer")
        require(not self.is_encoding, "two encoders at once")
        self.is_encoding = True
        return autoreleased(encoder(self))

    @selector()
    def computeCommandEncoder(self):
        return self.start(MTLComputeCommandEncoder)

    @selector()
    def blitCommandEncoder(self):
        return self.start(MTLBlitCommandEncoder)

    @selector()
    def commit(self):
        require(self.state == NOT_ENQUEUED, "a second commit")
        require(not self.is_encoding, "a commit with an open encoder")
        if code := machine.errors and machine.errors.pop(0):
            self.failure = NSError(code, f"injected error {code}")
        machine.log += [entry for entry, _ in self.work]
        self.state = COMMITTED
        self.queue.committed.append(self)
        _busy_queues.add(self.queue)

    def run(self):
        started = time.monotonic()
        try:
            for _, command in () if self.failure else self.work:
                command()
        except kk.KernelFault as fault:
            self.failure = NSError(PAGE_FAULT, f"GPU address fault ({fault})")
        self.work, self.times = [], (started, time.monotonic())
        self.state = ERROR if self.failure else COMPLETED

    @selector()
    def waitUntilCompleted(self):
        require(self.state != NOT_ENQUEUED, "a wait for a command buffer that is not committed never ends")
        self.queue.run_until(self)

    @selector()
    def status(self):
        return self.state

    @selector()
    def error(self):
        return self.failure if self.state == ERROR else None

    @selector()
    def GPUStartTime(self):
        return self.times[0]

    @selector()
    def GPUEndTime(self):
        return self.times[1]


class MTLCommandEncoder(NSObject):
    def __init__(self, commands):
        self.commands = commands

    def __del__(self):
        if self.commands is not None:
            misuses.append("an encoder was released without endEncoding")

    def check_open(self):
        require(self.commands is not None, "an encoder that has ended")

    def add(self, entry, command):
        self.check_open()
        self.commands.work.append((entry, command))

    @selector()
    def endEncoding(self):
        self.check_open()
        self.commands.is_encoding, self.commands = False, None


class MTLBlitCommandEncoder(MTLCommandEncoder):
    @staticmethod
    def span(buffer, offset, size):
        require(isinstance(buffer, MTLBuffer), "a blit takes buffers")
        require(size and not size % 4 and not offset % 4, f"a blit of {size} bytes at {offset}")
        return buffer.span(offset, size)

    @selector()
    def copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(self, source, start, target, place, size):
        spans = self.span(target, place, size), self.span(source, start, size)
        require(not np.shares_memory(*spans), "a copy onto itself")
        self.add(("copy", size), lambda retained=(source, target): np.copyto(*spans))

    @selector()
    def fillBuffer_range_value_(self, buffer, span, value):
        filled = self.span(buffer, *span)
        self.add(("fill", span[1]), lambda retained=buffer: filled.fill(value))


class MTLComputeCommandEncoder(MTLCommandEncoder):
    def __init__(self, commands):
        super().__init__(commands)
        self.pipeline, self.buffers, self.lengths = None, {}, {}

    def put(self, table, index, value):
        self.check_open()
        unsigned(index)
        require(index < 31, f"the index {index}")
        table[index] = value

    @selector()
    def setComputePipelineState_(self, pipeline):
        self.check_open()
        require(isinstance(pipeline, MTLComputePipelineState), "no pipeline")
        self.pipeline = pipeline

    @selector()
    def setBuffer_offset_atIndex_(self, buffer, offset, index):
        unsigned(offset)
        require(buffer is None or isinstance(buffer, MTLBuffer), "no buffer")
        require(offset < (buffer.memory.size if buffer else 1), f"the offset {offset} is past the buffer")
        self.put(self.buffers, index, (buffer, offset))

    @selector()
    def setBytes_length_atIndex_(self, data, length, index):
        unsigned(length)
        require(0 < length <= min(4096, memoryview(data).nbytes), f"setBytes with {length} bytes")
        copy = MTLBuffer(length)
        copy.memory[:] = np.frombuffer(data, np.uint8, length)
        self.put(self.buffers, index, (copy, 0))

    @selector()
    def setThreadgroupMemoryLength_atIndex_(self, length, index):
        unsigned(length)
        require(not length % 16, f"{length} bytes of threadgroup memory are no multiple of 16")
        self.put(self.lengths, index, length)

    def dispatch(self, kind, extent, threads, group):
        pipeline = self.pipeline
        require(pipeline, "a dispatch without a pipeline")
        require(all(extent) and all(group), "an empty dispatch")
        require(max(threads) < 1 << 32, "more threads along an axis than a position holds")
        require(math.prod(group) <= pipeline.most_threads, f"{group} is past the pipeline's limit")
        total = sum(self.lengths.values()) + pipeline.static_bytes
        require(total <= THREADGROUP_BYTES, f"{total} bytes of threadgroup memory")
        pipeline.check(self.buffers, self.lengths)
        run = partial(pipeline.run, dict(self.buffers), dict(self.lengths), threads, group)
        self.add((kind, tuple(extent), tuple(group), dict(self.lengths)), run)

    @selector()
    def dispatchThreads_threadsPerThreadgroup_(self, threads, group):
        require(type(threads) is type(group) is MTLSize, "a dispatch takes MTLSize")
        self.dispatch("threads", threads, threads, group)

    @selector()
    def dispatchThreadgroups_threadsPerThreadgroup_(self, groups, group):
        require(type(groups) is type(group) is MTLSize, "a dispatch takes MTLSize")
        self.dispatch("groups", groups, [a * b for a, b in zip(groups, group, strict=True)], group)
