// Every reduction, over any axes. With FACTORS it sums x times another array, which makes it the thin matmuls too.
//
// A team of threads shares each result. Packs lie ALONG the reduced axes or else across them, whichever is closer in
// memory, and so do neighbouring threads:
//
//     along:    result 0    t0 t1 t2 t3 t0 t1 ...        across:    result    0 1 2 3 | 4 5 6 7
//               result 1    t4 t5 t6 t7 t4 t5 ...                                t0   |   t1
//                                                                                t2   |   t3
//
// Few results would leave the device idle. Their axes are then cut into parts, and a second launch joins those. The
// order of every addition is fixed, so a result is the same on each run.
#pragma once

#include "numbers.h"

#ifndef TEAMS
#define TEAMS 1  // 0 if each thread works alone
#endif

// Two ways to keep packs aligned where rows are not. With EDGES, packs lie along and begin at a row's first aligned
// element; members take the few before and after them one by one. With BUNDLED, packs lie across, and several rows
// count as one that is aligned. The last of those may be short.
#ifndef EDGES
#define EDGES 0
#define BUNDLED 0
#endif

enum { MOST_THREADS = 256, IN_FLIGHT = 4 };

// The strides are those of x, the factors and out.
template <int KEPT, int REDUCED>
struct Layout {
    Axes<KEPT, 3> kept;
    Axes<REDUCED, 3> reduced;
    int64_t results, steps;  // the packs of those two
    int64_t parts, share;    // a part takes `share` steps
    int64_t part_stride;     // in out
    int64_t tasks;           // for one threadgroup each
    int64_t elements;        // of x, if BUNDLED
    uint32_t teams, members;
};

template <typename Join, typename T, typename Factor, typename Wide, typename Out, int KEPT, int REDUCED, int LANES,
          bool ALONG, bool SPREAD, bool FACTORS>
struct Reduction {
    enum { RESULT_LANES = ALONG ? 1 : LANES };
    typedef Pack<Wide, RESULT_LANES> Totals;

    const GLOBAL T* x;
    const GLOBAL Factor* factors;
    GLOBAL Out* out;
    Layout<KEPT, REDUCED> layout;
    Wide identity, divisor;

    PORTABLE Pack<Wide, LANES> terms(Held<T, LANES, SPREAD> values, Held<Factor, LANES, SPREAD> others) const {
        Pack<Wide, LANES> result = convert_each<Wide>(values.unpacked());
        const Pack<Wide, LANES> by = convert_each<Wide>(others.unpacked());
        for (int i = 0; FACTORS && i < LANES; ++i) result.lane[i] *= by.lane[i];
        return result;
    }

    // Joins those of IN_FLIGHT steps, a team apart, that come before `end`.
    PORTABLE Pack<Wide, LANES> round(Runs<3> home, int64_t step, int64_t end) const {
        Held<T, LANES, SPREAD> values[IN_FLIGHT];
        Held<Factor, LANES, SPREAD> others[IN_FLIGHT] = {};
#pragma unroll
        for (int turn = 0; turn < IN_FLIGHT; ++turn, step += layout.members) {
            Runs<3> runs = locate<ALONG ? LANES : 1, ALONG && SPREAD>(layout.reduced, step < end ? step : 0);
            for (int i = 0; i < 2; ++i) {
                const Run shape = ALONG ? runs.of[i] : home.of[i];
                runs.of[i] = Run{home.of[i].offset + runs.of[i].offset, shape.stride, step < end ? shape.length : 0};
            }
            if (BUNDLED) runs.of[0].length = at_most(runs.of[0].length, layout.elements - runs.of[0].offset);
            values[turn] = fetch<LANES, SPREAD>(x, runs.of[0], convert<T>(identity));
            if (FACTORS) others[turn] = fetch<LANES, SPREAD>(factors, runs.of[1]);
        }
        Pack<Wide, LANES> joined = terms(values[0], others[0]);
#pragma unroll
        for (int turn = 1; turn < IN_FLIGHT; ++turn) {
            const Pack<Wide, LANES> next = terms(values[turn], others[turn]);
            for (int i = 0; i < LANES; ++i) joined.lane[i] = Join::of(joined.lane[i], next.lane[i]);
        }
        return joined;
    }

