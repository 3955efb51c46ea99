// Copies between two arrays of one shape. Elements are moved as unsigned words, which keeps every bit.
#include <metal_stdlib>

#include "strided.h"

using namespace metal;

template <typename Word, int RANK>
kernel void copy_rows(const device uchar* source, device uchar* target, constant Axes<RANK, 2>& axes,
                      constant long& packs, uint start [[thread_position_in_grid]],
                      uint threads [[threads_per_grid]]) {
    constexpr int LANES = 16 / sizeof(Word);
    for (long index = start; index < packs; index += threads) {
        const Runs<2> runs = locate<LANES, false>(axes, index);
        const Pack<Word, LANES> pack = load<LANES>(reinterpret_cast<const device Word*>(source), runs.of[0]);
        store(reinterpret_cast<device Word*>(target), runs.of[1], pack);
    }
}

// For a source whose neighbours in memory lie down the columns. A threadgroup reads a square tile by columns and writes
// it by rows, so that both sides touch whole cache lines. Each of its threads moves ROUNDS packs of BYTES.
template <typename Word, int RANK, int TILE, int ROUNDS, int BYTES>
kernel void copy_tiles(const device uchar* source, device uchar* target, constant Axes<RANK, 2>& axes,
                       uint group [[threadgroup_position_in_grid]], uint member [[thread_index_in_threadgroup]]) {
    constexpr int LANES = BYTES / sizeof(Word), PACKS_IN_LINE = TILE / LANES, LINES_IN_ROUND = TILE / ROUNDS;
    // The padding spreads a column over the memory banks.
    threadgroup Word tile[TILE][TILE + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];

    const Axis<2> rows = axes.axis[RANK - 2], columns = axes.axis[RANK - 1];
    const uint tiles_across = uint((columns.extent + TILE - 1) / TILE);
    const uint tiles_down = uint((rows.extent + TILE - 1) / TILE);
    const long left = long(group % tiles_across) * TILE, top = long(group / tiles_across % tiles_down) * TILE;
    const int width = at_most(TILE, columns.extent - left), height = at_most(TILE, rows.extent - top);
    long from = top * rows.stride[0] + left * columns.stride[0];
    long to = top * rows.stride[1] + left * columns.stride[1];
    uint rest = group / tiles_across / tiles_down;
    for (int number = RANK - 3; number >= 0; --number) {
        const Axis<2> axis = axes.axis[number];
        from += long(rest % uint(axis.extent)) * axis.stride[0];
        to += long(rest % uint(axis.extent)) * axis.stride[1];
        rest /= uint(axis.extent);
    }

    const int first_line = member / PACKS_IN_LINE, along = member % PACKS_IN_LINE * LANES;
    // All loads are under way before the first is needed.
    Pack<Word, LANES> packs[ROUNDS];
    from += first_line * columns.stride[0] + along * rows.stride[0];
    for (int turn = 0; turn < ROUNDS; ++turn, from += LINES_IN_ROUND * columns.stride[0]) {
        const int column = first_line + turn * LINES_IN_ROUND;
        const Run run = {from, rows.stride[0], column < width ? min(LANES, height - along) : 0};
        packs[turn] = load<LANES>(reinterpret_cast<const device Word*>(source), run);
    }
    for (int turn = 0; turn < ROUNDS; ++turn)
        for (int i = 0; i < LANES; ++i) tile[first_line + turn * LINES_IN_ROUND][along + i] = packs[turn].lane[i];
    threadgroup_barrier(mem_flags::mem_threadgroup);
    to += first_line * rows.stride[1] + along * columns.stride[1];
    for (int turn = 0; turn < ROUNDS; ++turn, to += LINES_IN_ROUND * rows.stride[1]) {
        const int row = first_line + turn * LINES_IN_ROUND;
        const Run run = {to, columns.stride[1], row < height ? min(LANES, width - along) : 0};
        Pack<Word, LANES> pack;
        for (int i = 0; i < LANES; ++i) pack.lane[i] = tile[along + i][row];
        store(reinterpret_cast<device Word*>(target), run, pack);
    }
}
