from fake_metal import shaders
from fake_metal.bridge import MTLSize, NSObject, machine, registered, require, selector, unsigned
from fake_metal.buffers import MTLBuffer
from fake_metal.commands import MTLCommandQueue


class MTLDevice(NSObject):
    @selector()
    def name(self):
        return "Fake GPU"

    @selector(since=14)
    def architecture(self):
        return NSObject()

    @selector()
    def supportsFamily_(self, family):
        return family in machine.families

    @selector()
    def maxThreadsPerThreadgroup(self):
        return MTLSize(1024, 1024, 1024)

    @selector()
    def maxThreadgroupMemoryLength(self):
        return shaders.THREADGROUP_BYTES

    @selector()
    def maxBufferLength(self):
        return machine.memory_bytes // 2

    @selector()
    def recommendedMaxWorkingSetSize(self):
        return machine.memory_bytes

    @selector()
    def newBufferWithLength_options_(self, length, options):
        unsigned(length, options)
        require(0 < length <= machine.memory_bytes // 2, f"a buffer of {length} bytes")
        is_granted = machine.free_bytes is None or length <= machine.free_bytes
        return MTLBuffer(length, options >> 4 & 15) if is_granted else None

    @selector()
    def newCommandQueueWithMaxCommandBufferCount_(self, count):
        unsigned(count)
        return MTLCommandQueue(count)

    @selector(outputs=1)
    def newLibraryWithSource_options_error_(self, text, options):
        return shaders.compile_library(text, options)

    @selector(outputs=1)
    def newComputePipelineStateWithFunction_error_(self, function):
        return shaders.make_pipeline(function)

    @selector(outputs=2)
    def newComputePipelineStateWithFunction_options_reflection_error_(self, function, options):
        pipeline, error = shaders.make_pipeline(function)
        # PyObjC takes the reflection for an output only once it is told so.
        metadata = registered.get("newComputePipelineStateWithFunction:options:reflection:error:", {})
        if metadata.get("arguments", {}).get(4, {}).get("type_modifier") != b"o":
            return pipeline, error
        return pipeline, pipeline.reflected() if pipeline and options == 3 else None, error
