// The elementwise ops and casts. elementwise.h has the ops and the work.
#include <metal_stdlib>

#include "functions.h"

#include "elementwise.h"

template <typename Op, typename A, typename B, typename Wide, typename Out, int RANK, int LANES, bool SPREAD>
kernel void elementwise(const device A* a, const device B* b, device Out* out, constant Layout<RANK>& layout,
                        constant Wide& number, uint start [[thread_position_in_grid]],
                        uint threads [[threads_per_grid]]) {
    for (long index = start; index < layout.packs; index += threads)
        map_pack<Op, A, B, Wide, Out, RANK, LANES, SPREAD>(a, b, out, layout, number, index);
}
