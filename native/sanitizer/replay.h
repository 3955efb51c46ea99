// Spares a block the hooks, if its rehearsal shows that it touches memory just as a block did that was checked in full.
// It then has no fault of its own. What remains is whether it stays within the arrays, and off other blocks' elements.
// Reads of memory that nothing writes need not match, if the rehearsal shows that they stay within one array.
#pragma once

#include "sanitizer/inspection.h"

namespace kk::sanitizer {

class Replayer {
public:
    Replayer(const Setting& setting, __kk::Worker& worker)
        : rehearsal_(setting.rehearsal), arrays_(setting.arrays), worker_(worker) {}

    // These three run the kernel's code.
    void start();
    void rehearse();
    void run_unchecked() { rehearsal_.unchecked(&worker_); }

    bool is_worthwhile() const { return rehearsal_.entry && misses_ <= hits_ + spare_misses; }
    // True if the rehearsed block has been recorded, and may run unchecked.
    bool admit(const Clock& clock);

    // If not, it may be learnt from.
    bool is_learning() const { return is_learning_; }
    void learn(const Array& array, Address address, Address size, Mark mark);
    void stop_learning() { is_learning_ = false, touches_.clear(), accesses_.clear(); }
    void end_block();

    std::size_t claimed_bytes() const { return claims_.bytes(); }

private:
    static constexpr std::size_t spare_misses = 8, most_patterns = 32, most_accesses = 1 << 22, most_tries = 8;

    struct Touch {
        const Array* array;
        Address low, high;
        std::vector<unsigned> subscripts{};
    };

    struct Access {
        GlobalShadow* shadow;
        Address cell;
        Mark mark;
    };

    // Neighbouring cells that are all written, all only read, or all only updated atomically.
    struct Run {
        GlobalShadow* shadow;
        unsigned subscript;  // one that moves as it does
        Address first;
        std::vector<Mark> marks;
    };

    // Of a run, in one page.
    struct Part {
        GlobalShadow* shadow;
        Address cell, count;
        const Mark* marks;
        bool is_of_long_run;
    };

    struct Pattern {
        std::vector<Tally> tallies;
        std::vector<bool> may_move, is_harmless;  // by subscript
        std::vector<Touch> touches;
        std::vector<Run> runs;
    };

    Range unwritten_run_around(const Tally& tally) const;
    bool is_harmless(const Tally& tally) const;
    bool find_shifts(const Pattern& pattern);
    bool stays_inside(const Pattern& pattern) const;
    bool claim(const Pattern& pattern, const Clock& clock);

    const Rehearsal& rehearsal_;
    const std::vector<Array>& arrays_;
    __kk::Worker& worker_;
    std::vector<Tally> tallies_;
    std::vector<Range> windows_;  // where each subscript may fetch
    bool is_faithful_ = false;    // the latest rehearsal made up no value, and met no fault
    std::vector<Pattern> patterns_;  // claims point to their marks
    ClaimStore claims_;
    std::vector<Part> parts_;   // that the block has yet to record
    std::vector<long> shifts_;  // of each subscript's addresses, from the pattern's to this block's
    std::size_t hits_ = 0, misses_ = 0;

    bool is_learning_ = false;
    std::vector<Touch> touches_;
    std::vector<Access> accesses_;
};

}  // namespace kk::sanitizer
