"""Every selector and enum value of Metal's that kernelkit uses.

Other modules hold Metal's objects but never send them a message. Metal aborts the process on misuse, or ignores
it, so callers check their arguments first.
"""

from __future__ import annotations

import ctypes
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from kernelkit.errors import DeviceError

MTLBindingTypeBuffer = 0
MTLCommandBufferErrorPageFault = 3
MTLCommandBufferStatusCompleted = 4
MTLCommandBufferStatusError = 5
# A vector's type is its element's, plus one for each further element.
MTLDataTypeBFloat = 121
MTLDataTypeBool = 53
MTLDataTypeChar = 45
MTLDataTypeFloat = 3
MTLDataTypeHalf = 16
MTLDataTypeInt = 29
MTLDataTypeLong = 81
MTLDataTypeShort = 37
MTLDataTypeStruct = 1
MTLDataTypeUChar = 49
MTLDataTypeUInt = 33
MTLDataTypeULong = 85
MTLDataTypeUShort = 41
MTLGPUFamilyApple2 = 1002
MTLGPUFamilyApple6 = 1006
MTLGPUFamilyApple7 = 1007
MTLGPUFamilyMetal3 = 5001
MTLLanguageVersion3_0 = 3 << 16
MTLLanguageVersion3_1 = 3 << 16 | 1
MTLLanguageVersion3_2 = 3 << 16 | 2
MTLMathFloatingPointFunctionsFast = 0
MTLMathFloatingPointFunctionsPrecise = 1
MTLMathModeFast = 2
MTLMathModeSafe = 0
MTLPipelineOptionBindingInfo = 1
MTLPipelineOptionBufferTypeInfo = 2
MTLResourceStorageModeShared = 0
MTLStorageModeShared = 0

Object = Any  # one of Metal's
_P = ParamSpec("_P")
_R = TypeVar("_R")


class Refused(Exception):
    """Carries the words of Apple's compiler."""


class Constant(NamedTuple):
    name: str
    number: int | None
    data_type: int
    value: bytes


class Pipeline(NamedTuple):
    state: Object
    max_threads: int
    simd_width: int
    static_threadgroup_bytes: int


class Binding(NamedTuple):
    """A buffer parameter, as Apple's compiler laid it out."""

    name: str
    number: int
    size: int
    align: int
    offsets: dict[str, int]  # of a struct's fields


class Dispatch(NamedTuple):
    pipeline: Pipeline
    buffers: Sequence[tuple[int, Object, int]]  # the index, the buffer or None, and the offset
    values: Sequence[tuple[int, bytes]]
    threadgroups: Sequence[tuple[int, int]]  # the index and the length
    extent: Sequence[int]
    group: Sequence[int]
    counts_threads: bool  # whether the extent does, or counts groups


class Copy(NamedTuple):
    target: Object
    target_offset: int
    source: Object
    source_offset: int
    size: int


class Clear(NamedTuple):
    target: Object
    offset: int
    size: int


class Outcome(NamedTuple):
    """Of a command buffer. Times are in seconds, on the GPU's clock."""

    started: float
    ended: float
    error: str | None = None
    error_code: int | None = None


def _message(method: Callable[Concatenate[Gpu, _P], _R]) -> Callable[Concatenate[Gpu, _P], _R]:
    """A script has no run loop, so without a pool of its own each call would leak its temporary objects."""

    @wraps(method)
    def send(gpu: Gpu, /, *arguments: _P.args, **keywords: _P.kwargs) -> _R:
        gpu.check_process()
        with gpu._objc.autorelease_pool():
            return method(gpu, *arguments, **keywords)

    return send


def _words_of(error: Object) -> str:
    return "Metal gave no reason" if error is None else str(error.localizedDescription())


def _made(result: Sequence[Object]) -> Object:
    """A call can succeed and still give an error object, for its warnings."""
    if result[0] is None:
        raise Refused(_words_of(result[-1]))
    return result[0]


