#pragma once

#include <cstdint>

namespace kk {

// A check that failed before anything was launched. Python turns it into an error in words.
struct Refusal {
    const char* reason;
    std::int64_t where = 0;  // an argument's slot, or an axis
    std::int64_t value = 0, limit = 0;
};

}  // namespace kk
