#include "held.h"

#include <vector>

namespace nb = nanobind;

namespace kk {

void Held::hold(PyObject* object, std::int64_t bytes, std::uint64_t number) {
    if (object == latest_) return void(*latest_number_ = number);
    const auto [entry, added] = entries_.try_emplace(object);
    entry->second.number = number;
    latest_ = object, latest_number_ = &entry->second.number;
    if (!added) return;
    entry->second.object = nb::borrow(object);
    entry->second.bytes = bytes;
    ++new_objects_;
    new_bytes_ += bytes;
    bytes_ += bytes;
}

void Held::release_before(std::uint64_t number) {
    // Dropped only after the loop, because a destructor may launch or free something.
    std::vector<nb::object> released;
    latest_ = nullptr;
    for (auto entry = entries_.begin(); entry != entries_.end();) {
        if (entry->second.number >= number) {
            ++entry;
            continue;
        }
        bytes_ -= entry->second.bytes;
        released.push_back(std::move(entry->second.object));
        entry = entries_.erase(entry);
    }
}

bool Held::has_more_orphans_than(std::int64_t limit) const {
    if (bytes_ <= limit) return false;
    std::int64_t orphaned = 0;
    for (const auto& [object, entry] : entries_) orphaned += Py_REFCNT(object) == 1 ? entry.bytes : 0;
    return orphaned > limit;
}

}  // namespace kk
