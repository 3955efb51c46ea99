// Records an access in a cell's two marks, where they are enough to show that it is no race.
// Each function returns false, and changes nothing, if it takes the checker's full history to decide.
#pragma once

#include "abi.h"

#define __KK_HOOK_INLINE __attribute__((always_inline)) inline

namespace __kk::sanitizer {

__KK_HOOK_INLINE Kind kind_of(Mark mark) { return Kind(mark & kind_bits); }
__KK_HOOK_INLINE bool is_same_step(Mark a, Mark b) { return !((a ^ b) >> rank_shift); }
__KK_HOOK_INLINE bool is_same_rank(Mark a, Mark b) { return !((a ^ b) & rank_bits); }
__KK_HOOK_INLINE bool is_same_warp(Mark a, Mark b) { return !((a ^ b) >> warp_shift & 31); }

// Whether an access of the running thread surely comes after an earlier one.
__KK_HOOK_INLINE bool precedes(const Clock& clock, Mark earlier, Mark mark) {
    return clock.is_in_block(earlier) && (earlier < clock.barrier || is_same_rank(earlier, mark));
}

// Other workers use global cells too. Whoever loses that race loses a record, which can hide a fault but not make one.
__KK_HOOK_INLINE Mark load(const Mark& cell) { return __atomic_load_n(&cell, __ATOMIC_RELAXED); }
__KK_HOOK_INLINE void put(Mark& cell, Mark mark) { __atomic_store_n(&cell, mark, __ATOMIC_RELAXED); }
__KK_HOOK_INLINE Mark* load(Mark* const& part) { return __atomic_load_n(&part, __ATOMIC_ACQUIRE); }

// Of three marks in one block, keeps two that a later write is least likely to follow both: the newest, unless the
// old ones are of different warps already.
__KK_HOOK_INLINE void keep_two(Mark& first, Mark& second, Mark mark) {
    if (!is_same_warp(first, second)) return;
    if (is_same_warp(first, mark) && !is_same_rank(second, mark)) first = second;
    second = mark;
}

// A thread comes back to what it wrote before a warp operation. The write stays first.
__KK_HOOK_INLINE bool share_written(const Clock& clock, SharedCell& cell, Mark mark) {
    if (clock.crowded == clock.barrier || !is_same_rank(cell.first, mark)) return false;
    if (cell.second >= clock.barrier && (cell.second ^ mark) & (rank_bits | kind_bits)) return false;
    return cell.second = mark, true;
}

// For any kind but a write.
__KK_HOOK_INLINE bool share(const Clock& clock, SharedCell& cell, Mark mark, Kind kind) {
    if (cell.first < clock.barrier) {
        if (cell.first < clock.block_start) return false;  // not written yet
        return cell.first = mark, true;
    }
    if (kind_of(cell.first) != kind)
        return kind_of(cell.first) == write && (is_same_step(cell.first, mark) || share_written(clock, cell, mark));
    if (cell.second >= clock.barrier) keep_two(cell.first, cell.second, mark);
    else (is_same_rank(cell.first, mark) ? cell.first : cell.second) = mark;
    return true;
}

__KK_HOOK_INLINE bool overwrite(const Clock& clock, SharedCell& cell, Mark mark) {
    if (cell.first >= clock.barrier) {
        if (!is_same_rank(cell.first, mark) || kind_of(cell.first) == detailed) return false;
        if (cell.second >= clock.barrier && !is_same_rank(cell.second, mark)) return false;
        cell.second = 0;
    }
    return cell.first = mark, true;
}

// A block comes back to what it wrote. The write stays first, for other blocks to meet.
__KK_HOOK_INLINE bool share_written(const Clock& clock, Page& page, Address index, Mark found, Mark mark) {
    Mark* const seconds = load(page.second);
    if (!seconds || !precedes(clock, found, mark)) return false;
    const Mark second = load(seconds[index]);
    if (found & has_second && (kind_of(second) != kind_of(mark) || !precedes(clock, second, mark))) return false;
    put(seconds[index], mark);
    return put(load(page.first)[index], found | has_second), true;
}

__KK_HOOK_INLINE bool share(const Clock& clock, Page& page, Address index, Mark mark, Kind kind) {
    Mark* const firsts = load(page.first);
    if (!firsts) return false;
    const Mark found = load(firsts[index]);
    if (!found) return put(firsts[index], mark), true;
    if (kind_of(found) != kind)
        return kind_of(found) == write &&
               (is_same_step(found, mark) || share_written(clock, page, index, found, mark));
    if (found & is_crowded) return true;
    const bool is_own_block = clock.is_in_block(found);
    if (precedes(clock, found, mark)) return put(firsts[index], mark | (found & has_second)), true;
    Mark* const seconds = load(page.second);
    if (!seconds) return false;
    Mark first = found, second = load(seconds[index]);
    if (is_own_block && found & has_second && second >= clock.barrier) keep_two(first, second, mark);
    else second = mark;
    put(seconds[index], second);
    return put(firsts[index], first | has_second | (is_own_block ? 0 : is_crowded)), true;
}

__KK_HOOK_INLINE bool overwrite(const Clock& clock, Page& page, Address index, Mark mark) {
    Mark* const firsts = load(page.first);
    if (!firsts) return false;
    const Mark found = load(firsts[index]);
    if (found && !precedes(clock, found, mark)) return false;
    if (found & has_second) {
        const Mark* const seconds = load(page.second);
        if (!seconds || !precedes(clock, load(seconds[index]), mark)) return false;
    }
    return put(firsts[index], mark), true;
}

}  // namespace __kk::sanitizer
