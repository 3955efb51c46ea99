// The matmul for the CPU. A thread computes a whole tile, in blocks that suit each level of memory:
//
//     registers    STRIP x PANEL sums
//     L1           a strip of a: STRIP rows by DEPTH
//     L2           the panels of b: DEPTH by COLUMNS, and the tile's sums
//
// Strips and panels are copied out as float32, in the order in which they are read, whatever the types and strides.
// It is not Metal because it needs the host compiler's vectors: left to itself, g++ does not keep the sums in
// registers.
#include "product.h"

#if !defined(__KERNELKIT_CPU__)
#error "this kernel is for the CPU alone"
#elif defined(__AVX512F__)
constexpr int VECTOR_LANES = 16;
#elif defined(__AVX__)
constexpr int VECTOR_LANES = 8;
#else
constexpr int VECTOR_LANES = 4;
#endif
typedef float Vector __attribute__((vector_size(4 * VECTOR_LANES)));

constexpr int STRIP = 6, PANEL = 2 * VECTOR_LANES, DEPTH = 256, ROWS = 144, COLUMNS = 192;

union Line {
    Vector halves[2];
    Pack<float, PANEL> pack;
};

__device__ inline void multiply(const float (&strip)[STRIP][DEPTH], const Line* panel, int depth,
                                Line (&totals)[STRIP]) {
    Vector left[STRIP] = {}, right[STRIP] = {};
    for (int k = 0; k < depth; ++k) {
        for (int r = 0; r < STRIP; ++r) {
            left[r] += strip[r][k] * panel[k].halves[0];
            right[r] += strip[r][k] * panel[k].halves[1];
        }
    }
    for (int r = 0; r < STRIP; ++r) totals[r].halves[0] += left[r], totals[r].halves[1] += right[r];
}

template <typename T>
__device__ void copy_strip(float (&strip)[STRIP][DEPTH], const T* first, Lines lines, int height, int depth) {
    for (int r = 0; r < STRIP; ++r) {
        const T* row = first + min(r, height - 1) * lines.stride;  // a spare row's sums are not stored
        for (int k = 0; k < depth; ++k) strip[r][k] = float(row[k * lines.inner_stride]);
    }
}

template <typename T>
__device__ void copy_panels(Line (&panels)[COLUMNS / PANEL][DEPTH], const T* first, Lines lines, int width, int depth) {
    const int count = (width + PANEL - 1) / PANEL;
    const bool by_rows = lines.stride == 1;
    for (int outer = 0; outer < (by_rows ? depth : count); ++outer) {
        for (int inner = 0; inner < (by_rows ? count : depth); ++inner) {
            const int k = by_rows ? outer : inner, p = by_rows ? inner : outer;
            const int64_t offset = p * PANEL * lines.stride + k * lines.inner_stride;
            const Run run = {offset, lines.stride, at_most(PANEL, width - p * PANEL)};
            panels[p][k].pack = convert_each<float>(load<PANEL>(first, run));
        }
    }
}

template <typename A, typename B, typename Out, int RANK>
__global__ void matmul(const A* a, const B* b, Out* out, Product<RANK> product) {
    for (int64_t index = blockIdx.x; index < product.tiles; index += gridDim.x) {
        const Tile tile = tile_at<ROWS, COLUMNS>(product, index);
        const Runs<3> starts = locate<1, false>(product.batch, tile.matrix);
        const A* rows = a + starts.of[0].offset + tile.row * product.a.stride;
        const B* columns = b + starts.of[1].offset + tile.column * product.b.stride;
        const int height = at_most(ROWS, product.a.count - tile.row), strips = (height + STRIP - 1) / STRIP;
        const int width = at_most(COLUMNS, product.b.count - tile.column), count = (width + PANEL - 1) / PANEL;
        float strip[STRIP][DEPTH];
        Line panels[COLUMNS / PANEL][DEPTH], totals[ROWS / STRIP][COLUMNS / PANEL][STRIP];
        for (int s = 0; s < strips; ++s)
            for (int p = 0; p < count; ++p)
                for (int r = 0; r < STRIP; ++r) totals[s][p][r] = Line{};

        for (int64_t done = 0; done < product.inner; done += DEPTH) {
            const int depth = at_most(DEPTH, product.inner - done);
            copy_panels(panels, columns + done * product.b.inner_stride, product.b, width, depth);
            for (int s = 0; s < strips; ++s) {
                const A* first = rows + s * STRIP * product.a.stride + done * product.a.inner_stride;
                copy_strip(strip, first, product.a, height - s * STRIP, depth);
                for (int p = 0; p < count; ++p) multiply(strip, panels[p], depth, totals[s][p]);
            }
        }

        Out* corner = out + starts.of[2].offset + tile.row * product.row_stride + tile.column * product.column_stride;
        for (int r = 0; r < height; ++r) {
            for (int p = 0; p < count; ++p) {
                const int64_t offset = r * product.row_stride + p * PANEL * product.column_stride;
                const Run run = {offset, product.column_stride, at_most(PANEL, width - p * PANEL)};
                store(corner, run, convert_each<Out>(totals[r / STRIP][p][r % STRIP].pack));
            }
        }
    }
}
