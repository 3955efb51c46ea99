#pragma once

#include "cpu/engine.h"
#include "queue.h"

namespace kk::cpu {

struct CpuFunction : Function {
    CpuFunction(nb::object library, std::uintptr_t prepare, std::uintptr_t entry, Mode mode, nb::object describe)
        : kernel{reinterpret_cast<__kk::PrepareEntry>(prepare), reinterpret_cast<void*>(entry), mode},
          describe(describe) {
        owner = library;
    }

    Outcome run(const Geometry& geometry, const char* parameters, Interrupt interrupt, Fault& fault);
    // The exception for a launch that did not finish.
    nb::object error(Outcome outcome, const Fault& fault) const;

    Kernel kernel;
    nb::object describe;
};

[[noreturn]] void raise(nb::handle error);

}  // namespace kk::cpu