class Gpu:
    def __init__(self, metal: Any, objc: Any) -> None:
        self._metal, self._objc, self._process = metal, objc, os.getpid()
        with objc.autorelease_pool():
            # Without a window server there may be no default one.
            device = metal.MTLCreateSystemDefaultDevice() or next(iter(metal.MTLCopyAllDevices()), None)
            if device is None:
                raise DeviceError("Metal finds no Apple GPU, as in some virtual machines and sandboxes")
            self._device = device
            self.language_version = self._newest_language()
            self.name = str(device.name())
            group = device.maxThreadsPerThreadgroup()
            self.max_group = int(group.width), int(group.height), int(group.depth)
            self.max_threadgroup_bytes = int(device.maxThreadgroupMemoryLength())
            self.max_buffer_bytes = int(device.maxBufferLength())
            self.memory_bytes = int(device.recommendedMaxWorkingSetSize())

    def _newest_language(self) -> int:
        """By the selectors that came with each macOS, since an old Python is told a wrong system version.

        3.2 is the last because the translator passes for it, and sources should take the same branches everywhere.
        """
        options = self._metal.MTLCompileOptions.new()
        if options.respondsToSelector_("setMathMode:"):
            return MTLLanguageVersion3_2
        if self._device.respondsToSelector_("architecture"):
            return MTLLanguageVersion3_1
        if options.respondsToSelector_("setOptimizationLevel:"):
            return MTLLanguageVersion3_0
        raise DeviceError("kernelkit needs macOS 13 or later to use an Apple GPU")

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._process

    def check_process(self) -> None:
        if self.inherited:
            raise DeviceError(
                "this process inherited the GPU from its parent. Metal does not survive fork(); "
                "start workers with the 'spawn' or 'forkserver' method"
            )

    @_message
    def is_in_family(self, *families: int) -> bool:
        return any(self._device.supportsFamily_(family) for family in families)

    @_message
    def compile(self, text: str, fast_math: bool) -> Object:
        options = self._metal.MTLCompileOptions.new()
        options.setLanguageVersion_(self.language_version)
        if options.respondsToSelector_("setMathMode:"):
            options.setMathMode_(MTLMathModeFast if fast_math else MTLMathModeSafe)
            functions = MTLMathFloatingPointFunctionsFast if fast_math else MTLMathFloatingPointFunctionsPrecise
            options.setMathFloatingPointFunctions_(functions)
        else:
            options.setFastMathEnabled_(fast_math)
        return _made(self._device.newLibraryWithSource_options_error_(text, options, None))

    @_message
    def function(self, library: Object, name: str, constants: Sequence[Constant] | None) -> Object:
        """A function that mentions function constants needs `constants`, even if there are none to set."""
        names = [str(each) for each in library.functionNames()]
        if name not in names:
            raise Refused(f"the compiled library has no function {name}; it has {', '.join(names[:20]) or 'none'}")
        if constants is None:
            return _made([library.newFunctionWithName_(name), None])
        values = self._metal.MTLFunctionConstantValues.new()
        # PyObjC has no metadata for these selectors, so they take an address instead of bytes.
        storage = [ctypes.create_string_buffer(constant.value) for constant in constants]
        for constant, address in zip(constants, map(ctypes.addressof, storage), strict=True):
            if constant.number is None:
                values.setConstantValue_type_withName_(address, constant.data_type, constant.name)
            else:
                values.setConstantValue_type_atIndex_(address, constant.data_type, constant.number)
        return _made(library.newFunctionWithName_constantValues_error_(name, values, None))

    @_message
    def pipeline(self, function: Object) -> Pipeline:
        state = _made(self._device.newComputePipelineStateWithFunction_error_(function, None))
        figures = (
            state.maxTotalThreadsPerThreadgroup(),
            state.threadExecutionWidth(),
            state.staticThreadgroupMemoryLength(),
        )
        return Pipeline(state, *map(int, figures))

    @_message
    def reflect(self, function: Object) -> list[Binding] | None:
        """None if PyObjC does not hand the reflection over. Only the self-test relies on this."""
        # PyObjC's own metadata does not mark the reflection as an output.
        output = {"type": b"^@", "type_modifier": b"o"}
        self._objc.registerMetaDataForSelector(
            b"NSObject",
            b"newComputePipelineStateWithFunction:options:reflection:error:",
            {
                "retval": {"already_retained": True, "type": b"@"},
                "arguments": {2: {"type": b"@"}, 3: {"type": b"Q"}, 4: output, 5: output},
            },
        )
        options = MTLPipelineOptionBindingInfo | MTLPipelineOptionBufferTypeInfo
        result = self._device.newComputePipelineStateWithFunction_options_reflection_error_(
            function, options, None, None
        )
        _made(result)
        if len(result) < 3 or result[1] is None:
            return None
        return [_binding(each) for each in result[1].bindings() if each.type() == MTLBindingTypeBuffer]

    @_message
    def new_buffer(self, length: int) -> Object | None:
        """The length must be from 1 to `max_buffer_bytes`."""
        return self._device.newBufferWithLength_options_(length, MTLResourceStorageModeShared)

    @_message
    def buffer_at(self, pointer: int) -> tuple[Object, int, bool]:
        """The buffer that DLPack's `data` stands for, its length, and whether the host can reach its contents."""
        buffer = self._objc.objc_object(c_void_p=ctypes.c_void_p(pointer))
        return buffer, int(buffer.length()), buffer.storageMode() == MTLStorageModeShared

    @_message
    def pointer_to(self, buffer: Object) -> int:
        return int(buffer.__c_void_p__().value)

    @_message
    def contents(self, buffer: Object) -> memoryview:
        """Of a shared buffer. The view does not keep the buffer alive."""
        view: memoryview = buffer.contents().as_buffer(buffer.length())
        return view

    @_message
    def new_queue(self, most_command_buffers: int) -> Object:
        queue = self._device.newCommandQueueWithMaxCommandBufferCount_(most_command_buffers)
        if queue is None:
            raise DeviceError("Metal gives no command queue")
        return queue

    @_message
    def submit(self, queue: Object, command: Dispatch | Copy | Clear) -> Object:
        """Commits a command buffer that holds this one command, and returns it."""
        commands = queue.commandBuffer()
        if commands is None:
            raise DeviceError("Metal gives no command buffer")
        encoder = commands.computeCommandEncoder() if isinstance(command, Dispatch) else commands.blitCommandEncoder()
        if encoder is None:
            raise DeviceError("Metal gives no command encoder")
        try:
            if isinstance(command, Dispatch):
                self._encode(encoder, command)
            elif isinstance(command, Copy):
                encoder.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(
                    command.source, command.source_offset, command.target, command.target_offset, command.size
                )
            else:
                encoder.fillBuffer_range_value_(command.target, (command.offset, command.size), 0)
        finally:
            encoder.endEncoding()  # releasing an open one aborts
        commands.commit()
        return commands

    def _encode(self, encoder: Object, dispatch: Dispatch) -> None:
        encoder.setComputePipelineState_(dispatch.pipeline.state)
        for index, buffer, offset in dispatch.buffers:
            encoder.setBuffer_offset_atIndex_(buffer, offset, index)
        for index, value in dispatch.values:
            encoder.setBytes_length_atIndex_(value, len(value), index)
        for index, length in dispatch.threadgroups:
            encoder.setThreadgroupMemoryLength_atIndex_(length, index)
        extent, group = self._metal.MTLSizeMake(*dispatch.extent), self._metal.MTLSizeMake(*dispatch.group)
        if dispatch.counts_threads:
            encoder.dispatchThreads_threadsPerThreadgroup_(extent, group)
        else:
            encoder.dispatchThreadgroups_threadsPerThreadgroup_(extent, group)

    @_message
    def outcome(self, commands: Object, wait: bool) -> Outcome | None:
        """None while the command buffer has not ended."""
        if wait:
            commands.waitUntilCompleted()
        status = commands.status()
        if status not in (MTLCommandBufferStatusCompleted, MTLCommandBufferStatusError):
            return None
        times = float(commands.GPUStartTime()), float(commands.GPUEndTime())
        if status == MTLCommandBufferStatusCompleted:
            return Outcome(*times)
        error = commands.error()
        return Outcome(*times, _words_of(error), None if error is None else int(error.code()))


def _binding(found: Object) -> Binding:
    members = found.bufferStructType().members() if found.bufferDataType() == MTLDataTypeStruct else ()
    offsets = {str(member.name()): int(member.offset()) for member in members}
    figures = found.index(), found.bufferDataSize(), found.bufferAlignment()
    return Binding(str(found.name()), int(figures[0]), int(figures[1]), int(figures[2]), offsets)


@cache
def open_gpu() -> Gpu:
    """Raises a DeviceError that says why, if there is none."""
    if sys.platform != "darwin" and "Metal" not in sys.modules:
        raise DeviceError("Apple GPUs need macOS; Metal source runs on the other devices here")
    try:
        return Gpu(importlib.import_module("Metal"), importlib.import_module("objc"))
    except ImportError as error:
        raise DeviceError(f"Apple GPUs need PyObjC ({error}); `pip install pyobjc-framework-Metal`") from None
