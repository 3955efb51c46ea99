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

// The lanes of a pack that lie within its line. The first pack of a line may start before it.
struct Part {
    long offset, stride;
    int begin, end;

    template <int LANES, typename Word>
    bool is_whole(const device Word* array) const {
        return begin <= 0 && end >= LANES && is_one_access<LANES>(array, Run{offset, stride, LANES});
    }
};

template <int LANES, typename Word>
Held<Word, LANES> fetch_part(const device Word* array, Part part) {
    if (part.is_whole<LANES>(array)) return *reinterpret_cast<const device Held<Word, LANES>*>(array + part.offset);
    Pack<Word, LANES> pack = {};
    for (int i = 0; i < LANES; ++i)
        if (i >= part.begin && i < part.end) pack.lane[i] = array[part.offset + i * part.stride];
    return Held<Word, LANES>::of(pack);
}

template <int LANES, typename Word>
void store_part(device Word* array, Part part, Pack<Word, LANES> pack) {
    if (part.is_whole<LANES>(array)) {
        *reinterpret_cast<device Held<Word, LANES>*>(array + part.offset) = Held<Word, LANES>::of(pack);
        return;
    }
    for (int i = 0; i < LANES; ++i)
        if (i >= part.begin && i < part.end) array[part.offset + i * part.stride] = pack.lane[i];
}

// How many words lie between the last multiple of MARGIN words and this one.
template <int MARGIN, typename Word>
int misalignment(const device Word* array, long offset) {
    return int((reinterpret_cast<ulong>(array) / sizeof(Word) + ulong(offset)) % (MARGIN ? MARGIN : 1));
}

// For a source whose neighbours in memory lie down the columns. A threadgroup reads a square tile by columns and writes
// it by rows, so that both sides touch whole cache lines.
//
// Where lines start between packs, each is moved back to the aligned address before it. A column then brings along some
// of the rows ABOVE the tile. A row takes some of the columns BEFORE it, and leaves as many to the next tile.
template <typename Word, int RANK, int TILE, int ABOVE, int BEFORE>
kernel void copy_tiles(const device uchar* source, device uchar* target, constant Axes<RANK, 2>& axes,
                       uint group [[threadgroup_position_in_grid]], uint member [[thread_index_in_threadgroup]]) {
    constexpr int LANES = 16 / sizeof(Word), MEMBERS = 256;
    constexpr int PACKS_DOWN = (ABOVE + TILE) / LANES, READS = (BEFORE + TILE) * PACKS_DOWN;
    constexpr int PACKS_ACROSS = TILE / LANES, WRITES = TILE * PACKS_ACROSS;
    constexpr int ROUNDS = (READS + MEMBERS - 1) / MEMBERS;
    // The padding spreads a row over the memory banks.
    threadgroup Word tile[BEFORE + TILE][ABOVE + TILE + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];
    const device Word* from = reinterpret_cast<const device Word*>(source);
    device Word* to = reinterpret_cast<device Word*>(target);

    const Axis<2> rows = axes.axis[RANK - 2], columns = axes.axis[RANK - 1];
    const uint tiles_across = uint((BEFORE + columns.extent + TILE - 1) / TILE);
    const uint tiles_down = uint((rows.extent + TILE - 1) / TILE);
    const long left = long(group % tiles_across) * TILE, top = long(group / tiles_across % tiles_down) * TILE;
    long in_source = top * rows.stride[0] + left * columns.stride[0];
    long in_target = top * rows.stride[1] + left * columns.stride[1];
    uint rest = group / tiles_across / tiles_down;
    for (int number = RANK - 3; number >= 0; --number) {
        const Axis<2> axis = axes.axis[number];
        in_source += long(rest % uint(axis.extent)) * axis.stride[0];
        in_target += long(rest % uint(axis.extent)) * axis.stride[1];
        rest /= uint(axis.extent);
    }
    // Where the matrix begins and ends, as far as that matters here.
    const int first_row = -at_most(ABOVE, top), height = at_most(TILE + ABOVE, rows.extent - top);
    const int first_column = -at_most(BEFORE, left), width = at_most(TILE, columns.extent - left);

    // All loads are under way before the first is needed.
    Held<Word, LANES> held[ROUNDS];
    for (int turn = 0; turn < ROUNDS; ++turn) {
        const int number = turn * MEMBERS + member, column = number / PACKS_DOWN - BEFORE;
        const long line = in_source + column * columns.stride[0];
        const int row = number % PACKS_DOWN * LANES - misalignment<ABOVE>(from, line);
        const int end = column >= first_column && column < width ? height - row : 0;
        held[turn] = fetch_part<LANES>(from, Part{line + row * rows.stride[0], rows.stride[0], first_row - row, end});
    }
    for (int turn = 0; turn < ROUNDS; ++turn) {
        const int number = turn * MEMBERS + member;
        const Pack<Word, LANES> pack = held[turn].unpacked();
        if (number < READS)
            for (int i = 0; i < LANES; ++i) tile[number / PACKS_DOWN][number % PACKS_DOWN * LANES + i] = pack.lane[i];
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (int turn = 0; turn < WRITES / MEMBERS; ++turn) {
        const int number = turn * MEMBERS + member, row = number / PACKS_ACROSS;
        const long line = in_target + row * rows.stride[1];
        const int column = number % PACKS_ACROSS * LANES - misalignment<BEFORE>(to, line);
        Pack<Word, LANES> pack;
        for (int i = 0; i < LANES; ++i) {
            const int shift = misalignment<ABOVE>(from, in_source + (column + i) * columns.stride[0]);
            pack.lane[i] = tile[BEFORE + column + i][shift + row];
        }
        const int end = row < height ? width - column : 0;
        store_part(to, Part{line + column * columns.stride[1], columns.stride[1], first_column - column, end}, pack);
    }
}
