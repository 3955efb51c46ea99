// What the sanitizer found. Python words it.
#pragma once

#include <string>

#include "sanitizer/marks.h"

namespace kk::sanitizer {

enum class Problem {
    none,
    outside,
    read_only,
    bad_index,
    misaligned,
    race,
    uninitialized,
    other_barrier,    // the two threads wait at different ones
    skipped_barrier,  // the other thread has reached the kernel's end
    absent_lane,      // the thread is not in the mask that it gave
    stuck,
    bad_free,
    too_long,
    out_of_memory,
};

struct Finding {
    Problem problem = Problem::none;
    Mark mark = 0, other = 0;
    Address pc = 0;
    Address address = 0, size = 0;  // or an index, or a mask
    // The shared or local array or the heap block that is meant, if any; else a type's name.
    std::string name{};
    Address array_begin = 0, array_bytes = 0;
};

}  // namespace kk::sanitizer
