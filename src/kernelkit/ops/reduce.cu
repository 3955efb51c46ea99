// reduce.metal for float64.
#include "reduce.h"

template <typename Join, typename T, typename Factor, typename Wide, typename Out, int KEPT, int REDUCED, int LANES,
          bool ALONG, bool SPREAD, bool FACTORS>
__global__ void reduce(const T* __restrict__ x, const Factor* __restrict__ factors, Out* out,
                       Layout<KEPT, REDUCED> layout, Wide identity, Wide divisor) {
    __shared__ Wide exchange[TEAMS ? (ALONG ? 1 : LANES) * MOST_THREADS : 1];
    const Reduction<Join, T, Factor, Wide, Out, KEPT, REDUCED, LANES, ALONG, SPREAD, FACTORS> reduction = {
        x, factors, out, layout, identity, divisor};
    for (int64_t task = blockIdx.x; task < layout.tasks; task += gridDim.x) reduction.run(task, threadIdx.x, exchange);
}
