// The address space of a worker that runs sanitized kernels: its Watch, its sites, and then its stacks.
#pragma once

#include "sanitizer/marks.h"

namespace kk::sanitizer {

class Arena {
public:
    Arena() = default;
    Arena(const Arena&) = delete;
    ~Arena();

    // False if the system refuses.
    bool reserve();
    bool is_reserved() const { return base_; }

    Watch& watch() const { return *reinterpret_cast<Watch*>(base_); }
    char* stacks() const { return base_ + sites_offset + sites_bytes; }

private:
    char* base_ = nullptr;
};

}  // namespace kk::sanitizer
