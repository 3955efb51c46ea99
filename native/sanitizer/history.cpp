#include "sanitizer/history.h"

namespace kk::sanitizer {

void History::insert(Mark mark, Bytes bytes) {
    unsigned alike[2], count = 0, place = size - 1;
    for (unsigned index = size; index-- > 0;) {
        if (!marks_[index]) place = index;
        else if (kind_of(marks_[index]) == kind_of(mark) && bytes_[index] == bytes && count < 2) alike[count++] = index;
    }
    // Two of a kind are enough, since a later access rarely follows both and not a third. The oldest stays.
    if (count == 2) place = alike[0];
    marks_[place] = mark, bytes_[place] = bytes;
}

Mark History::only_mark() const {
    Mark found = 0;
    for (unsigned index = 0; index < size; ++index) {
        if (!marks_[index]) continue;
        if (found || bytes_[index] != whole_cell) return 0;
        found = marks_[index];
    }
    return found;
}

}  // namespace kk::sanitizer
