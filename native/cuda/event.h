// CUDA events with timestamps.
#pragma once

#include "cuda/stream_queue.h"

namespace kk::cuda {

// Made and destroyed with the GIL held.
class PooledEvent {
public:
    // A thread that waits for one that `sleeps` takes no core, and wakes a little later.
    PooledEvent(CudaQueue& queue, bool sleeps);
    PooledEvent(const PooledEvent&) = delete;
    ~PooledEvent();

    Status record(Handle stream) { return refusal = refusal ? refusal : driver.cuEventRecord(handle, stream); }

    Handle handle = nullptr;
    Status refusal = 0;  // of a lost device; kept for whoever waits, so that a callback hears of it too

private:
    std::vector<Handle>& spares_;
};

// Recorded when it is made.
class CudaEvent {
public:
    CudaEvent(nb::object queue, bool sleeps);

    bool has_ended();
    void synchronize();
    // Both must be done.
    double since(const CudaEvent& earlier);
    void hold_back(CudaQueue& queue);

private:
    nb::object queue_object_;
    CudaQueue& queue_;
    PooledEvent event_;
};

}  // namespace kk::cuda
