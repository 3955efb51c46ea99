// Compares numbers by their bits. So one kernel serves every dtype of a size, float64 too, and a subnormal is not zero
// even on a GPU that flushes them.
#include <metal_stdlib>

#include "strided.h"

// `magnitude` masks the sign off, and any magnitude above `infinity` is a NaN. For integers both are all ones.
template <typename Word>
bool are_equal(Word a, Word b, Word magnitude, Word infinity) {
    const bool are_zeros = ((a | b) & magnitude) == 0;
    return are_zeros || (a == b && (a & magnitude) <= infinity);
}

template <typename Word, int RANK>
kernel void equal(const device uchar* a, const device uchar* b, constant Axes<RANK, 2>& axes, constant long& packs,
                  constant ulong& magnitude, constant ulong& infinity, device uint* findings, constant uint& slot,
                  uint start [[thread_position_in_grid]], uint threads [[threads_per_grid]]) {
    constexpr int LANES = 16 / sizeof(Word);
    bool differs = false;
    for (long index = start; index < packs; index += threads) {
        const Runs<2> runs = locate<LANES, false>(axes, index);
        const Pack<Word, LANES> left = load<LANES>(reinterpret_cast<const device Word*>(a), runs.of[0]);
        const Pack<Word, LANES> right = load<LANES>(reinterpret_cast<const device Word*>(b), runs.of[1]);
        for (int i = 0; i < LANES; ++i)
            differs |= !are_equal(left.lane[i], right.lane[i], Word(magnitude), Word(infinity));
    }
    // All threads that write store the same value, so this needs no atomic.
    if (differs) findings[slot] = 1;
}
