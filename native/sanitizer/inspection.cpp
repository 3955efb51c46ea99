#include "sanitizer/inspection.h"

#include <algorithm>

#include "sanitizer/checker.h"

namespace kk::sanitizer {

Address Range::distance(Address address) const {
    return address < begin ? begin - address : address - std::min(address, begin + size);
}

Range Array::span() const {
    Range range{begin, run_bytes};
    for (const auto& [extent, stride] : axes) range.size += (extent - 1) * stride;
    return range;
}

Range Array::run_near(Address address) const {
    Address start = begin;
    if (address >= begin)
        for (const auto& [extent, stride] : axes) start += std::min((address - start) / stride, extent - 1) * stride;
    return {start, run_bytes};
}

Inspection::Inspection(Setting given) : setting(std::move(given)) {
    std::vector<Array>& arrays = setting.arrays;
    std::sort(arrays.begin(), arrays.end(), [](const Array& a, const Array& b) { return a.begin < b.begin; });
    // Arrays that overlap share their cells.
    for (auto first = arrays.begin(), last = first; first != arrays.end(); first = last) {
        Address end = first->begin + 1, granules = 8;
        bool is_written = false;
        for (; last != arrays.end() && last->begin < end; ++last) {
            end = std::max(end, last->begin + last->span().size);
            granules |= last->granule | (last->begin - first->begin);
            is_written |= last->is_writable;
        }
        if (!is_written) continue;
        GlobalShadow& shadow = shadows_.emplace_back(first->begin, end, granules & -granules);
        std::for_each(first, last, [&](Array& array) { array.shadow = &shadow; });
    }
}

Inspection::~Inspection() = default;

Checker* Inspection::add_checker(Watch& watch, __kk::Worker& worker, bool has_warp_operations) {
    const std::lock_guard lock(mutex_);
    if (checker_count_ == most_workers) return nullptr;
    checkers_[checker_count_] = std::make_unique<Checker>(*this, checker_count_, watch, worker, has_warp_operations);
    return checkers_[checker_count_++].get();
}

unsigned Inspection::number_site(Address pc) {
    const std::lock_guard lock(mutex_);
    // The last number stands for all further sites, and has no line.
    const auto [entry, is_new] = sites_.try_emplace(pc, std::min<std::size_t>(pcs_.size(), most_sites - 1));
    if (is_new && pcs_.size() < most_sites) pcs_.push_back(pcs_.size() + 1 < most_sites ? pc : 0);
    return entry->second;
}

std::size_t Inspection::shadow_bytes() const {
    std::size_t bytes = 0;
    for (const GlobalShadow& shadow : shadows_) bytes += shadow.bytes();
    for (unsigned index = 0; index < checker_count_; ++index) bytes += checkers_[index]->replayer().claimed_bytes();
    return bytes;
}

}  // namespace kk::sanitizer
