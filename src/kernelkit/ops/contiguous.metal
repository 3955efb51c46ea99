// Copies between two arrays of one shape. Elements are moved as unsigned words, which keeps every bit.
#include <metal_stdlib>

#include "strided.h"

using namespace metal;

template <typename Word, int RANK>
kernel void copy_rows(const device uchar* source, device uchar* target, constant Axes<RANK>& axes, constant long& packs,
                      uint start [[thread_position_in_grid]], uint threads [[threads_per_grid]]) {
    for (long index = start; index < packs; index += threads) {
        const Runs runs = locate<Word, RANK>(axes, index);
        const Pack<Word> pack = load(reinterpret_cast<const device Word*>(source), runs.first);
        store(reinterpret_cast<device Word*>(target), runs.second, pack);
    }
}

// For a source whose neighbours in memory lie down the columns. A threadgroup reads a square tile by columns and writes
// it by rows, so that both sides touch whole cache lines. Each of its threads moves ROUNDS packs of BYTES.
template <typename Word, int RANK, int TILE, int ROUNDS, int BYTES>
kernel void copy_tiles(const device uchar* source, device uchar* target, constant Axes<RANK>& axes,
                       uint group [[threadgroup_position_in_grid]], uint member [[thread_index_in_threadgroup]]) {
    constexpr int LANES = BYTES / sizeof(Word), PACKS_IN_LINE = TILE / LANES, LINES_IN_ROUND = TILE / ROUNDS;
    // The padding spreads a column over the memory banks.
    threadgroup Word tile[TILE][TILE + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];

    const Axis rows = axes.axis[RANK - 2], columns = axes.axis[RANK - 1];
    const uint tiles_across = uint((columns.extent + TILE - 1) / TILE);
    const uint tiles_down = uint((rows.extent + TILE - 1) / TILE);
    const long left = long(group % tiles_across) * TILE, top = long(group / tiles_across % tiles_down) * TILE;
    const int width = at_most(TILE, columns.extent - left), height = at_most(TILE, rows.extent - top);
    long from = top * rows.first_stride + left * columns.first_stride;
    long to = top * rows.second_stride + left * columns.second_stride;
    uint rest = group / tiles_across / tiles_down;
    for (int number = RANK - 3; number >= 0; --number) {
        const Axis axis = axes.axis[number];
        from += long(rest % uint(axis.extent)) * axis.first_stride;
        to += long(rest % uint(axis.extent)) * axis.second_stride;
        rest /= uint(axis.extent);
    }

    const int first_line = member / PACKS_IN_LINE, along = member % PACKS_IN_LINE * LANES;
    // All loads are under way before the first is needed.
    Pack<Word, BYTES> packs[ROUNDS];
    from += first_line * columns.first_stride + along * rows.first_stride;
    for (int turn = 0; turn < ROUNDS; ++turn, from += LINES_IN_ROUND * columns.first_stride) {
        const int column = first_line + turn * LINES_IN_ROUND;
        const Run run = {from, rows.first_stride, column < width ? min(LANES, height - along) : 0};
        packs[turn] = load<Word, BYTES>(reinterpret_cast<const device Word*>(source), run);
    }
    for (int turn = 0; turn < ROUNDS; ++turn)
        for (int i = 0; i < LANES; ++i) tile[first_line + turn * LINES_IN_ROUND][along + i] = packs[turn].lane[i];
    threadgroup_barrier(mem_flags::mem_threadgroup);
    to += first_line * rows.second_stride + along * columns.second_stride;
    for (int turn = 0; turn < ROUNDS; ++turn, to += LINES_IN_ROUND * rows.second_stride) {
        const int row = first_line + turn * LINES_IN_ROUND;
        const Run run = {to, columns.second_stride, row < height ? min(LANES, width - along) : 0};
        Pack<Word, BYTES> pack;
        for (int i = 0; i < LANES; ++i) pack.lane[i] = tile[along + i][row];
        store(reinterpret_cast<device Word*>(target), run, pack);
    }
}
