#include "cuda/stream_queue.h"

#include <memory>

#include "creator.h"
#include "cuda/timeline.h"
#include "gil.h"
#include "scope.h"
#include "small_array.h"
#include "view.h"

namespace kk::cuda {
namespace {

// Never released at exit: they are Python objects.
std::array<PyObject*, 8> recent{};
unsigned latest = 0;

void note_launch(nb::handle name) {
    if (recent[latest] == name.ptr()) return;
    latest = (latest + 1) % recent.size();
    Py_XSETREF(recent[latest], name.inc_ref().ptr());
}

[[gnu::noinline]] Status launch_clusters(Handle function, const Geometry& geometry, Handle stream, void** parameters) {
    const ClusterAttribute cluster(geometry.cluster);
    LaunchConfig config;
    for (int axis = 0; axis < 3; ++axis)
        config.grid[axis] = geometry.grid[axis], config.block[axis] = geometry.block[axis];
    config.shared_bytes = geometry.shared_bytes;
    config.stream = stream;
    config.attributes = &cluster, config.attribute_count = 1;
    return driver.cuLaunchKernelEx(&config, function, parameters, nullptr);
}

// PyTorch frees a tensor in the order of its current stream, and relies on operators to keep none: its CUDA graphs
// refuse to record while an intermediate is still alive.
bool is_left_to_its_library(const View& view, Handle stream) {
    if (!view.library || !view.library->exchange || !in_operator()) return false;
    void* current;
    if (view.library->exchange->current_stream(view.device >> 16, view.device & 0xffff, &current))
        return PyErr_Clear(), false;
    return current == stream;
}

}  // namespace

nb::list recent_launches() {
    nb::list names;
    for (unsigned age = 0; age < recent.size(); ++age)
        if (PyObject* name = recent[(latest + recent.size() - age) % recent.size()]) names.append(nb::handle(name));
    return names;
}

CudaQueue::CudaQueue(std::uintptr_t context, int ordinal, std::uintptr_t stream, bool durable,
                     std::int64_t orphan_limit)
    : Queue(dlpack::cuda << 16 | ordinal),
      context_(to_handle(context)),
      stream_(to_handle(stream)),
      is_first_device_(ordinal == 0),
      durable_(durable),
      orphan_limit_(orphan_limit) {
    times_itself = true;
}

CudaQueue::~CudaQueue() {
    if (!driver.forked && nb::is_alive()) holdings_.destroy_events();
}

void CudaQueue::launch(const Launch& launch) {
    auto& function = static_cast<CudaFunction&>(launch.function);
    const CurrentContext current = enter();
    const auto& offsets = launch.parameter_offsets;
    SmallArray<void*, 32> parameters(offsets.size());
    for (std::size_t i = 0; i < offsets.size(); ++i) parameters[i] = launch.parameters + offsets[i];
    const Extent &grid = launch.geometry.grid, &block = launch.geometry.block;
    const auto enqueue = [&] {
        if (launch.geometry.cluster[0])
            return launch_clusters(function.handle, launch.geometry, stream_, parameters.data());
        return driver.cuLaunchKernel(function.handle, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                     launch.geometry.shared_bytes, stream_, parameters.data(), nullptr);
    };
    const bool is_timed = is_timing() && !cuda::is_capturing(stream_);
    // The driver blocks when its queue is full, and what it waits for may need the GIL.
    const Status status = is_timed ? launch_timed(*this, function.name, std::ref(enqueue)) : without_gil(enqueue);
    if (status) fail(status, nb::str("launching {}").format(function.name));
    note_launch(function.name);

    holdings_.hold(function.owner.ptr(), 0);
    for (std::size_t i = 0; i < launch.binding_count; ++i) {
        const View& view = *launch.bindings[i].view;
        // kernelkit's own memory needs no holding: it is freed in stream order.
        if (view.flags & View::own_memory || take_if_fresh(view, stream_)) continue;
        if (!is_left_to_its_library(view, stream_)) holdings_.hold(view.object, view.bytes);
    }
    after_work();
}

void CudaQueue::catch_up() {
    if (!durable_) hold(nb::none(), 0);
}

void CudaQueue::follow(Queue& other) {
    auto& earlier = static_cast<CudaQueue&>(other);
    const CurrentContext current = enter();
    // A graph cannot depend on work outside it; whoever captures one orders its replays.
    if (cuda::is_capturing(stream_)) return;
    if (earlier.durable_) {
        if (cuda::is_capturing(earlier.stream_)) return;
        check(earlier.holdings_.close_batch(), "ordering two streams");
    }
    if (const Handle event = earlier.holdings_.latest_event())
        check(driver.cuStreamWaitEvent(stream_, event, 0), "ordering two streams");
    if (earlier.durable_) earlier.report_busy();
}

void CudaQueue::synchronize() {
    const CurrentContext current = enter();
    const Status status = without_gil([&] {
        const RelaxedCapture relaxed;
        return driver.cuStreamSynchronize(stream_);
    });
    check(status, "waiting for the device");
}

bool CudaQueue::is_capturing() {
    const CurrentContext current = enter();
    return cuda::is_capturing(stream_);
}

void CudaQueue::hold(nb::handle object, std::int64_t bytes) {
    const CurrentContext current = enter();
    holdings_.hold(object.ptr(), bytes);
    after_work();
}

bool CudaQueue::read(nb::handle data, std::uintptr_t source) {
    const CurrentContext current = enter();
    const RelaxedCapture relaxed;
    if (cuda::is_capturing(stream_)) return false;
    Py_buffer target;
    if (PyObject_GetBuffer(data.ptr(), &target, PyBUF_WRITABLE)) throw nb::python_error();
    const Status status = without_gil([&] {
        const Status copied = driver.cuMemcpyDtoHAsync_v2(target.buf, source, target.len, stream_);
        return copied ? copied : driver.cuStreamSynchronize(stream_);
    });
    PyBuffer_Release(&target);
    check(status, "reading from the device");
    return true;
}

void CudaQueue::copy_on_host(const HostCopy& copy) {
    const CurrentContext current = enter();
    auto own = std::make_unique<HostCopy>(copy);
    // Unlike cuLaunchHostFunc, this one also calls back after a fault, and says so.
    check(without_gil([&] { return driver.cuStreamAddCallback(stream_, perform_host_copy, own.get(), 0); }), "lending");
    own.release();
}

bool CudaQueue::launch_graph(std::uintptr_t executable, nb::handle owner, nb::handle name) {
    const CurrentContext current = enter();
    if (cuda::is_capturing(stream_)) return false;
    check(without_gil([&] { return driver.cuGraphLaunch(to_handle(executable), stream_); }), "replaying a graph");
    note_launch(name);
    holdings_.hold(owner.ptr(), 0);
    after_work();
    return true;
}

void CudaQueue::release() {
    if (driver.forked) return;
    const CurrentContext current = enter();
    // A stream that may be gone by now has an open batch only after a capture, which ran nothing.
    if (holdings_.batch_is_open()) durable_ ? void(holdings_.close_batch()) : holdings_.abandon_batch();
    holdings_.release_finished();
}

bool CudaQueue::collect() {
    if (driver.forked) return false;
    release();
    idle_visits_ = holdings_.empty() && !holdings_.latest_event() ? idle_visits_ + 1 : 0;
    return busy_ = idle_visits_ < 50;
}

CurrentContext CudaQueue::enter() {
    if (driver.forked) check(inherited_by_fork, "using the GPU");
    return {context_, is_first_device_};
}

void CudaQueue::check(Status status, const char* action) {
    if (status) fail(status, nb::str(action));
}

void CudaQueue::fail(Status status, nb::handle action) { nb::find(this).attr("fail")(status, action); }

void CudaQueue::after_work() {
    // A stream that its owner may destroy at any time cannot be given an event later.
    if (!durable_ || holdings_.batch_is_full()) {
        holdings_.close_batch();
        holdings_.release_finished();
        holdings_.limit_orphans(orphan_limit_);
    }
    report_busy();
}

void CudaQueue::report_busy() {
    idle_visits_ = 0;
    if (busy_) return;
    busy_ = true;
    nb::find(this).attr("became_busy")();
}

}  // namespace kk::cuda
