// Runs the threads of one block as fibers, and releases them from barriers and warp operations.
#pragma once

#include <vector>

#include "cpu/builtin/abi.h"
#include "cpu/stacks.h"
#include "sanitizer/checker.h"

namespace kk::cpu {

class Scheduler {
public:
    // `checker` is null but for a sanitized launch.
    Scheduler(__kk::Worker& worker, sanitizer::Checker* const& checker) : worker_(worker), checker_(checker) {}

    bool reserve(unsigned threads, bool optional);
    // Once per launch: the fibers then serve block after block.
    void start(__kk::FiberEntry entry, bool only_block_barriers);
    // Returns null, or a fiber that waits for threads which will never arrive.
    const __kk::Fiber* run_block();

    void move_stacks_to(char* place) { stacks_.move_to(place); }
    // What the fibers use of it.
    std::vector<__kk::Span> memory() const;
    const Stacks& stacks() const { return stacks_; }
    const __kk::Fiber& fiber(int index) const { return fibers_[index]; }

private:
    struct Lanes {
        unsigned present;  // those that the block's size gives the warp
        unsigned ready;
        unsigned linked;  // the set that the fibers' `next` pointers chain at present
        __kk::Fiber* last;
    };

    const __kk::Fiber* run_in_step();
    const __kk::Fiber* run_by_warp();
    __kk::Fiber* link(unsigned warp, unsigned lanes);
    void run_chain(__kk::Fiber* first);
    void pass_barrier();

    __kk::Worker& worker_;
    sanitizer::Checker* const& checker_;
    __kk::Fiber home_{};
    Stacks stacks_;
    std::vector<__kk::Fiber> fibers_;
    std::vector<__kk::Warp> warps_;
    Lanes lanes_[32]{};
    unsigned warp_count_ = 0;
    bool only_block_barriers_ = false;
};

}  // namespace kk::cpu
