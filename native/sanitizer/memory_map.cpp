#include "sanitizer/memory_map.h"

#include <dlfcn.h>
#include <pthread.h>

#include "cpu/stacks.h"

namespace kk::sanitizer {
namespace {

// As much as _backends/cpu/watched_assembly.py leaves between two thread-local variables.
constexpr Address shared_margin = 32 << 10;
constexpr Address page_bytes = 4096;

// Never destroyed: a launch may outlive the destructors of static objects.
struct Heap {
    std::mutex mutex;
    std::map<Address, Address> sizes;

    Range nearest(Address address) {
        const std::lock_guard lock(mutex);
        auto after = sizes.upper_bound(address);
        const Range next = after == sizes.end() ? Range{} : Range{after->first, after->second};
        if (after == sizes.begin()) return next;
        const Range before{std::prev(after)->first, std::prev(after)->second};
        return before.distance(address) <= next.distance(address) ? before : next;
    }
}& heap = *new Heap;

[[maybe_unused]] const int fork_hook =
    pthread_atfork([] { heap.mutex.lock(); }, [] { heap.mutex.unlock(); }, [] { heap.mutex.unlock(); });

const void* library_of(Address address) {
    Dl_info info;
    return dladdr(reinterpret_cast<void*>(address), &info) ? info.dli_fbase : nullptr;
}

}  // namespace

void MemoryMap::start(const __kk::Worker& worker, Range stacks, std::vector<Range> engine) {
    stacks_ = stacks;
    engine_ = std::move(engine);
    engine_.push_back({reinterpret_cast<Address>(&worker), sizeof worker});
    engine_.push_back({reinterpret_cast<Address>(worker.parameters), setting_.parameter_bytes});
    std::vector<Address> addresses(setting_.storage.size());
    setting_.locate(addresses.data());
    auto located = addresses.begin();
    for (const Storage& each : setting_.storage) {
        const Address begin =
            each.offset ? reinterpret_cast<Address>(worker.dynamic_shared) + *each.offset : *located++;
        if (each.name.empty()) engine_.push_back({begin, each.bytes});
        else shared_.push_back({&each.name, {begin, each.bytes}});
    }
}

Place MemoryMap::find(Address address, Address size, bool writes, unsigned rank, Address previous) {
    if (stacks_.holds(address, size)) return find_on_stack(address, size, rank);
    bool is_read_only = false;
    for (const Array& array : setting_.arrays) {
        const Range run = array.run_near(address);
        if (!run.holds(address, size)) continue;
        if (array.is_writable || !writes) return {Problem::none, run, array.shadow, nullptr, &array};
        is_read_only = true;
    }
    if (is_read_only) return {Problem::read_only};
    for (SharedArray& array : shared_)
        if (array.range.holds(address, size)) return {Problem::none, array.range, nullptr, &array};
    for (const Range& range : engine_)
        if (range.holds(address, size)) return {Problem::none, range};
    return find_elsewhere(address, size, previous);
}

Place MemoryMap::find_on_stack(Address address, Address size, unsigned rank) const {
    if (local_arrays_.empty()) return {Problem::none, stacks_};
    const Range own{stack_tops_[rank] - cpu::Stacks::usable_bytes, cpu::Stacks::usable_bytes};
    if (!own.holds(address, size)) return {};
    const auto within = [](Range range) { return Place{Problem::none, range, nullptr, nullptr, nullptr, true}; };
    for (const LocalArray& array : local_arrays_[rank]) {
        if (array.range.holds(address, size)) return within(array.range);
        if (array.range.distance(address) < local_margin) return {Problem::outside};
    }
    const Address shift = stack_tops_[rank] - stack_tops_[0];
    const auto above = ever_guarded_.upper_bound(address - shift);
    const Address begin = above == ever_guarded_.begin() ? own.begin : std::prev(above)->second + shift;
    const Address end = above == ever_guarded_.end() ? stack_tops_[rank] : above->first + shift;
    return begin <= address && address + size <= end ? within({begin, end - begin}) : Place{};
}

Place MemoryMap::find_elsewhere(Address address, Address size, Address previous) const {
    if (heap.nearest(address).holds(address, size)) return {};
    // The library's own constants and statics.
    if (library_of(address) == library_of(reinterpret_cast<Address>(setting_.locate)))
        return {Problem::none, {address & -page_bytes, page_bytes}};
    if (!setting_.has_unknown_memory) return {Problem::outside};
    bool is_near = false;
    for (const Array& array : setting_.arrays)
        is_near |= array.span().holds(previous, 1) && array.span().distance(address) < size + 16;
    for (const SharedArray& array : shared_)
        is_near |= array.range.distance(address) < shared_margin && array.range.size;
    return {is_near ? Problem::outside : Problem::none};
}

void MemoryMap::describe(Finding& finding) const {
    Address least = ~0ul;
    const auto consider = [&](const std::string& name, Range range, Address margin) {
        const Address distance = range.distance(finding.address);
        if (distance >= std::min(least, margin)) return;
        least = distance, finding.name = name, finding.array_begin = range.begin, finding.array_bytes = range.size;
    };
    for (const SharedArray& array : shared_) consider(*array.name, array.range, shared_margin);
    if (!local_arrays_.empty())
        for (const LocalArray& array : local_arrays_[rank_of(finding.mark)])
            consider(std::string("the local array ") + array.name, array.range, local_margin);
    if (const Range block = heap.nearest(finding.address); block.begin) consider("a heap block", block, 64);
}

bool MemoryMap::open_array(unsigned rank, Range range, const char* name) {
    local_arrays_.resize(1024);
    local_arrays_[rank].push_back({range, name});
    Address begin = range.begin - local_margin - (stack_tops_[rank] - stack_tops_[0]);
    Address end = begin + local_margin + range.size + local_margin;
    auto next = ever_guarded_.upper_bound(begin);
    if (next != ever_guarded_.begin() && std::prev(next)->second >= begin) {
        if ((--next)->second >= end) return false;
        begin = next->first;
    }
    for (; next != ever_guarded_.end() && next->first <= end; next = ever_guarded_.erase(next))
        end = std::max(end, next->second);
    ever_guarded_[begin] = end;
    return true;
}

void MemoryMap::allocate(Range range) {
    const std::lock_guard lock(heap.mutex);
    heap.sizes[range.begin] = range.size;
}

bool MemoryMap::release(Address address) {
    const std::lock_guard lock(heap.mutex);
    return heap.sizes.erase(address);
}

}  // namespace kk::sanitizer
