// The parts of a mark, and the sanitizer's names in this module.
#pragma once

#include <cstdint>

#include "cpu/builtin/abi.h"
#include "cpu/sanitizer/cells.h"

namespace kk::sanitizer {

using namespace __kk::sanitizer;
using __kk::sanitizer::read, __kk::sanitizer::write;  // and not those of <unistd.h>
using Tick = std::uint32_t;

constexpr unsigned most_workers = 64, most_sites = 1 << (rank_shift - site_shift);
constexpr Tick last_tick = (1u << (worker_shift - tick_shift)) - 1;

inline unsigned worker_of(Mark mark) { return mark >> worker_shift; }
inline Tick tick_of(Mark mark) { return mark >> tick_shift & last_tick; }
inline unsigned rank_of(Mark mark) { return mark >> rank_shift & 1023; }
inline unsigned warp_of(Mark mark) { return rank_of(mark) / 32; }
inline unsigned site_of(Mark mark) { return mark >> site_shift & (most_sites - 1); }

inline bool modifies(Kind kind) { return kind != read && kind != peek; }

// Of kinds as they are stored.
inline bool conflict(Kind a, Kind b) {
    return a == write || b == write || (a == read && b == update) || (a == update && b == read);
}

}  // namespace kk::sanitizer
