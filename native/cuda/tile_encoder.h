// The driver's encoding of tensor maps.
#pragma once

#include "cuda/stream_queue.h"
#include "tensor_map.h"

namespace kk::cuda {

struct CudaTileEncoder : TileEncoder {
    CudaTileEncoder(CudaQueue& any_queue, std::int64_t most_box_bytes)
        : TileEncoder(most_box_bytes), any_queue(any_queue) {}
    Descriptor encode(const Tiling& tiling) override;

    CudaQueue& any_queue;  // of the device
};

}  // namespace kk::cuda
