// A queue whose work becomes a chain of nodes in a CUDA graph. Unlike a stream's capture, it disturbs no other thread.
#pragma once

#include "cuda/stream_queue.h"

namespace kk::cuda {

// Its Python subclass adds the copies.
struct GraphBuilder : Queue {
    GraphBuilder(CudaQueue& any_queue, std::uintptr_t graph) : any_queue(any_queue), graph(graph) {}
    void launch(const Launch& launch) override;

    CudaQueue& any_queue;  // of the device
    std::uintptr_t graph, last_node = 0;
};

}  // namespace kk::cuda
