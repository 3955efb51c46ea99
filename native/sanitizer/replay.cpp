#include "sanitizer/replay.h"

#include <algorithm>

namespace kk::sanitizer {
namespace {

constexpr Address least_claimed_cells = 8;  // fewer marks are cheaper than a claim

// Calls `visit(cell, marks, count)` for each part of a run that lies in one page, until it returns false.
template <class Visit>
bool each_part(Address first, const std::vector<Mark>& marks, Visit visit) {
    for (Address done = 0, count; done < marks.size(); done += count) {
        const Address cell = first + done;
        count = std::min<Address>(marks.size() - done, page_cells - cell % page_cells);
        if (!visit(cell, &marks[done], count)) return false;
    }
    return true;
}

Mark* cells_from(GlobalShadow& shadow, Address cell) {
    shadow.grow(cell, false);
    return shadow.pages[cell / page_cells].first + cell % page_cells;
}

bool holds_reads(Range range, const Tally& tally) {
    return range.holds(tally.lowest, tally.size) && range.holds(tally.highest, tally.size);
}

bool are_empty(const Mark* cells, Address count) {
    Mark any = 0;
    for (Address index = 0; index < count; ++index) any |= cells[index];
    return !any;
}

// Two blocks have used them in this way, so a third has nothing to add.
bool are_crowded(const GlobalShadow& shadow, Address cell, Address count, Kind kind) {
    const Mark* const firsts = load(shadow.pages[cell / page_cells].first);
    if (!firsts || kind == write) return false;
    const Mark* const cells = firsts + cell % page_cells;
    Mark other = 0;
    for (Address index = 0; index < count; ++index) other |= cells[index] ^ (is_crowded | kind);
    return !(other & (is_crowded | kind_bits));
}

bool are_free(GlobalShadow& shadow, Address cell, Address count, Kind kind) {
    if (shadow.may_claim(cell, count)) return true;
    const Mark* const cells = cells_from(shadow, cell);
    const auto is_alike = [kind](Mark found) { return !found || kind_of(found) == kind; };
    return are_empty(cells, count) || (kind != write && std::all_of(cells, cells + count, is_alike));
}

void record(const Clock& clock, GlobalShadow& shadow, Address cell, const Mark* marks, Address count) {
    Mark* const cells = cells_from(shadow, cell);
    const Mark tick = clock.tick;
    if (kind_of(*marks) == write || are_empty(cells, count)) {
        for (Address index = 0; index < count; ++index) cells[index] = tick | marks[index];
        return;
    }
    shadow.grow(cell, true);
    Page& page = shadow.pages[cell / page_cells];
    for (Address index = 0; index < count; ++index)
        share(clock, page, cell % page_cells + index, tick | marks[index], kind_of(*marks));
}

}  // namespace

void Replayer::start() {
    if (!rehearsal_.entry) return;
    rehearsal_.prepare(&worker_);
    rehearsal_.prepare_unchecked(&worker_);
    shifts_.resize(rehearsal_.subscripts);
    tallies_.resize(rehearsal_.subscripts);
    windows_.resize(rehearsal_.subscripts);
}

// Only a rehearsal tells which array a subscript fetches from. Each further one gets right one more level of indices.
void Replayer::rehearse() {
    for (std::size_t tries = 0; tries < most_tries; ++tries) {
        for (unsigned index = 0; index < rehearsal_.subscripts; ++index) {
            Tally& tally = tallies_[index] = {};
            tally.lowest = ~0ul, tally.window = windows_[index].begin, tally.window_bytes = windows_[index].size;
        }
        rehearsal_.swap_tallies(tallies_.data(), tallies_.size());
        rehearsal_.entry(&worker_);
        rehearsal_.swap_tallies(tallies_.data(), tallies_.size());
        is_faithful_ = true;
        bool has_new_window = false;
        for (unsigned index = 0; index < rehearsal_.subscripts; ++index) {
            const Tally& tally = tallies_[index];
            if (tally.faults) is_faithful_ = false;
            if (!tally.is_fetched || !tally.reads || holds_reads(windows_[index], tally)) continue;
            is_faithful_ = false;
            if (const Range run = unwritten_run_around(tally); run.size) windows_[index] = run, has_new_window = true;
        }
        if (!has_new_window) return;
    }
}

// Empty if there is none. An array that overlaps a writable one has its shadow.
Range Replayer::unwritten_run_around(const Tally& tally) const {
    for (const Array& array : arrays_)
        if (const Range run = array.run_near(tally.lowest); !array.shadow && holds_reads(run, tally)) return run;
    return {};
}

bool Replayer::is_harmless(const Tally& tally) const {
    return tally.reads == tally.count && (!tally.count || unwritten_run_around(tally).size);
}

bool Replayer::admit(const Clock& clock) {
    if (!is_faithful_) return is_learning_ = false, ++misses_, false;
    const auto found =
        std::find_if(patterns_.begin(), patterns_.end(), [&](Pattern& each) { return find_shifts(each); });
    const bool is_admitted = found != patterns_.end() && stays_inside(*found) && claim(*found, clock);
    is_learning_ = found == patterns_.end() && patterns_.size() < most_patterns;
    ++(is_admitted ? hits_ : misses_);
    return is_admitted;
}

bool Replayer::find_shifts(const Pattern& pattern) {
    for (unsigned index = 0; index < rehearsal_.subscripts; ++index) {
        const Tally &now = tallies_[index], &then = pattern.tallies[index];
        if (pattern.is_harmless[index]) {
            if (!is_harmless(now)) return false;
            continue;
        }
        if (now.count != then.count || now.weights != then.weights) return false;
        const long difference = now.addresses - then.addresses, count = now.count;
        const long shift = shifts_[index] = difference && count ? difference / count : 0;
        if (shift * count != difference) return false;
        if (now.weighted_addresses - then.weighted_addresses != unsigned(shift) * now.weights) return false;
        if (shift && (!pattern.may_move[index] || shift & (now.alignment - 1))) return false;
    }
    // Where something is written, accesses that move apart could meet others.
    for (const Run& run : pattern.runs)
        if (shifts_[run.subscript] & (run.shadow->granule - 1)) return false;
    for (const Touch& one : pattern.touches)
        for (const Touch& other : pattern.touches)
            if (one.array->shadow && one.array->shadow == other.array->shadow)
                for (const unsigned subscript : other.subscripts)
                    if (shifts_[subscript] != shifts_[one.subscripts[0]]) return false;
    return true;
}

bool Replayer::stays_inside(const Pattern& pattern) const {
    for (const Touch& touch : pattern.touches)
        for (const unsigned subscript : touch.subscripts) {
            const Address low = touch.low + shifts_[subscript];
            if (!touch.array->run_near(low).holds(low, touch.high - touch.low)) return false;
        }
    return true;
}

bool Replayer::claim(const Pattern& pattern, const Clock& clock) {
    const auto first_of = [&](const Run& run) {
        return run.first + (shifts_[run.subscript] >> __builtin_ctz(run.shadow->granule));
    };
    parts_.clear();
    for (const Run& run : pattern.runs) {
        const auto is_free = [&](Address cell, const Mark* marks, Address count) {
            if (are_crowded(*run.shadow, cell, count, kind_of(*marks))) return true;
            parts_.push_back({run.shadow, cell, count, marks, run.marks.size() >= least_claimed_cells});
            return are_free(*run.shadow, cell, count, kind_of(*marks));
        };
        if (!each_part(first_of(run), run.marks, is_free)) return false;
    }
    for (const auto& [shadow, cell, count, marks, is_long] : parts_)
        if (!is_long || !shadow->claim(cell, count, marks, clock.tick, claims_))
            record(clock, *shadow, cell, marks, count);
    return true;
}

void Replayer::learn(const Array& array, Address address, Address size, Mark mark) {
    auto touch = std::find_if(touches_.begin(), touches_.end(), [&](Touch& each) { return each.array == &array; });
    if (touch == touches_.end()) touch = touches_.insert(touch, {&array, address, address});
    touch->low = std::min(touch->low, address), touch->high = std::max(touch->high, address + size);
    GlobalShadow* const shadow = array.shadow;
    if (!shadow) return;
    const Address offset = address - shadow->begin;
    if ((offset | size) % shadow->granule || accesses_.size() > most_accesses) return stop_learning();
    for (Address cell = offset / shadow->granule; cell < (offset + size) / shadow->granule; ++cell)
        accesses_.push_back({shadow, cell, mark & ((Mark{1} << tick_shift) - 1)});
}

void Replayer::end_block() {
    if (!is_learning_) return;
    const std::vector<bool> none(rehearsal_.subscripts);
    Pattern pattern{tallies_, none, none, touches_, {}};
    for (unsigned index = 0; index < rehearsal_.subscripts; ++index)
        pattern.is_harmless[index] = is_harmless(tallies_[index]);
    for (Touch& touch : pattern.touches) {
        bool is_explained = false;
        for (unsigned index = 0; index < rehearsal_.subscripts; ++index) {
            // Whether its mean address is there.
            const Tally& tally = tallies_[index];
            if (tally.addresses - tally.count * touch.low >= tally.count * (touch.high - touch.low)) continue;
            if (pattern.is_harmless[index]) {
                is_explained |= !touch.array->shadow;
                continue;
            }
            touch.subscripts.push_back(index);
            pattern.may_move[index] = true;
        }
        if (touch.subscripts.empty() && !is_explained) return stop_learning();
    }
    // To another block, one access stands for all of this block's to a cell, if it is a write or they are alike.
    const auto key = [](const Access& each) { return std::tuple(each.shadow, each.cell, kind_of(each.mark) != write); };
    std::sort(accesses_.begin(), accesses_.end(), [&](const Access& a, const Access& b) { return key(a) < key(b); });
    for (const Access& access : accesses_) {
        Run* run = pattern.runs.empty() || pattern.runs.back().shadow != access.shadow ? nullptr : &pattern.runs.back();
        if (run && access.cell < run->first + run->marks.size()) {
            const Kind kept = kind_of(run->marks[0]);
            if (kept != write && kept != kind_of(access.mark)) return stop_learning();
            continue;
        }
        if (!run || access.cell > run->first + run->marks.size() || kind_of(access.mark) != kind_of(run->marks[0])) {
            const auto is_its = [&](const Touch& touch) { return touch.array->shadow == access.shadow; };
            const unsigned subscript =
                std::find_if(pattern.touches.begin(), pattern.touches.end(), is_its)->subscripts[0];
            run = &pattern.runs.emplace_back(Run{access.shadow, subscript, access.cell, {}});
        }
        run->marks.push_back(access.mark);
    }
    patterns_.push_back(std::move(pattern));
    stop_learning();
}

}  // namespace kk::sanitizer
