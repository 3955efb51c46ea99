import numpy as np

from fake_metal.bridge import NSObject, require, selector, unsigned

SHARED, PRIVATE = 0, 2
_PAGE = 16384


class _Contents:
    """An `objc.varlist`."""

    def __init__(self, buffer):
        self._buffer = buffer

    def as_buffer(self, count):
        unsigned(count)
        require(count <= self._buffer.memory.size, "a view past a buffer's end")
        return memoryview(self._buffer.memory[:count])


class MTLBuffer(NSObject):
    def __init__(self, length, mode=SHARED):
        storage = np.full(length + _PAGE, 0xCD, np.uint8)
        start = -storage.ctypes.data % _PAGE
        self.memory, self.mode = storage[start : start + length], mode

    def __del__(self):
        self.memory[:4096] = 0xDD  # views of its contents do not keep it alive

    @selector()
    def length(self):
        return self.memory.size

    @selector()
    def storageMode(self):
        return self.mode

    @selector()
    def contents(self):
        require(self.mode == SHARED, "only a shared buffer's contents are in step with the GPU")
        return _Contents(self)

    def span(self, offset, size):
        unsigned(offset, size)
        require(offset + size <= self.memory.size, "a range past a buffer's end")
        return self.memory[offset : offset + size]
