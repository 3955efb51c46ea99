// The ops of row_ops.h, on a GPU.
//
// The last chunk of a row is still in registers when the measuring ends, and the first ones are in threadgroup memory.
// So a row that fits a core is read only once. A longer one is rescaled backwards, which finds as much of it as
// possible still in the cache.
#include <metal_stdlib>

#include "row_ops.h"
#include "row_teams.h"

template <typename Op, typename T>
void take_edges(thread Op& op, Team team, Row<T> row) {
    for (int edge = team.member; EDGES && edge < row.edges(); edge += team.members)
        op.take(repeated<1>(float(row.elements[row.edge(edge)])));
}

// From the cache, which needs no registers.
template <typename Op, typename T>
void take_again(thread Op& op, Team team, Row<T> row) {
    take_edges(op, team, row);
#pragma unroll 1
    for (Column column = row.own; column < row.end; column += row.step)
        op.take(convert_each<float>(row.pack_at(column).unpacked()));
}

// Gives the last chunk.
template <typename Op, typename T>
Chunk<T> measure(thread Op& op, Team team, Row<T> row, Stash<T> stash, float eps) {
    Chunk<T> held = {};
    for (Column chunk = 0; chunk < row.chunks; ++chunk) {
        held = row.read(chunk);
        if (!chunk) take_edges(op, team, row);
#pragma unroll
        for (int pack = 0; pack < PACKS; ++pack) {
            // The branch also keeps the compiler from putting off the later loads until their turn.
            if (row.column(chunk, pack) < row.end) op.take(convert_each<float>(held.packs[pack].unpacked()));
        }
        if (chunk < stash.chunks) stash.put(chunk, held);
    }
    bool is_settled = false;
    for (int attempt = 0; attempt < Op::MOST_ATTEMPTS && !is_settled; ++attempt) {
        if (attempt) take_again(op, team, row);
        is_settled = op.settle(team, float(row.width), eps);
#if MEMBERS != 1
        is_settled = simd_all(is_settled);
#endif
    }
    return held;
}

// OUT_ALIGNED says whether packs of out are aligned where those of x are.
template <typename T, typename Weight, typename Bias, bool HAS_WEIGHT, bool HAS_BIAS, bool OUT_ALIGNED>
struct Writer {
    device T* out;
    const device Weight* weight;
    const device Bias* bias;
    Steps steps;

    template <int LANES>
    struct Parameters {
        Held<Weight, LANES> weights;
        Held<Bias, LANES> biases;
    };

    template <int LANES>
    Parameters<LANES> parameters(Column column) const {
        Parameters<LANES> found = {};
        if (HAS_WEIGHT) found.weights = parameter_at<LANES>(weight, steps.weight, column);
        if (HAS_BIAS) found.biases = parameter_at<LANES>(bias, steps.bias, column);
        return found;
    }

    // Where the registers allow it, the parameters of a pack are fetched while the pack before it is written.
    template <typename Op>
    void write_chunk(const thread Op& op, Row<T> row, Column chunk, const thread Chunk<T>& held) const {
        constexpr bool AHEAD = !MARGIN;
        Parameters<PACK_LANES> next = {};
        if (AHEAD && row.column(chunk, 0) < row.end) next = parameters<PACK_LANES>(row.column(chunk, 0));
#pragma unroll
        for (int pack = 0; pack < PACKS; ++pack) {
            const Column column = row.column(chunk, pack);
            const Parameters<PACK_LANES> own = next;
            if (AHEAD && pack + 1 < PACKS && column + row.step < row.end)
                next = parameters<PACK_LANES>(column + row.step);
            if (column < row.end)
                write(op, column, held.packs[pack].unpacked(), AHEAD ? own : parameters<PACK_LANES>(column));
        }
    }

    template <typename Op>
    void write_edge(const thread Op& op, Row<T> row, Column column) const {
        write(op, column, repeated<1>(row.elements[column]), parameters<1>(column));
    }

    template <typename Op, int LANES>
    void write(const thread Op& op, Column column, Pack<T, LANES> pack, Parameters<LANES> given) const {
        const Pack<float, LANES> weights = convert_each<float>(given.weights.unpacked());
        const Pack<float, LANES> biases = convert_each<float>(given.biases.unpacked());
        for (int i = 0; i < LANES; ++i) {
            float y = op.rescaled(float(pack.lane[i]));
            if (HAS_WEIGHT) y *= weights.lane[i];
            pack.lane[i] = T(HAS_BIAS ? y + biases.lane[i] : y);
        }
        device T* first = out + column * (PACK_LANES > 1 ? 1 : steps.out);
        if (OUT_ALIGNED) *(device Pack<T, LANES>*)first = pack;
        for (int i = 0; !OUT_ALIGNED && i < LANES; ++i) first[i] = pack.lane[i];
    }
};

template <typename Op, typename T, typename Weight, typename Bias, bool HAS_WEIGHT, bool HAS_BIAS, bool OUT_ALIGNED,
          int RANK>
[[max_total_threads_per_threadgroup(1024)]]  // limits the registers, so that enough threads are resident
kernel void rescale_rows(const device T* x, const device Weight* weight, const device Bias* bias, device T* out,
                         constant Layout<RANK>& layout, constant long& chunks, constant long& stashed_chunks,
                         threadgroup uint4* room [[threadgroup(0)]],
                         uint2 group [[threadgroup_position_in_grid]], uint2 groups [[threadgroups_per_grid]],
                         uint self [[thread_index_in_threadgroup]], uint2 threads [[threads_per_threadgroup]]) {
    threadgroup float exchange[32];
    const uint members = MEMBERS ? MEMBERS : threads.x, teams = MEMBERS ? threads.x / members : 1;
    const Team team = {MEMBERS ? self % members : self, members, exchange};
    const Stash<T> stash = {(threadgroup Held<T, PACK_LANES>*)room + self, members,
                            Column(STASHES ? stashed_chunks : 0)};

    // A team past the last row repeats it, so that all lanes of a SIMD group stay together.
    const long number = (long(group.y) * groups.x + group.x) * teams + (MEMBERS ? self / members : 0);
    const Runs<2> starts = locate<1, false>(layout.rows, min(number, layout.count - 1));
    const Row<T> row(x + starts.of[0].offset, layout.steps.x, Column(layout.width), Column(chunks), team);
    Op op;
    Chunk<T> held = measure(op, team, row, stash, layout.eps);
    if (number >= layout.count) return;

    const Writer<T, Weight, Bias, HAS_WEIGHT, HAS_BIAS, OUT_ALIGNED> writer = {
        out + starts.of[1].offset, weight, bias, layout.steps};
    for (Column chunk = row.chunks - 1; chunk >= 0; --chunk) {
        if (chunk < row.chunks - 1) held = chunk < stash.chunks ? stash.take(chunk) : row.read(chunk);
        writer.write_chunk(op, row, chunk, held);
    }
    for (int edge = team.member; EDGES && edge < row.edges(); edge += team.members)
        writer.write_edge(op, row, row.edge(edge));
}
