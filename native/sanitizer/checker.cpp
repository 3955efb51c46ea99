#include "sanitizer/checker.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

namespace kk::sanitizer {
namespace {

constexpr std::uint64_t most_calls_in_doubt = 1'000'000;

Checker& checker_of(Watch* watch) { return *static_cast<Checker*>(watch->checker); }

// `T x[1]` at the end of a struct stands for any number, in C and in what SPIRV-Cross writes.
bool is_flexible(const char* type) {
    const char* bracket = std::strchr(type, '[');
    return bracket && (!std::strncmp(bracket, "[1]", 3) || !std::strncmp(bracket, "[0]", 3));
}

}  // namespace

Checker::Checker(Inspection& inspection, unsigned number, Watch& watch, __kk::Worker& worker, bool has_warp_operations)
    : inspection_(inspection),
      watch_(watch),
      worker_(worker),
      order_(watch.clock, number, has_warp_operations),
      memory_(inspection.setting, watch.stack_tops),
      replayer_(inspection.setting, worker) {
    watch.is_unsettled = false;
    std::fill_n(watch.last_atomics, 1024, Watch::Atomic{});
    watch.has_fences = inspection.setting.has_fences;
    watch.checker = this;
    watch.access = [](Address address, Site* site, Address size, Kind kind, Address pc, Watch* watch) {
        checker_of(watch).guarded([&] { checker_of(watch).on_access({address, size, kind, pc}, *site); });
    };
    watch.event = [](Watch* watch, Event event, Address first, Address second, const char* text, Address pc) {
        checker_of(watch).guarded([&] { checker_of(watch).on_event(event, first, second, text, pc); });
    };
}

// `fail` abandons the stack, so it is called only here, where nothing is locked or half done.
template <class Work>
void Checker::guarded(Work work) {
    const int was_in_library = std::exchange(worker_.in_library, 1);
    calls_.store(calls_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    try {
        work();
    } catch (const std::bad_alloc&) {
        finding_ = {Problem::out_of_memory, watch_.clock.now()};
    }
    if (!has_found() && order_.is_out_of_ticks()) finding_ = {Problem::too_long, watch_.clock.now()};
    if (doubt_.mark && ++calls_in_doubt_ > most_calls_in_doubt) end_interval();
    if (has_found()) worker_.fail(__kk::Failure::finding, "", "", 0, {});
    watch_.is_unsettled = doubt_.mark || acquired_ || !rivalries_.empty();
    worker_.in_library = was_in_library;
}

void Checker::start(Range stacks, std::vector<Range> engine) {
    memory_.start(worker_, stacks, std::move(engine));
    replayer_.start();
}

void Checker::finish() {
    inspection_.replayed_blocks += replayed_blocks_;
    for (Site* site : sites_) *site = {};
    is_finished_ = true;
}

Finding& Checker::conclude() {
    const bool is_late_write = finding_.problem == Problem::race && finding_.array_begin == doubt_.array_begin;
    // Any other fault may follow from the value that was read.
    if (doubt_.mark && !is_late_write) std::swap(finding_, doubt_);
    if (has_found()) journal_.undo();
    return finding_;
}

void Checker::find(Problem problem, const Access& access, Mark other) {
    if (has_found()) return;
    finding_ = {problem, access.mark, other, access.pc, access.address, access.size};
    memory_.describe(finding_);
}

Mark Checker::mark_at(Address pc, Site& site) {
    if (!site.mark) {
        sites_.push_back(&site);
        site.mark = Mark{inspection_.number_site(pc)} << site_shift;
    }
    return watch_.clock.now() | site.mark;
}

bool Checker::start_block() {
    const bool is_rehearsed = replayer_.is_worthwhile();
    if (is_rehearsed) replayer_.rehearse();
    bool is_admitted = false;
    guarded([&] {
        const __kk::Index at = worker_.block, size = worker_.grid_size;
        order_.start_block(at.x + size.x * (at.y + std::uint64_t{size.y} * at.z));
        if (!is_rehearsed) return;
        is_unhooked_.store(true, std::memory_order_relaxed);
        std::atomic_thread_fence(std::memory_order_release);
        is_admitted = replayer_.admit(watch_.clock);
        if (replayer_.is_learning()) forget_sites();
    });
    if (is_admitted) replayer_.run_unchecked(), ++replayed_blocks_;
    is_unhooked_.store(false, std::memory_order_release);
    return is_admitted;
}

void Checker::end_block() {
    pass_barrier();
    guarded([&] { replayer_.end_block(); });
}

void Checker::end_interval() {
    settle(true);
    if (doubt_.mark && !has_found()) finding_.problem = Problem::uninitialized;
}

void Checker::pass_barrier() {
    guarded([&] { on_event(Event::pass_barrier, 0, 0, nullptr, 0); });
}

void Checker::meet(unsigned warp, unsigned lanes, bool are_all, bool is_barrier) {
    guarded([&] { settle(true), order_.meet(warp, lanes, are_all, is_barrier); });
}

void Checker::report_stuck(unsigned rank) {
    guarded([&] { finding_ = {Problem::stuck, meetings_[rank], 0, inspection_.pc_of(meetings_[rank])}; });
}

void Checker::on_event(Event event, Address first, Address second, const char* text, Address pc) {
    if (watch_.is_unsettled) settle(true);
    if (has_found()) return;
    const Mark now = watch_.clock.now();
    switch (event) {
        case Event::pass_barrier:
            end_interval();
            if (!has_found() && barriers_.waiting() && barriers_.ended())
                finding_ = {Problem::skipped_barrier, barriers_.waiting(), barriers_.ended()};
            barriers_.clear();
            order_.pass_barrier();
            break;
        case Event::arrive:
            if (const Mark other = barriers_.arrive(mark_at(pc), first))
                finding_ = {Problem::other_barrier, now, other, pc};
            break;
        case Event::meet:
            meetings_[rank()] = mark_at(pc);
            if (!(first >> rank() % 32 & 1)) finding_ = {Problem::absent_lane, now, 0, pc, first};
            break;
        case Event::return_early:
            barriers_.return_early(now);
            break;
        case Event::end:
            barriers_.end(now);
            break;
        case Event::fence:
            order_.fence(first);
            break;
        case Event::allocate:
            if (first) MemoryMap::allocate({first, second});
            break;
        case Event::release:
            if (first && !MemoryMap::release(first) && !inspection_.setting.has_unknown_memory)
                finding_ = {Problem::bad_free, now, 0, pc, first};
            break;
        case Event::open_array:
            if (memory_.open_array(rank(), {first, second}, text)) forget_sites();
            break;
        case Event::close_array:
            memory_.close_array(rank());
            break;
        case Event::bad_index:
            if (!is_flexible(text)) finding_ = {Problem::bad_index, now, 0, pc, first, second, text};
            break;
        case Event::misaligned:
            find(Problem::misaligned, {first, second, read, pc, now});
            break;
    }
}

void Checker::on_access(Access access, Site& site) {
    const bool writes = modifies(access.kind);
    // A copy announces its write, then its read, and only then takes place.
    if (watch_.is_unsettled) settle(writes);
    if (has_found()) return;
    access.mark = mark_at(access.pc, site) | as_stored(access.kind);
    const Place place = memory_.find(access.address, access.size, writes, rank(), site.begin);
    if (place.problem != Problem::none) {
        if (access.kind == compare_and_swap) access.mark = mark_at(access.pc, site) | update;
        return find(place.problem, access);
    }
    if (place.shared) check_shared(access, *place.shared);
    if (place.global) check_global(access, *place.global);
    if (has_found()) return;
    // Whether two stores race depends on their values, which differ from block to block.
    if (!rivalries_.empty()) replayer_.stop_learning();
    // A rehearsal has constants of its own. As with shared memory, its blocks must then agree on every address.
    const bool is_learnt = replayer_.is_learning() && place.array && (place.global || !place.array->is_variable);
    if (is_learnt) replayer_.learn(*place.array, access.address, access.size, access.mark);
    else remember(access, place, site);
    if (writes && !rivalries_.empty()) {
        const auto is_moot = [&](const Rivalry& each) { return !has_stored(each.rival); };
        rivalries_.erase(std::remove_if(rivalries_.begin(), rivalries_.end(), is_moot), rivalries_.end());
        contested_ = access;
    }
    if (writes && (!rivalries_.empty() || (doubt_.mark && place.global))) journal_.save(access.address, access.size);
    if (!watch_.has_fences || access.kind == read || access.kind == write) return;
    if (writes) order_.release(access.address, inspection_.releases);
    acquired_ = access.address, acquirer_ = rank();
}

void Checker::check_shared(const Access& access, SharedArray& array) {
    SharedShadow& shadow = array.shadow;
    const Address offset = access.address - array.range.begin;
    if (shadow.fit(array.range.size, offset, access.size)) forget_sites();
    const Clock& clock = watch_.clock;
    const Kind kind = as_stored(access.kind);
    const Address first = offset / shadow.granule, end = first + access.size / shadow.granule;
    // A struct's padding is never written, so it takes all of an access to be a fault.
    bool is_unwritten = access.kind != write && access.kind != store;
    for (Address index = first; index < end && !has_found(); ++index) {
        SharedCell& cell = shadow.cells[index];
        is_unwritten &= cell.first < clock.block_start;
        if (kind == write ? overwrite(clock, cell, access.mark) : share(clock, cell, access.mark, kind)) continue;
        History& history = shadow.history(index, clock);
        const Verdict verdict = history.add(access.mark, whole_cell, [&](Mark mark) { return follows(access, mark); });
        judge(access, verdict, array.range.begin + index * shadow.granule, shadow.granule);
    }
    if (!is_unwritten || doubt_.mark || has_found()) return;
    find(Problem::uninitialized, access);
    std::swap(finding_, doubt_);
}

void Checker::check_global(const Access& access, GlobalShadow& shadow) {
    const Clock& clock = watch_.clock;
    const Kind kind = as_stored(access.kind);
    const auto comes_after = [&](Mark mark) { return follows(access, mark); };
    const Address end = access.address + access.size;
    for (Address address = access.address, size; address < end && !has_found(); address += size) {
        const Address offset = address - shadow.begin;
        const Address cell = offset >> __builtin_ctz(shadow.granule), start = offset & (shadow.granule - 1);
        size = std::min(shadow.granule - start, end - address);
        Page& page = shadow.pages[cell / page_cells];
        const Address index = cell % page_cells;
        const auto record = [&] {
            return kind == write ? overwrite(clock, page, index, access.mark)
                                 : share(clock, page, index, access.mark, kind);
        };
        const bool is_whole = size == shadow.granule;
        shadow.grow(cell, false);
        if (is_whole && record()) continue;
        const Kind found = kind_of(load(page.first[index]));
        const bool may_be_second = is_whole && kind != write && (found == kind || found == write);
        if (may_be_second && shadow.grow(cell, true) && record()) continue;
        Verdict verdict;
        const Bytes bytes = is_whole ? whole_cell : ((1u << size) - 1) << start;
        shadow.with_history(cell, [&](History& history) { verdict = history.add(access.mark, bytes, comes_after); });
        judge(access, verdict, address, size);
    }
}

bool Checker::follows(const Access& access, Mark mark) const {
    if (order_.follows(mark, inspection_.checker_of(mark).order_)) return true;
    // Whoever draws a counter's last ticket may reset it: its own atomic has come after all the others.
    if (access.kind != write || kind_of(mark) == read || kind_of(mark) == write) return false;
    return std::any_of(watch_.last_atomics, watch_.last_atomics + 1024, [&](const Watch::Atomic& own) {
        return own.address == access.address && watch_.clock.is_in_block(own.mark) && order_.follows(own.mark, order_);
    });
}

void Checker::judge(const Access& access, Verdict verdict, Address address, Address size) {
    if (verdict.race) find(Problem::race, {address, size, access.kind, access.pc, access.mark}, verdict.race);
    else if (verdict.rival) rivalries_.push_back({address, size, verdict.rival});
}

void Checker::remember(const Access& access, const Place& place, Site& site) {
    const Address size = access.size;
    site.forget();
    if (!place.range.size) return;
    if (!place.shared && !place.global) {
        site.begin = place.range.begin, site.untracked = place.range.size - std::min(size - 1, place.range.size);
        site.memory = place.is_on_own_stack ? Site::stack : Site::global, site.first_cell = watch_.stack_tops[rank()];
        return;
    }
    if (size > 16 || size & (size - 1)) return;
    const Address begin = place.range.begin + (access.address - place.range.begin) % size;
    const Address count = (place.range.begin + place.range.size - begin) / size;
    site.begin = begin;
    if (place.shared) {
        SharedShadow& shadow = place.shared->shadow;
        site.memory = Site::shared, site.cells_in_access = size / shadow.granule, site.first_cell = 0;
        site.cells = &shadow.cells[(begin - place.shared->range.begin) / shadow.granule];
        (site.cells_in_access == 1 ? site.simple_count : site.count) = count;
    } else if (const GlobalShadow& shadow = *place.global; !((size | (begin - shadow.begin)) % shadow.granule)) {
        site.memory = Site::global, site.cells_in_access = size / shadow.granule, site.count = count;
        site.cells = shadow.pages, site.first_cell = (begin - shadow.begin) / shadow.granule;
    }
}

void Checker::forget_sites() {
    for (Site* site : sites_) site->forget();
}

// Waits until another worker has made the store that it announced. False if that cannot be known.
bool Checker::has_stored(Mark rival) {
    const Checker& other = inspection_.checker_of(rival);
    if (&other == this) return true;
    const std::uint64_t calls = other.calls_;
    const auto has_moved_on = [&] {
        std::atomic_thread_fence(std::memory_order_acquire);
        if (other.is_finished_ || tick_of(load(other.watch_.clock.tick)) != tick_of(rival)) return true;
        // A block without hooks announces all its stores before it starts.
        return !other.is_unhooked_ && (!is_same_rank(load(other.watch_.clock.rank), rival) || other.calls_ > calls + 2);
    };
    is_waiting_ = true;
    while (!has_moved_on() && !other.is_waiting_ && !*inspection_.is_cancelled) std::this_thread::yield();
    is_waiting_ = false;
    return has_moved_on() && !*inspection_.is_cancelled;
}

void Checker::settle(bool has_store_ended) {
    if (acquired_) order_.acquire(acquirer_, inspection_.releases.latest_at(std::exchange(acquired_, 0)));
    for (const Rivalry& each : rivalries_)
        if (journal_.has_changed(each.address, each.size))
            return find(Problem::race, {each.address, each.size, write, contested_.pc, contested_.mark}, each.rival);
    if (!has_store_ended) return;
    rivalries_.clear();
    if (!doubt_.mark) journal_.clear();
}

}  // namespace kk::sanitizer
