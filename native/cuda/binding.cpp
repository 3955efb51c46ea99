// A CUDA stream as a queue.
#include <pthread.h>

#include "creator.h"
#include "cuda/holdings.h"
#include "gil.h"
#include "small_array.h"
#include "view.h"

namespace kk::cuda {

Driver driver;

namespace {

Handle to_handle(std::uintptr_t address) { return reinterpret_cast<Handle>(address); }

struct CudaFunction : Function {
    CudaFunction(nb::object module, std::uintptr_t handle, nb::object name) : handle(to_handle(handle)), name(name) {
        owner = module;
    }

    Handle handle;
    nb::object name;
};

// Its Python subclass provides `fail(status, action)` and `became_busy()`.
class CudaQueue : public Queue {
public:
    CudaQueue(std::uintptr_t context, int ordinal, std::uintptr_t stream, bool durable, std::int64_t orphan_limit)
        : context_(to_handle(context)),
          stream_(to_handle(stream)),
          is_first_device_(ordinal == 0),
          durable_(durable),
          orphan_limit_(orphan_limit) {}

    ~CudaQueue() override {
        if (!driver.forked && nb::is_alive()) holdings_.destroy_events();
    }

    void launch(const Launch& launch) override {
        auto& function = static_cast<CudaFunction&>(launch.function);
        const CurrentContext current = enter();
        const auto& offsets = launch.parameter_offsets;
        SmallArray<void*, 32> parameters(offsets.size());
        for (std::size_t i = 0; i < offsets.size(); ++i) parameters[i] = launch.parameters + offsets[i];
        const Extent &grid = launch.geometry.grid, &block = launch.geometry.block;
        // The driver blocks when its queue is full, and what it waits for may need the GIL.
        const Status status = without_gil([&] {
            return driver.cuLaunchKernel(function.handle, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                         launch.geometry.shared_bytes, stream_, parameters.data(), nullptr);
        });
        if (status) fail(status, nb::str("launching {}").format(function.name));

        holdings_.hold(function.owner.ptr(), 0);
        for (std::size_t i = 0; i < launch.binding_count; ++i) {
            const View& view = *launch.bindings[i].view;
            // kernelkit's own memory needs no holding: it is freed in stream order.
            if (!view.usage && !take_if_fresh(view, stream_)) holdings_.hold(view.object, view.bytes);
        }
        after_work();
    }

    // For work that Python has just put on the stream.
    void hold(nb::handle object, std::int64_t bytes) {
        const CurrentContext current = enter();
        holdings_.hold(object.ptr(), bytes);
        after_work();
    }

    void follow(Queue& other) override {
        auto& earlier = static_cast<CudaQueue&>(other);
        const CurrentContext current = enter();
        // A graph cannot depend on work outside it; whoever captures one orders its replays.
        if (is_capturing(stream_)) return;
        if (earlier.durable_) {
            if (is_capturing(earlier.stream_)) return;
            if (const Status status = earlier.holdings_.close_batch()) fail(status, nb::str("ordering two streams"));
            earlier.report_busy();
        }
        const Handle event = earlier.holdings_.latest_event();
        if (!event) return;
        if (const Status status = driver.cuStreamWaitEvent(stream_, event, 0))
            fail(status, nb::str("ordering two streams"));
    }

    void synchronize() override {
        const CurrentContext current = enter();
        const Status status = without_gil([&] { return driver.cuStreamSynchronize(stream_); });
        if (status) fail(status, nb::str("waiting for the device"));
    }

    // Fills a writable buffer, and waits for it. False, with nothing done, while a graph is being captured.
    bool read(nb::handle data, std::uintptr_t source) {
        const CurrentContext current = enter();
        const RelaxedCapture relaxed;
        if (is_capturing(stream_)) return false;
        Py_buffer target;
        if (PyObject_GetBuffer(data.ptr(), &target, PyBUF_WRITABLE)) throw nb::python_error();
        const Status status = without_gil([&] {
            const Status copied = driver.cuMemcpyDtoHAsync_v2(target.buf, source, target.len, stream_);
            return copied ? copied : driver.cuStreamSynchronize(stream_);
        });
        PyBuffer_Release(&target);
        if (status) fail(status, nb::str("reading from the device"));
        return true;
    }

    // Lets go of what finished work has used. False once nothing has been pending for a while: waking
    // the collector again costs as much as dozens of launches.
    bool collect() {
        if (driver.forked) return false;
        const CurrentContext current = enter();
        // A stream that may be gone by now has an open batch only after a capture, which ran nothing.
        if (holdings_.batch_is_open()) durable_ ? void(holdings_.close_batch()) : holdings_.abandon_batch();
        holdings_.release_finished();
        idle_visits_ = holdings_.empty() && !holdings_.latest_event() ? idle_visits_ + 1 : 0;
        return busy_ = idle_visits_ < 50;
    }

private:
    CurrentContext enter() {
        if (driver.forked) fail(inherited_by_fork, nb::str("using the GPU"));
        return {context_, is_first_device_};
    }

    void fail(Status status, nb::handle action) { nb::find(this).attr("fail")(status, action); }

    void after_work() {
        // A stream that its owner may destroy at any time cannot be given an event later.
        if (!durable_ || holdings_.batch_is_full()) {
            holdings_.close_batch();
            holdings_.release_finished();
            holdings_.limit_orphans(orphan_limit_);
        }
        report_busy();
    }

    void report_busy() {
        idle_visits_ = 0;
        if (busy_) return;
        busy_ = true;
        nb::find(this).attr("became_busy")();
    }

    Handle context_, stream_;
    bool is_first_device_, durable_, busy_ = false;
    int idle_visits_ = 0;
    std::int64_t orphan_limit_;
    Holdings holdings_{stream_};
};

void attach_driver(nb::callable address_of) {
#define KK_LOOK_UP(name) \
    driver.name = reinterpret_cast<decltype(driver.name)>(nb::cast<std::uintptr_t>(address_of(#name)))
    KK_LOOK_UP(cuLaunchKernel);
    KK_LOOK_UP(cuCtxGetCurrent);
    KK_LOOK_UP(cuCtxSetCurrent);
    KK_LOOK_UP(cuEventCreate);
    KK_LOOK_UP(cuEventDestroy_v2);
    KK_LOOK_UP(cuEventRecord);
    KK_LOOK_UP(cuEventQuery);
    KK_LOOK_UP(cuEventSynchronize);
    KK_LOOK_UP(cuStreamWaitEvent);
    KK_LOOK_UP(cuStreamSynchronize);
    KK_LOOK_UP(cuStreamIsCapturing);
    KK_LOOK_UP(cuThreadExchangeStreamCaptureMode);
    KK_LOOK_UP(cuMemcpyDtoHAsync_v2);
#undef KK_LOOK_UP
    pthread_atfork(nullptr, nullptr, [] { driver.forked = true; });
}

}  // namespace

void bind(nb::module_& module) {
    module.def("attach_cuda_driver", attach_driver);
    nb::class_<CudaFunction, Function>(module, "CudaFunction").def(nb::init<nb::object, std::uintptr_t, nb::object>());
    nb::class_<CudaQueue, Queue>(module, "CudaQueue")
        .def(nb::init<std::uintptr_t, int, std::uintptr_t, bool, std::int64_t>())
        .def("hold", &CudaQueue::hold, nb::arg().none(), nb::arg())
        .def("read", &CudaQueue::read)
        .def("collect", &CudaQueue::collect);
}

}  // namespace kk::cuda
