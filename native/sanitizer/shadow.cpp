#include "sanitizer/shadow.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <thread>

namespace kk::sanitizer {
namespace {

constexpr std::size_t marks_bytes = page_cells * sizeof(Mark), most_spare_bytes = 1 << 30;

// Never destroyed: a launch may outlive the destructors of static objects.
struct Spares {
    bool is_locked = false;
    std::vector<Mark*> marks;
}& spares = *new Spares;

// Another thread may have been changing the parent's.
[[maybe_unused]] const int fork_hook = pthread_atfork(nullptr, nullptr, [] { new (&spares) Spares; });

void* or_throw(void* memory) { return memory ? memory : throw std::bad_alloc(); }

Mark* take_spare() {
    if (const Locked locked(spares.is_locked); !spares.marks.empty()) {
        Mark* const marks = spares.marks.back();
        spares.marks.pop_back();
        return marks;
    }
    return static_cast<Mark*>(or_throw(std::malloc(marks_bytes)));
}

const Claim* latest_claim(const Page& page) {
    return static_cast<const Claim*>(__atomic_load_n(&page.claims, __ATOMIC_ACQUIRE));
}

Mark* marks_for(const Claim* claim) {
    Mark* const marks = static_cast<Mark*>(std::memset(take_spare(), 0, marks_bytes));
    for (; claim; claim = claim->earlier)
        std::transform(claim->marks, claim->marks + claim->count, marks + claim->first,
                       [tick = claim->tick](Mark mark) { return tick | mark; });
    return marks;
}

void give_back(Mark* marks) {
    if (marks && spares.marks.size() < most_spare_bytes / marks_bytes) spares.marks.push_back(marks);
    else std::free(marks);
}

template <class T>
void spread(std::vector<T>& items, unsigned factor) {
    std::vector<T> copies(items.size() * factor);
    for (std::size_t index = 0; index < copies.size(); ++index) copies[index] = items[index / factor];
    items.swap(copies);
}

}  // namespace

void release_spare_marks() {
    const Locked locked(spares.is_locked);
    for (Mark* marks : spares.marks) std::free(marks);
    spares.marks = {};
}

ClaimStore::~ClaimStore() {
    const Locked locked(spares.is_locked);
    for (Mark* part : parts_) give_back(part);
}

const Claim* ClaimStore::add(const Claim& claim) {
    if (next_ == end_) {
        Mark*& part = parts_.emplace_back();
        next_ = reinterpret_cast<Claim*>(part = take_spare());
        end_ = next_ + marks_bytes / sizeof(Claim);
    }
    return new (next_++) Claim(claim);
}

std::size_t ClaimStore::bytes() const { return parts_.size() * marks_bytes; }

GlobalShadow::GlobalShadow(Address begin, Address end, unsigned granule)
    : begin(begin),
      granule(granule),
      pages(static_cast<Page*>(or_throw(std::calloc((end - begin) / granule / page_cells + 1, sizeof(Page))))) {}

GlobalShadow::~GlobalShadow() {
    const Locked locked(spares.is_locked);
    for (Page* page : used_) give_back(page->first), give_back(page->second), std::free(page->histories);
    std::free(pages);
}

Locked::Locked(bool& flag) : flag_(flag) {
    while (__atomic_test_and_set(&flag, __ATOMIC_ACQUIRE))
        for (unsigned spins = 1; __atomic_load_n(&flag, __ATOMIC_RELAXED); ++spins)
            if (spins % 4096 == 0) std::this_thread::yield();
}

void GlobalShadow::note(Page& page, std::size_t bytes) {
    const Locked locked(is_locked_);
    if (!page.first) used_.push_back(&page);
    bytes_ += bytes;
}

bool GlobalShadow::grow(Address cell, bool wants_second) {
    Page& page = pages[cell / page_cells];
    Mark*& part = load(page.first) && wants_second ? page.second : page.first;
    if (load(part)) return false;
    const Locked locked(page.is_locked);
    if (part) return true;
    note(page, marks_bytes);
    __atomic_store_n(&part, marks_for(page.first ? nullptr : latest_claim(page)), __ATOMIC_RELEASE);
    return true;
}

bool GlobalShadow::may_claim(Address cell, Address count) const {
    const Page& page = pages[cell / page_cells];
    const Claim* const latest = latest_claim(page);
    const Address first = cell % page_cells;
    return !load(page.first) && (!latest || first >= latest->high || first + count <= latest->low);
}

bool GlobalShadow::claim(Address cell, Address count, const Mark* marks, Mark tick, ClaimStore& store) {
    Page& page = pages[cell / page_cells];
    if (load(page.first)) return false;
    const Locked locked(page.is_locked);
    if (!may_claim(cell, count)) return false;
    Claim claim{marks, tick, std::uint16_t(cell % page_cells), std::uint16_t(count)};
    claim.low = claim.first, claim.high = claim.first + claim.count;
    if ((claim.earlier = latest_claim(page)))
        claim.low = std::min(claim.low, claim.earlier->low), claim.high = std::max(claim.high, claim.earlier->high);
    __atomic_store_n(&page.claims, store.add(claim), __ATOMIC_RELEASE);
    return true;
}

History& GlobalShadow::open(Page& page, unsigned index) {
    if (!page.histories) {
        note(page, page_cells * sizeof(History));
        page.histories = or_throw(std::calloc(page_cells, sizeof(History)));
    }
    History& history = static_cast<History*>(page.histories)[index];
    const Mark first = load(page.first[index]);
    if (kind_of(first) != detailed)
        history.reset(first & ~(has_second | is_crowded),
                      first & has_second ? load(page.second[index]) & ~(has_second | is_crowded) : 0);
    return history;
}

bool SharedShadow::fit(Address array_bytes, Address offset, Address size) {
    const Address bits = offset | size | (granule ? granule : 16);
    const unsigned fitting = bits & -bits;
    if (fitting == granule) return false;
    if (granule) spread(cells, granule / fitting), spread(histories_, granule / fitting);
    else cells.resize(array_bytes / fitting + 1);
    granule = fitting;
    return true;
}

History& SharedShadow::history(Address index, const Clock& clock) {
    histories_.resize(cells.size());
    SharedCell& cell = cells[index];
    const auto if_recent = [&](Mark mark) { return mark >= clock.barrier ? mark : 0; };
    if (kind_of(if_recent(cell.first)) != detailed)
        histories_[index].reset(if_recent(cell.first), if_recent(cell.second));
    cell = {clock.now() | detailed, 0};
    return histories_[index];
}

}  // namespace kk::sanitizer
