// What the tiled matmuls share: the shape of a product, and which tile a threadgroup takes.
#pragma once

#include "numbers.h"

// An operand, as lines that run along the inner axis: the rows of a, or the columns of b.
struct Lines {
    int64_t count;
    int64_t stride, inner_stride;
};

template <int RANK>
struct Product {
    Axes<RANK, 3> batch;  // of a, b and out
    Lines a, b;
    int64_t inner;
    int64_t row_stride, column_stride;  // of out
    int64_t tiles;                      // in all matrices
};

struct Tile {
    int64_t matrix, row, column;
};

// Tiles go down bands of a few rows, so that those which run at the same time share their operands in the cache.
template <int HEIGHT, int WIDTH>
PORTABLE Tile tile_at(int64_t down, int64_t across, int64_t index) {
    const int band = 2048 / HEIGHT;
    const int64_t in_matrix = index % (down * across), top = in_matrix / (band * across) * band;
    const int64_t in_band = in_matrix - top * across, height = at_most(band, down - top);
    return Tile{index / (down * across), (top + in_band % height) * HEIGHT, in_band / height * WIDTH};
}

template <int HEIGHT, int WIDTH, int RANK>
PORTABLE Tile tile_at(Product<RANK> product, int64_t index) {
    const int64_t down = (product.a.count + HEIGHT - 1) / HEIGHT, across = (product.b.count + WIDTH - 1) / WIDTH;
    return tile_at<HEIGHT, WIDTH>(down, across, index);
}
