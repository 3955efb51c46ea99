// Guarded stacks. Only the pages that a kernel touches take memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kk::cpu {

class Stacks {
public:
    // CUDA allows a thread 512 KiB of local memory; the rest is for the C library and signal frames.
    static constexpr std::size_t usable_bytes = 576 << 10;

    Stacks() = default;
    Stacks(const Stacks&) = delete;
    ~Stacks() { release(); }

    // False when the memory is not to be had. An `optional` request also respects the process-wide budget.
    bool reserve(unsigned count, bool optional);
    // From now on they lie in address space that the caller has reserved. None may be in use.
    void move_to(char* place) { release(), place_ = place; }
    char* top(unsigned index) const;
    // The stack that holds `address`, or -1.
    int index_of(std::uintptr_t address) const;
    bool is_guard(std::uintptr_t address) const;

private:
    void release();
    char *memory_ = nullptr, *place_ = nullptr;
    unsigned count_ = 0;
};

}  // namespace kk::cpu
