// The cells that stand for an array's elements.
#pragma once

#include <memory>
#include <vector>

#include "sanitizer/history.h"

namespace kk::sanitizer {

// Held for a few instructions by many workers, where a mutex would put them to sleep.
class Locked {
public:
    explicit Locked(bool& flag);
    ~Locked() { __atomic_clear(&flag_, __ATOMIC_RELEASE); }

private:
    bool& flag_;
};

// A replayed block's marks for neighbouring cells of one page. They are copied there only if something else comes near.
struct Claim {
    const Mark* marks;  // without the tick
    Mark tick;
    std::uint16_t first, count;
    std::uint16_t low = 0, high = 0;  // of the cells of this claim and all earlier ones
    const Claim* earlier = nullptr;
};

// Room for one worker's claims, which stay where they are.
class ClaimStore {
public:
    ClaimStore() = default;
    ClaimStore(const ClaimStore&) = delete;
    ~ClaimStore();

    const Claim* add(const Claim& claim);
    std::size_t bytes() const;

private:
    std::vector<Mark*> parts_;
    Claim *next_ = nullptr, *end_ = nullptr;
};

// Of memory that all workers share. It takes room only for the pages that are touched.
class GlobalShadow {
public:
    GlobalShadow(Address begin, Address end, unsigned granule);
    GlobalShadow(const GlobalShadow&) = delete;
    ~GlobalShadow();

    // Makes room for the cell's first mark, or else for its second. False if it has both.
    bool grow(Address cell, bool wants_second);

    // Whether these cells of one page are unused, as far as that shows without marks.
    bool may_claim(Address cell, Address count) const;
    // False if it may not.
    bool claim(Address cell, Address count, const Mark* marks, Mark tick, ClaimStore& store);

    // Calls `change(history)` with the cell's page locked.
    template <class Change>
    void with_history(Address cell, Change change) {
        Page& page = pages[cell / page_cells];
        const Locked locked(page.is_locked);
        History& history = open(page, cell % page_cells);
        change(history);
        const Mark only = history.only_mark();
        put(page.first[cell % page_cells], only ? only : detailed | has_second);
    }

    std::size_t bytes() const { return bytes_; }

    const Address begin;
    const unsigned granule;  // the bytes of one cell, a power of two
    Page* const pages;

private:
    History& open(Page& page, unsigned index);
    void note(Page& page, std::size_t bytes);

    bool is_locked_ = false;
    std::vector<Page*> used_;
    std::size_t bytes_ = 0;
};

// Marks are kept from launch to launch, since fresh memory costs more than the checks do. This frees them.
void release_spare_marks();

// Of one worker's copy of a shared array. Its cells are as large as the accesses so far allow.
class SharedShadow {
public:
    // True if the cells have moved.
    bool fit(Address array_bytes, Address offset, Address size);
    History& history(Address cell, const Clock& clock);

    unsigned granule = 0;
    std::vector<SharedCell> cells;

private:
    std::vector<History> histories_;
};

}  // namespace kk::sanitizer
