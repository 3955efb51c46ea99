// sum, mean, max and min. reduce.h has the work.
#include <metal_stdlib>

#include "reduce.h"

template <typename Join, typename T, typename Factor, typename Wide, typename Out, int KEPT, int REDUCED, int LANES,
          bool ALONG, bool SPREAD, bool FACTORS>
[[max_total_threads_per_threadgroup(3 * MOST_THREADS)]]  // limits the registers, so that three groups are resident
kernel void reduce(const device T* x, const device Factor* factors, device Out* out,
                   constant Layout<KEPT, REDUCED>& layout, constant Wide& identity, constant Wide& divisor,
                   uint group [[threadgroup_position_in_grid]], uint groups [[threadgroups_per_grid]],
                   uint self [[thread_index_in_threadgroup]]) {
    threadgroup Wide exchange[TEAMS ? (ALONG ? 1 : LANES) * MOST_THREADS : 1];
    const Reduction<Join, T, Factor, Wide, Out, KEPT, REDUCED, LANES, ALONG, SPREAD, FACTORS> reduction = {
        x, factors, out, layout, identity, divisor};
    for (long task = group; task < layout.tasks; task += groups) reduction.run(task, self, exchange);
}
