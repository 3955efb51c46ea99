#include "cpu/scheduler.h"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "cpu/machine.h"

namespace kk::cpu {
namespace {

using __kk::Fiber;
using __kk::Warp;

unsigned lowest(unsigned lanes) { return __builtin_ctz(lanes); }
unsigned site_of(unsigned long long request) { return request >> 32; }

// The waiting lanes that ask for the same thing, with the same mask.
unsigned lanes_with(const Warp& warp, unsigned long long request) {
    unsigned long long differences = 0;
    for (unsigned lane = 0; lane < 32; ++lane) differences |= warp.requests[lane] ^ request;
    if (!differences) return warp.meeting;
    unsigned lanes = 0;
    for (unsigned lane = 0; lane < 32; ++lane) lanes |= unsigned{warp.requests[lane] == request} << lane;
    return lanes & warp.meeting;
}

void publish(Warp& warp, unsigned group, unsigned site) {
    warp.meeting &= ~group;
    if (site == __kk::warp_barrier) return;
    unsigned ballot = 0;
    if (site == __kk::vote)
        for (unsigned lane = 0; lane < 32; ++lane) ballot |= unsigned(warp.offered[lane] & 1) << lane;
    if (group == ~0u) {
        std::memcpy(warp.values, warp.offered, sizeof warp.values);
        std::fill_n(warp.groups, 32, group);
        std::fill_n(warp.ballots, 32, ballot);
        return;
    }
    for (unsigned rest = group; rest; rest &= rest - 1) {
        const unsigned lane = lowest(rest);
        warp.values[lane] = warp.offered[lane];
        warp.groups[lane] = group;
        warp.ballots[lane] = ballot & group;
    }
}

// Releases every group whose lanes have all arrived or exited, and returns their lanes.
template <class Notice>
unsigned release_groups(Warp& warp, unsigned alive, Notice notice) {
    unsigned released = 0, earliest_group = 0, earliest_site = ~0u;
    for (unsigned rest = warp.meeting; rest;) {
        const auto request = warp.requests[lowest(rest)];
        const unsigned group = lanes_with(warp, request), site = site_of(request);
        rest &= ~group;
        if (site >= __kk::active) {
            if (site < earliest_site) earliest_site = site, earliest_group = group;
        } else if (!(unsigned(request) & alive & ~group)) {
            publish(warp, group, site);
            notice(group, site);
            released |= group;
        }
    }
    if (released || !earliest_group) return released;
    // Lanes that ask who is active go on last, and in source order, so that stragglers join them again.
    publish(warp, earliest_group, earliest_site);
    return earliest_group;
}

}  // namespace

bool Scheduler::reserve(unsigned threads, bool optional) {
    if (!stacks_.reserve(threads, optional)) return false;
    warp_count_ = (threads + 31) / 32;
    if (fibers_.size() < threads) fibers_.resize(threads), warps_.resize(warp_count_);
    return true;
}

void Scheduler::start(__kk::FiberEntry entry, bool only_block_barriers) {
    only_block_barriers_ = only_block_barriers;
    const __kk::Index size = worker_.block_size;
    unsigned rank = 0;
    for (unsigned z = 0; z < size.z; ++z)
        for (unsigned y = 0; y < size.y; ++y)
            for (unsigned x = 0; x < size.x; ++x, ++rank)
                fibers_[rank] = {fresh_context(stacks_.top(rank), entry),
                                 nullptr,
                                 &warps_[rank / 32],
                                 &worker_,
                                 {x, y, z},
                                 rank % 32,
                                 rank};
    for (unsigned w = 0; w < warp_count_; ++w) {
        const unsigned count = std::min(rank - 32 * w, 32u);
        lanes_[w] = {~0u >> (32 - count), 0, 0, nullptr};
    }
    worker_.votes = 0;
}

const Fiber* Scheduler::run_block() {
    for (unsigned w = 0; w < warp_count_; ++w) {
        warps_[w].exited = warps_[w].meeting = warps_[w].yielded = 0;
        lanes_[w].ready = lanes_[w].present;
    }
    return only_block_barriers_ ? run_in_step() : run_by_warp();
}

// With nothing but block barriers to stop for, one pass over the living threads is one barrier interval.
const Fiber* Scheduler::run_in_step() {
    for (;;) {
        Fiber* first = &home_;
        for (unsigned w = warp_count_; w-- > 0;) {
            const unsigned alive = lanes_[w].present & ~warps_[w].exited;
            // Had the compile missed a warp operation, this makes it a fault and not a wrong number.
            if (const unsigned astray = warps_[w].meeting | warps_[w].yielded) return &fibers_[32 * w + lowest(astray)];
            if (!alive) continue;
            Fiber* head = link(w, alive);
            lanes_[w].last->next = first;
            first = head;
        }
        if (first == &home_) return nullptr;
        run_chain(first);
        pass_barrier();
    }
}

const Fiber* Scheduler::run_by_warp() {
    std::memset(worker_.counted_barriers, 0, sizeof worker_.counted_barriers);
    // Published kernels read shared memory after a barrier, reduce, and write it again with no barrier between.
    // A GPU's timing hides that race; so does giving every warp one step before any runs ahead.
    bool leaving_barrier = false;
    for (unsigned spins = 1;;) {
        unsigned any_alive = 0, any_ready = 0;
        const Fiber* stuck = nullptr;
        for (unsigned w = 0; w < warp_count_; ++w) {
            Warp& warp = warps_[w];
            Lanes& lanes = lanes_[w];
            for (unsigned ready = lanes.ready; ready;) {
                run_chain(link(w, ready));
                // Spinning lanes wait for other warps, so a warp with any gives up its turn.
                const unsigned alive = lanes.present & ~warp.exited;
                ready = release_groups(warp, alive, [&](unsigned group, unsigned site) {
                    if (checker_) checker_->meet(w, group, group == alive, site == __kk::warp_barrier);
                });
                lanes.ready = ready | warp.yielded;
                if (warp.yielded || leaving_barrier) break;
            }
            warp.yielded = 0;
            any_ready |= lanes.ready;
            any_alive |= lanes.present & ~warp.exited;
            if (warp.meeting && !stuck) stuck = &fibers_[32 * w + lowest(warp.meeting)];
        }
        if (!any_alive) return nullptr;
        if (std::exchange(leaving_barrier, false) && any_ready) continue;
        if (any_ready) {
            // What they wait for may be another block, whose worker needs this core.
            if (++spins % 1024 == 0) sched_yield();
            continue;
        }
        if (stuck) return stuck;
        pass_barrier();
        leaving_barrier = true;
        for (unsigned w = 0; w < warp_count_; ++w) lanes_[w].ready = lanes_[w].present & ~warps_[w].exited;
    }
}

Fiber* Scheduler::link(unsigned warp, unsigned lanes) {
    Fiber* base = &fibers_[32 * warp];
    Lanes& state = lanes_[warp];
    if (state.linked != lanes) {
        Fiber* fiber = base + lowest(lanes);
        for (unsigned rest = lanes & (lanes - 1); rest; rest &= rest - 1) fiber = fiber->next = base + lowest(rest);
        fiber->next = &home_;
        state.linked = lanes;
        state.last = fiber;
    }
    return base + lowest(lanes);
}

void Scheduler::run_chain(Fiber* first) { __kk::transfer(&home_.context, &first->context); }

std::vector<__kk::Span> Scheduler::memory() const {
    const auto span = [](const auto* first, std::size_t count) {
        return __kk::Span{reinterpret_cast<std::uintptr_t>(first), count * sizeof *first};
    };
    return {span(fibers_.data(), fibers_.size()), span(warps_.data(), warps_.size()), span(&home_, 1)};
}

void Scheduler::pass_barrier() {
    if (checker_) checker_->pass_barrier();
    worker_.tally = worker_.votes;
    worker_.votes = 0;
}

}  // namespace kk::cpu
