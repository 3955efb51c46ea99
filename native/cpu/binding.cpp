// The CPU engine as a queue.
#include "cpu/binding.h"

#include "cpu/engine.h"
#include "gil.h"
#include "queue.h"

namespace kk::cpu {
namespace {

struct CpuFunction : Function {
    CpuFunction(nb::object library, std::uintptr_t prepare, std::uintptr_t entry, Mode mode, nb::object report)
        : kernel{reinterpret_cast<__kk::PrepareEntry>(prepare), reinterpret_cast<void*>(entry), mode}, report(report) {
        owner = library;
    }

    Kernel kernel;
    nb::object report;  // raises the error for a launch that did not finish
};

__kk::Index index(const Extent& extent) { return {unsigned(extent[0]), unsigned(extent[1]), unsigned(extent[2])}; }

nb::object to_tuple(__kk::Index index) { return nb::make_tuple(index.x, index.y, index.z); }

nb::object to_text(const char* text) { return nb::steal(PyUnicode_DecodeFSDefault(text)); }

// Leaves the handler's exception, such as KeyboardInterrupt, set.
bool run_signal_handlers() {
    const PyGILState_STATE state = take_gil(PyGILState_Ensure);
    const bool raised = PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return raised;
}

const char* describe(Outcome outcome, __kk::Failure failure) {
    if (outcome == Outcome::out_of_memory) return "no stacks";
    if (outcome == Outcome::reentered) return "reentered";
    constexpr const char* failures[] = {"", "address", "stack overflow", "trap", "assert", "deadlock"};
    return failures[int(failure)];
}

struct CpuQueue : Queue {
    void launch(const Launch& launch) override {
        auto& function = static_cast<CpuFunction&>(launch.function);
        const Geometry& geometry = launch.geometry;
        Fault fault;
        const Outcome outcome = without_gil([&] {
            return run(function.kernel, index(geometry.grid), index(geometry.block), geometry.shared_bytes,
                       launch.parameters, run_signal_handlers, fault);
        });
        if (outcome == Outcome::finished) return;
        if (outcome == Outcome::interrupted) throw nb::python_error();
        function.report(describe(outcome, fault.failure), to_tuple(fault.block),
                        fault.thread ? to_tuple(*fault.thread) : nb::none(), fault.pc, fault.address,
                        to_text(fault.text), to_text(fault.file), fault.line);
    }

    // A launch has ended when it returns.
    void follow(Queue&) override {}
    void synchronize() override {}
};

}  // namespace

void bind(nb::module_& module) {
    nb::enum_<Mode>(module, "CpuMode")
        .value("loop", Mode::loop)
        .value("barriers", Mode::barriers)
        .value("warps", Mode::warps)
        .value("polling", Mode::polling);
    nb::class_<CpuFunction, Function>(module, "CpuFunction")
        .def(nb::init<nb::object, std::uintptr_t, std::uintptr_t, Mode, nb::object>());
    nb::class_<CpuQueue, Queue>(module, "CpuQueue").def(nb::init<>());
    module.def("set_cpu_threads", set_thread_count);
}

}  // namespace kk::cpu
