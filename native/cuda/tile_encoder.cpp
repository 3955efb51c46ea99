#include "cuda/tile_encoder.h"

#include "refusal.h"

namespace kk::cuda {

Descriptor CudaTileEncoder::encode(const Tiling& tiling) {
    constexpr int not_interleaved = 0, promote_128_bytes = 2, fill_with_zeros = 0;
    constexpr std::uint32_t every_element[Tiling::most_axes] = {1, 1, 1, 1, 1};
    const CurrentContext current = any_queue.enter();
    alignas(128) Descriptor descriptor{};
    const Status status =
        driver.cuTensorMapEncodeTiled(descriptor.data(), tiling.element_type, tiling.rank, to_handle(tiling.address),
                                      tiling.extents, tiling.strides + 1, tiling.box, every_element, not_interleaved,
                                      tiling.swizzle, promote_128_bytes, fill_with_zeros);
    if (status == invalid_value) throw Refusal{"driver"};
    any_queue.check(status, "making a tensor map");
    return descriptor;
}

}  // namespace kk::cuda
