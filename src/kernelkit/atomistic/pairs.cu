// pairs.metal for float64, which Metal lacks.
#include "pairs.h"

template <typename Index, typename Shift>
__global__ void check_pairs(const Index* pairs, const Shift* shifts, const double* vectors, const double* positions,
                            const double* cell, PairLayout layout, double tolerance, int64_t count, int64_t start,
                            unsigned* findings, unsigned slot) {
    const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
    if (start + row >= count) return;
    if (!is_consistent<double>(pairs, shifts, vectors, positions, cell, layout, start + row, tolerance))
        report(findings + slot, row);
}
