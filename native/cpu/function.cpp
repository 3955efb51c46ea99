#include "cpu/function.h"

namespace kk::cpu {
namespace {

__kk::Index index(const Extent& extent) { return {unsigned(extent[0]), unsigned(extent[1]), unsigned(extent[2])}; }

nb::object to_tuple(__kk::Index index) { return nb::make_tuple(index.x, index.y, index.z); }

nb::object to_text(const char* text) { return nb::steal(PyUnicode_DecodeFSDefault(text)); }

const char* word_for(Outcome outcome, __kk::Failure failure) {
    if (outcome == Outcome::out_of_memory) return "no stacks";
    if (outcome == Outcome::reentered) return "reentered";
    if (outcome == Outcome::interrupted) return "interrupted";
    constexpr const char* failures[] = {"", "address", "stack overflow", "trap", "assert", "deadlock", "finding"};
    return failures[int(failure)];
}

}  // namespace

Outcome CpuFunction::run(const Geometry& geometry, const char* parameters, Interrupt interrupt, Fault& fault) {
    return cpu::run(kernel, index(geometry.grid), index(geometry.block), geometry.shared_bytes, parameters, interrupt,
                    fault);
}

nb::object CpuFunction::error(Outcome outcome, const Fault& fault) const {
    return describe(word_for(outcome, fault.failure), to_tuple(fault.block),
                    fault.thread ? to_tuple(*fault.thread) : nb::none(), fault.pc, fault.address, to_text(fault.text),
                    to_text(fault.file), fault.line);
}

void raise(nb::handle error) {
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
}

}  // namespace kk::cpu
