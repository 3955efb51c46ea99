// The matmul for the CPU. A thread computes a whole tile, in blocks that suit each level of memory:
//
//     registers    STRIP x PANEL sums
//     L1           a strip of a: STRIP rows by DEPTH
//     L2           the panels of b: DEPTH by COLUMNS, and the tile's sums
//
// Strips and panels are copied out as float32, in the order in which they are read, whatever the types and strides.
#include <metal_stdlib>

#include "product.h"

enum { STRIP = 6, PANEL = 16, DEPTH = 256, ROWS = 24 * STRIP, COLUMNS = 12 * PANEL };

typedef Pack<float, PANEL> Vector;

inline void multiply(const thread float (&strip)[STRIP][DEPTH], const thread Vector* panel, int depth,
                     thread Vector (&totals)[STRIP]) {
    Vector sums[STRIP] = {};
    for (int k = 0; k < depth; ++k)
#pragma unroll
        for (int r = 0; r < STRIP; ++r)
            for (int c = 0; c < PANEL; ++c) sums[r].lane[c] += strip[r][k] * panel[k].lane[c];
    for (int r = 0; r < STRIP; ++r)
        for (int c = 0; c < PANEL; ++c) totals[r].lane[c] += sums[r].lane[c];
}

template <typename T>
void copy_strip(thread float (&strip)[STRIP][DEPTH], const device T* first, Lines lines, int height, int depth) {
    for (int r = 0; r < STRIP; ++r) {
        const device T* row = first + metal::min(r, height - 1) * lines.stride;  // a spare row's sums are not stored
        for (int k = 0; k < depth; ++k) strip[r][k] = float(row[k * lines.inner_stride]);
    }
}

template <typename T>
void copy_panels(thread Vector (&panels)[COLUMNS / PANEL][DEPTH], const device T* first, Lines lines, int width,
                 int depth) {
    const int count = (width + PANEL - 1) / PANEL;
    const bool by_rows = lines.stride == 1;
    for (int outer = 0; outer < (by_rows ? depth : count); ++outer) {
        for (int inner = 0; inner < (by_rows ? count : depth); ++inner) {
            const int k = by_rows ? outer : inner, p = by_rows ? inner : outer;
            const Run run = {p * PANEL * lines.stride + k * lines.inner_stride, lines.stride, at_most(PANEL, width - p * PANEL)};
            panels[p][k] = convert_each<float>(load<PANEL>(first, run));
        }
    }
}

template <typename A, typename B, typename Out, int RANK>
kernel void matmul(const device A* a, const device B* b, device Out* out, constant Product<RANK>& product,
                   uint start [[thread_position_in_grid]], uint threads [[threads_per_grid]]) {
    for (long index = start; index < product.tiles; index += threads) {
        const Tile tile = tile_at<ROWS, COLUMNS>(product, index);
        const Runs<3> starts = locate<1, false>(product.batch, tile.matrix);
        const int height = at_most(ROWS, product.a.count - tile.row), strips = (height + STRIP - 1) / STRIP;
        const int width = at_most(COLUMNS, product.b.count - tile.column), count = (width + PANEL - 1) / PANEL;
        float strip[STRIP][DEPTH];
        Vector panels[COLUMNS / PANEL][DEPTH], totals[ROWS / STRIP][COLUMNS / PANEL][STRIP];
        for (int s = 0; s < strips; ++s)
            for (int p = 0; p < count; ++p)
                for (int r = 0; r < STRIP; ++r) totals[s][p][r] = repeated<PANEL>(0.0f);

        for (long done = 0; done < product.inner; done += DEPTH) {
            const int depth = at_most(DEPTH, product.inner - done);
            const device A* left = a + starts.of[0].offset + tile.row * product.a.stride + done * product.a.inner_stride;
            const device B* right = b + starts.of[1].offset + tile.column * product.b.stride + done * product.b.inner_stride;
            copy_panels(panels, right, product.b, width, depth);
            for (int s = 0; s < strips; ++s) {
                copy_strip(strip, left + s * STRIP * product.a.stride, product.a, height - s * STRIP, depth);
                for (int p = 0; p < count; ++p) multiply(strip, panels[p], depth, totals[s][p]);
            }
        }

        for (int r = 0; r < height; ++r) {
            for (int p = 0; p < count; ++p) {
                const long offset = (tile.row + r) * product.row_stride + (tile.column + p * PANEL) * product.column_stride;
                const Run run = {starts.of[2].offset + offset, product.column_stride, at_most(PANEL, width - p * PANEL)};
                store(out, run, convert_each<Out>(totals[r / STRIP][p][r % STRIP]));
            }
        }
    }
}
