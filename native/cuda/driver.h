// The driver calls on the launch path. Python opens the driver and passes their addresses.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <cstdint>

namespace kk::cuda {

using Handle = void*;
using Status = int;
constexpr Status invalid_value = 1, not_ready = 600, inherited_by_fork = -1;

// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
    Handle function;
    unsigned grid[3]{}, block[3]{}, shared_bytes = 0;
    void **parameters = nullptr, **extra = nullptr;
    Handle kernel = nullptr, context = nullptr;
};

// CUlaunchAttribute, as CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION.
struct ClusterAttribute {
    explicit ClusterAttribute(const std::array<unsigned, 3>& cluster) : value{cluster[0], cluster[1], cluster[2]} {}

    int id = 4;
    alignas(8) unsigned value[16];
};

// CUlaunchConfig.
struct LaunchConfig {
    unsigned grid[3]{}, block[3]{}, shared_bytes = 0;
    Handle stream = nullptr;
    const ClusterAttribute* attributes = nullptr;
    unsigned attribute_count = 0;
};

struct Driver {
    Status (*cuLaunchKernel)(Handle function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                             unsigned shared_bytes, Handle stream, void** parameters, void** extra);
    Status (*cuGraphAddKernelNode_v2)(Handle* node, Handle graph, const Handle* after, std::size_t, const KernelNode*);
    Status (*cuLaunchKernelEx)(const LaunchConfig*, Handle function, void** parameters, void** extra);
    Status (*cuGraphKernelNodeSetAttribute)(Handle node, int id, const void* value);
    Status (*cuTensorMapEncodeTiled)(void* map, int type, std::uint32_t rank, void* address,
                                     const std::uint64_t* extents, const std::uint64_t* strides,
                                     const std::uint32_t* box, const std::uint32_t* steps, int interleave, int swizzle,
                                     int promotion, int fill);
    Status (*cuGraphLaunch)(Handle executable, Handle stream);
    Status (*cuCtxGetCurrent)(Handle*);
    Status (*cuCtxSetCurrent)(Handle);
    Status (*cuEventCreate)(Handle*, unsigned flags);
    Status (*cuEventDestroy_v2)(Handle);
    Status (*cuEventRecord)(Handle event, Handle stream);
    Status (*cuEventQuery)(Handle);
    Status (*cuEventSynchronize)(Handle);
    Status (*cuEventElapsedTime)(float* milliseconds, Handle start, Handle end);
    Status (*cuStreamWaitEvent)(Handle stream, Handle event, unsigned flags);
    Status (*cuStreamSynchronize)(Handle);
    Status (*cuStreamAddCallback)(Handle stream, void (*)(Handle, Status, void*), void* data, unsigned flags);
    Status (*cuStreamIsCapturing)(Handle, int*);
    Status (*cuThreadExchangeStreamCaptureMode)(int*);
    Status (*cuMemcpyDtoHAsync_v2)(void* target, std::uintptr_t source, std::size_t size, Handle stream);
    bool forked;
};

extern Driver driver;

// Makes a context current, and puts the caller's back afterwards.
class CurrentContext {
public:
    CurrentContext(Handle context, bool is_first_device) {
        driver.cuCtxGetCurrent(&previous_);
        if (previous_ == context) return;
        driver.cuCtxSetCurrent(context);
        // A thread without a context counts as being on the first device, so that one can stay.
        restore_ = previous_ || !is_first_device;
    }
    ~CurrentContext() {
        if (restore_) driver.cuCtxSetCurrent(previous_);
    }

private:
    Handle previous_ = nullptr;
    bool restore_ = false;
};

// Without this, asking about an event would ruin a graph capture under way anywhere in the process.
class RelaxedCapture {
public:
    RelaxedCapture() { driver.cuThreadExchangeStreamCaptureMode(&mode_); }
    ~RelaxedCapture() { driver.cuThreadExchangeStreamCaptureMode(&mode_); }

private:
    int mode_ = 2;
};

void bind(nanobind::module_& module);

}  // namespace kk::cuda
