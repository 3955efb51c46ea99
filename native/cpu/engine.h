// The CPU engine: runs a compiled kernel's grid on all cores. It knows nothing of Python.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "cpu/builtin/abi.h"

namespace kk::sanitizer {
class Inspection;
}

namespace kk::cpu {

enum class Mode {
    loop,      // no thread ever waits for another
    barriers,  // fibers that stop only at block barriers
    warps,     // fibers with warp operations
    polling,   // fibers that may spin, perhaps on another block
};

struct Kernel {
    __kk::PrepareEntry prepare;
    void* entry;
    Mode mode;
    // From the last launch: decides whether waking other cores will pay. Negative until there is one.
    std::atomic<double> nanoseconds_per_thread{-1};
    sanitizer::Inspection* inspection = nullptr;  // a sanitized kernel needs one for each launch
};

struct Fault {
    __kk::Failure failure = __kk::Failure::none;
    __kk::Index block{};
    std::optional<__kk::Index> thread;
    std::uintptr_t pc = 0, address = 0;
    const char* text = "";
    const char* file = "";
    int line = 0;
};

enum class Outcome { finished, faulted, interrupted, out_of_memory, reentered };

// Called on the launching thread every few milliseconds of a long launch; true stops the launch.
using Interrupt = bool (*)();

Outcome run(Kernel& kernel, __kk::Index grid, __kk::Index block, unsigned shared_bytes, const char* parameters,
            Interrupt interrupt, Fault& fault);

// How many threads, the caller included, may work on one launch.
void set_thread_count(unsigned count);

}  // namespace kk::cpu
