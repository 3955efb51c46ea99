// The recent accesses to one cell, for all that its two marks cannot tell.
#pragma once

#include <array>

#include "sanitizer/marks.h"

namespace kk::sanitizer {

// The bytes of a cell that an access touches, one bit each.
using Bytes = std::uint8_t;
constexpr Bytes whole_cell = 0xff;

struct Verdict {
    Mark race = 0;
    // Another thread's write, which makes a race of this one only if their values differ.
    Mark rival = 0;
};

class History {
public:
    void reset(Mark first, Mark second) { *this = {}, marks_ = {first, second}, bytes_.fill(whole_cell); }

    // `follows(mark)` says whether an earlier access comes before this one. A race is not recorded.
    template <class Follows>
    Verdict add(Mark mark, Bytes bytes, Follows follows) {
        const Kind kind = kind_of(mark);
        Verdict verdict;
        unsigned superseded = 0, readers = 0;
        for (unsigned index = 0; index < size; ++index) {
            const Mark other = marks_[index];
            if (!other || !(bytes_[index] & bytes)) continue;
            const Kind its = kind_of(other);
            if (follows(other)) {
                if ((kind == write || kind == its || its == peek) && !(bytes_[index] & ~bytes))
                    superseded |= 1 << index;
            } else if (kind == write && its == write) {
                verdict.rival = other;
                writers_ |= 1u << warp_of(other);
            } else if (kind == write && its == read) {
                readers |= 1 << index;
            } else if (conflict(kind, its) && !(kind == read && its == write && has_written(mark))) {
                return {other};
            }
        }
        for (unsigned index = 0; index < size; ++index) {
            if (readers >> index & 1 && !(verdict.rival && has_written(marks_[index]))) return {marks_[index]};
            if (superseded >> index & 1) marks_[index] = 0;
        }
        if (kind == write) writers_ = verdict.rival ? writers_ | 1u << warp_of(mark) : 0;
        insert(mark, bytes);
        return verdict;
    }

    // The one mark that is left, if it stands for the whole cell.
    Mark only_mark() const;

private:
    static constexpr unsigned size = 6;

    bool has_written(Mark mark) const { return writers_ >> warp_of(mark) & 1; }
    void insert(Mark mark, Bytes bytes);

    std::array<Mark, size> marks_{};
    std::array<Bytes, size> bytes_{};
    // The warps that have stored the same value. Each of them would read that, in whatever order they run.
    std::uint32_t writers_ = 0;
};

}  // namespace kk::sanitizer
