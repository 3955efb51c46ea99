// Whether all threads of a block come to the same barrier.
#pragma once

#include <bitset>

#include "sanitizer/finding.h"

namespace kk::sanitizer {

// A thread that leaves by a `return` of its own is not waited for, on a GPU either. One that goes past a barrier to the
// kernel's end shows that the barrier stands under a condition which differs within the block.
class Barriers {
public:
    void clear() { waiting_ = {}, ended_ = 0, has_returned_.reset(); }

    void return_early(Mark thread) { has_returned_.set(rank_of(thread)); }
    void end(Mark thread) {
        if (!ended_ && !has_returned_[rank_of(thread)]) ended_ = thread;
    }

    // Returns the mark of a thread that waits at another barrier, or 0. A line of 0 matches any.
    Mark arrive(Mark mark, Address line) {
        if (!waiting_.mark || !waiting_.line) waiting_ = {mark, line};
        return line && line != waiting_.line ? waiting_.mark : 0;
    }

    Mark waiting() const { return waiting_.mark; }
    Mark ended() const { return ended_; }

private:
    struct {
        Mark mark = 0;
        Address line = 0;
    } waiting_;
    Mark ended_ = 0;
    std::bitset<1024> has_returned_;
};

}  // namespace kk::sanitizer
