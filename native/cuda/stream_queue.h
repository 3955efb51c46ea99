// A CUDA stream as a queue.
#pragma once

#include <mutex>

#include "cuda/holdings.h"
#include "cuda/host_copy.h"
#include "queue.h"

namespace kk::cuda {

inline Handle to_handle(std::uintptr_t address) { return reinterpret_cast<Handle>(address); }

struct CudaFunction : Function {
    CudaFunction(nb::object module, std::uintptr_t handle, nb::object name) : handle(to_handle(handle)), name(name) {
        owner = module;
    }

    Handle handle;
    nb::object name;
};

// The names of the latest launches on any stream, the newest first, for the message about a fault.
nb::list recent_launches();

// Its Python subclass provides `fail(status, action)`, `became_busy()` and `nvtx_functions()`.
class CudaQueue : public Queue {
public:
    CudaQueue(std::uintptr_t context, int ordinal, std::uintptr_t stream, bool durable, std::int64_t orphan_limit);
    ~CudaQueue() override;

    void launch(const Launch& launch) override;
    void catch_up() override;
    void follow(Queue& other) override;
    void synchronize() override;
    bool is_capturing() override;

    // For work that Python has just put on the stream.
    void hold(nb::handle object, std::int64_t bytes);
    // Fills a writable buffer, and waits for it. False, with nothing done, while a graph is being captured.
    bool read(nb::handle data, std::uintptr_t source);
    void copy_on_host(const HostCopy& copy);

    // False, with nothing done, while a graph is being captured.
    bool launch_graph(std::uintptr_t executable, nb::handle owner, nb::handle name);

    // Lets go of what finished work has used.
    void release();
    // For the collector. False once nothing has been pending for a while: waking it again costs as much as dozens of
    // launches.
    bool collect();

    CurrentContext enter();
    void check(Status status, const char* action);
    Handle context() const { return context_; }
    Handle stream() const { return stream_; }

    std::mutex timing;  // or another thread's kernel could come between a launch and its events

private:
    void fail(Status status, nb::handle action);
    void after_work();
    void report_busy();

    Handle context_, stream_;
    bool is_first_device_, durable_, busy_ = false;
    int idle_visits_ = 0;
    std::int64_t orphan_limit_;
    Holdings holdings_{stream_};
};

}  // namespace kk::cuda