    PORTABLE Totals own_share(Runs<3> home, int64_t first, int64_t end) const {
        Totals totals = repeated<RESULT_LANES>(identity), excess = repeated<RESULT_LANES>(Wide(0));
        for (int64_t step = first; step < end; step += IN_FLIGHT * layout.members) {
            const Pack<Wide, LANES> joined = round(home, step, end);
            for (int i = 0; i < RESULT_LANES; ++i)
                accumulate(Join(), totals.lane[i], excess.lane[i], ALONG ? fold<Join>(joined) : joined.lane[i]);
        }
        return totals;
    }

    PORTABLE Totals own_share_with_edges(Runs<3> home, uint32_t member, int64_t first, int64_t end) const {
        const GLOBAL T* row = x + home.of[0].offset;
        const int64_t width = layout.reduced.axis[0].extent;
        const uint32_t before = (0 - reinterpret_cast<uint64_t>(row) / sizeof(T)) % LANES;
        const int64_t packs = uint64_t(width - before) / LANES, after = before + packs * LANES + member;
        const bool has_edges = first == 0 && end > 0;
        const T head = has_edges && member < before ? row[member] : convert<T>(identity);
        const T tail = has_edges && after < width ? row[after] : convert<T>(identity);
        home.of[0].offset += before;
        Totals totals = own_share(home, first + member, end < packs ? end : packs);
        totals.lane[0] = Join::of(totals.lane[0], Join::of(convert<Wide>(head), convert<Wide>(tail)));
        return totals;
    }

    // `exchange` has room for the Totals of every thread.
    PORTABLE void run(int64_t task, uint32_t self, SHARED Wide* exchange) const {
        const uint32_t member = ALONG ? self % layout.members : self / layout.teams;
        const uint32_t team = ALONG ? self / layout.members : self % layout.teams;
        const int64_t groups = layout.tasks / layout.parts, part = task / groups;
        const int64_t result = task % groups * layout.teams + team, first = part * layout.share;
        const bool is_there = result < layout.results;
        const int64_t end = !is_there ? 0 : first + layout.share < layout.steps ? first + layout.share : layout.steps;
        const Runs<3> home = locate<RESULT_LANES, !ALONG && SPREAD>(layout.kept, is_there ? result : 0);
        Totals totals = EDGES ? own_share_with_edges(home, member, first, end) : own_share(home, first + member, end);
#if TEAMS
        // In each round the upper half of a team hands its totals to the lower. No slot is written twice.
        for (uint32_t left = layout.members / 2; left > 0; left /= 2) {
            if (member >= left && member < 2 * left)
                for (int i = 0; i < RESULT_LANES; ++i) exchange[i * MOST_THREADS + self] = totals.lane[i];
            BARRIER();
            const uint32_t partner = self + left * (ALONG ? 1 : layout.teams);
            if (member < left)
                for (int i = 0; i < RESULT_LANES; ++i)
                    totals.lane[i] = Join::of(totals.lane[i], exchange[i * MOST_THREADS + partner]);
        }
        BARRIER();
#endif
        if (!is_there || member) return;
        // The mean of integers is an exact sum until here.
        typedef typename Traits<Out>::Arithmetic Real;
        Pack<Out, RESULT_LANES> results = convert_each<Out>(totals);
        for (int i = 0; Traits<Out>::IS_FLOAT && i < RESULT_LANES; ++i)
            results.lane[i] = convert<Out>(convert<Real>(totals.lane[i]) / convert<Real>(divisor));
        store(out + part * layout.part_stride, home.of[2], results);
    }
};
