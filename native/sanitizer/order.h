// Which accesses come before which, through barriers, warp operations, and fences with atomics.
// Where it cannot be exact it takes more for ordered, so it may miss a race but never makes one up.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "sanitizer/marks.h"

namespace kk::sanitizer {

// A release is an atomic write after a fence. All those of a launch are numbered, and a thread that reads what one
// wrote is taken to know of every earlier one too; that needs one number where vector clocks need one for each block.
class Releases {
public:
    using Number = std::uint64_t;

    Number add(Address address);
    Number latest_at(Address address) const { return latest_[slot(address)]; }

private:
    static std::size_t slot(Address address) { return address * 0x9e3779b97f4a7c15 >> 52; }

    std::atomic<Number> count_{0};
    std::array<std::atomic<Number>, 4096> latest_{};
};

// Of one worker's blocks.
class Order {
public:
    Order(Clock& clock, unsigned worker, bool has_warp_operations);

    bool is_out_of_ticks() const { return tick_ == last_tick; }
    void start_block(std::uint64_t block);
    void pass_barrier();
    // A warp barrier orders all accesses of its lanes. Other warp operations only show that their reads have ended.
    void meet(unsigned warp, unsigned lanes, bool are_all, bool is_barrier);
    void fence(bool reaches_other_blocks);
    void release(Address address, Releases& releases);
    void acquire(Releases::Number number);

    // Whether it comes before what the running thread does now. `owner` is the order of the mark's worker.
    bool follows(Mark mark, const Order& owner) const;
    // Once the launch has ended.
    std::uint64_t block_of(Mark mark) const;

private:
    enum Scope { in_block, across_blocks };

    // The accesses of a thread, a warp or a block between two ticks, and the release that made them known.
    struct Stretch {
        Tick from, until;
        Releases::Number number;
    };
    using Stretches = std::vector<Stretch>;

    struct Fences {
        std::array<Tick, 1024> by_thread{};
        std::array<Tick, 32> by_warp{};
        Tick latest = 0, before_barrier = 0;
        std::array<Stretches, 1024> of_thread;
        std::array<Stretches, 32> of_warp;
        Stretches of_block;
    };

    // Blocks that follow each other and took equally many ticks.
    struct BlockRun {
        std::uint64_t first, count;
        Tick start, ticks;
    };

    Mark advance();
    unsigned rank() const { return rank_of(clock_.now); }
    bool has_released(Mark mark, Scope scope, Releases::Number known) const;

    Clock& clock_;
    const Mark worker_;
    const bool has_warp_operations_;
    Tick tick_ = 0;
    std::vector<BlockRun> blocks_;

    std::array<Tick, 32> warp_barriers_{};             // of a whole warp
    std::vector<std::array<Tick, 32>> lane_barriers_;  // of a part: how far each thread has seen each lane
    std::array<Tick, 1024> meetings_{};

    std::vector<Fences> fences_;  // by scope, from the first fence on
    mutable std::mutex mutex_;    // for their stretches, which other workers read
    std::array<Releases::Number, 1024> known_{};
    Releases::Number known_to_all_ = 0, known_to_any_ = 0, first_in_block_ = 0;
};

}  // namespace kk::sanitizer
