// A CUDA event with a timestamp, recorded when it is made.
#pragma once

#include "cuda/stream_queue.h"

namespace kk::cuda {

class CudaEvent {
public:
    // A thread that waits for one that `sleeps` takes no core, and wakes a little later.
    CudaEvent(nb::object queue, bool sleeps);
    CudaEvent(const CudaEvent&) = delete;
    ~CudaEvent();

    bool has_ended();
    void synchronize();
    // Both must be done.
    double since(const CudaEvent& earlier);
    void hold_back(CudaQueue& queue);

private:
    nb::object queue_object_;
    CudaQueue& queue_;
    std::vector<Handle>& spares_;
    Handle handle_ = nullptr;
    Status refusal_ = 0;  // of a lost device; kept for whoever waits, so that a callback hears of it too
};

}  // namespace kk::cuda
