#include "sanitizer/order.h"

#include <algorithm>

namespace kk::sanitizer {
namespace {

template <class Visit>
void each_lane(unsigned lanes, Visit visit) {
    for (; lanes; lanes &= lanes - 1) visit(unsigned(__builtin_ctz(lanes)));
}

}  // namespace

Releases::Number Releases::add(Address address) {
    const Number number = ++count_;
    std::atomic<Number>& latest = latest_[slot(address)];
    for (Number found = latest; found < number && !latest.compare_exchange_weak(found, number);) {}
    return number;
}

Order::Order(Clock& clock, unsigned worker, bool has_warp_operations)
    : clock_(clock), worker_(Mark{worker} << worker_shift), has_warp_operations_(has_warp_operations) {
    clock_ = {worker_, worker_, worker_, worker_ | ((Mark{1} << worker_shift) - 1), ~Mark{0}};
}

Mark Order::advance() {
    tick_ += !is_out_of_ticks();
    const Mark start = worker_ | Mark{tick_} << tick_shift;
    put(clock_.now, start | (clock_.now & rank_bits));
    return start;
}

void Order::start_block(std::uint64_t block) {
    if (known_to_any_) known_.fill(0);
    known_to_any_ = first_in_block_ = 0;
    pass_barrier();
    clock_.block_start = clock_.barrier;
    if (!blocks_.empty() && blocks_.back().first + blocks_.back().count == block) {
        BlockRun& run = blocks_.back();
        if (run.count == 1) run.ticks = tick_ - run.start;
        if (run.start + run.count * run.ticks == tick_) return void(++run.count);
    }
    blocks_.push_back({block, 1, tick_, 1});
}

std::uint64_t Order::block_of(Mark mark) const {
    const auto is_later = [](Tick tick, const BlockRun& run) { return tick < run.start; };
    const BlockRun& run = *(std::upper_bound(blocks_.begin(), blocks_.end(), tick_of(mark), is_later) - 1);
    return run.first + std::min<std::uint64_t>((tick_of(mark) - run.start) / run.ticks, run.count - 1);
}

void Order::pass_barrier() {
    clock_.barrier = advance();
    if (!has_warp_operations_) clock_.crowded = clock_.barrier;
    known_to_all_ = known_to_any_;
    for (Fences& fences : fences_) fences.before_barrier = fences.latest;
}

void Order::meet(unsigned warp, unsigned lanes, bool are_all, bool is_barrier) {
    advance();
    const unsigned base = 32 * warp;
    if (lanes == ~0u) std::fill_n(&meetings_[base], 32, tick_);
    else each_lane(lanes, [&](unsigned lane) { meetings_[base + lane] = tick_; });
    if (known_to_any_) {
        Releases::Number known = 0;
        each_lane(lanes, [&](unsigned lane) { known = std::max(known, known_[base + lane]); });
        each_lane(lanes, [&](unsigned lane) { known_[base + lane] = known; });
    }
    if (!is_barrier) return;
    if (are_all) return void(warp_barriers_[warp] = tick_);
    lane_barriers_.resize(1024);
    std::array<Tick, 32> seen{};
    each_lane(lanes, [&](unsigned lane) {
        for (unsigned other = 0; other < 32; ++other)
            seen[other] = std::max(seen[other], lane_barriers_[base + lane][other]);
    });
    each_lane(lanes, [&](unsigned lane) { seen[lane] = tick_; });
    each_lane(lanes, [&](unsigned lane) { lane_barriers_[base + lane] = seen; });
}

void Order::fence(bool reaches_other_blocks) {
    if (fences_.empty()) std::lock_guard{mutex_}, fences_.resize(2);
    advance();
    for (int scope = in_block; scope <= (reaches_other_blocks ? across_blocks : in_block); ++scope)
        fences_[scope].latest = fences_[scope].by_warp[rank() / 32] = fences_[scope].by_thread[rank()] = tick_;
}

void Order::release(Address address, Releases& releases) {
    if (fences_.empty()) return;
    const Tick start = tick_of(clock_.block_start), barrier = tick_of(clock_.barrier), met = meetings_[rank()];
    // A fence of another thread counts too, if this thread has waited for that one since.
    const auto latest_fence = [&](const Fences& fences) {
        return std::max({fences.by_thread[rank()], fences.before_barrier, std::min(fences.by_warp[rank() / 32], met)});
    };
    if (latest_fence(fences_[in_block]) <= start) return;
    const std::lock_guard lock(mutex_);
    const Releases::Number number = releases.add(address);
    const auto extend = [&](Stretches& stretches, Tick until) {
        if (until > std::max(start, stretches.empty() ? 0 : stretches.back().until))
            stretches.push_back({start, until, number});
    };
    const bool knows_of_block = first_in_block_ && std::max(known_[rank()], known_to_all_) >= first_in_block_;
    for (const Scope scope : {in_block, across_blocks}) {
        Fences& fences = fences_[scope];
        const Tick fence = latest_fence(fences);
        extend(fences.of_thread[rank()], fence);
        extend(fences.of_warp[rank() / 32], std::min(fence, met));
        extend(fences.of_block, scope == across_blocks && knows_of_block ? fence : std::min(fence, barrier));
    }
    if (!first_in_block_) first_in_block_ = number;
}

void Order::acquire(Releases::Number number) {
    known_[rank()] = std::max(known_[rank()], number);
    known_to_any_ = std::max(known_to_any_, number);
}

bool Order::follows(Mark mark, const Order& owner) const {
    const bool is_in_block = clock_.is_in_block(mark);
    if (is_in_block) {
        if (mark < clock_.barrier || is_same_rank(mark, clock_.now)) return true;
        if (is_same_warp(mark, clock_.now)) {
            Tick seen = warp_barriers_[warp_of(mark)];
            if (!lane_barriers_.empty()) seen = std::max(seen, lane_barriers_[rank()][rank_of(mark) % 32]);
            if (!modifies(kind_of(mark))) seen = std::max(seen, std::min(meetings_[rank()], meetings_[rank_of(mark)]));
            if (tick_of(mark) < seen) return true;
        }
    }
    const Releases::Number known = std::max(known_[rank()], known_to_all_);
    return known && owner.has_released(mark, is_in_block ? in_block : across_blocks, known);
}

bool Order::has_released(Mark mark, Scope scope, Releases::Number known) const {
    const std::lock_guard lock(mutex_);
    if (fences_.empty()) return false;
    const Tick tick = tick_of(mark);
    const auto covers = [&](const Stretches& stretches) {
        const auto ends_later = [](Tick tick, const Stretch& stretch) { return tick < stretch.until; };
        const auto found = std::upper_bound(stretches.begin(), stretches.end(), tick, ends_later);
        return found != stretches.end() && found->from <= tick && found->number <= known;
    };
    const Fences& fences = fences_[scope];
    return covers(fences.of_block) || covers(fences.of_warp[warp_of(mark)]) || covers(fences.of_thread[rank_of(mark)]);
}

}  // namespace kk::sanitizer
