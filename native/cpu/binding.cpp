// The CPU engine as the default queue, on which a launch has ended when it returns.
#include "cpu/binding.h"

#include "cpu/function.h"
#include "cpu/stream_queue.h"
#include "dlpack.h"
#include "gil.h"

namespace kk::cpu {
namespace {

// Leaves the handler's exception, such as KeyboardInterrupt, set.
bool run_signal_handlers() {
    const PyGILState_STATE state = take_gil(PyGILState_Ensure);
    const bool raised = PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return raised;
}

struct CpuQueue : Queue {
    CpuQueue() : Queue(dlpack::cpu << 16) {}

    void launch(const Launch& launch) override {
        auto& function = static_cast<CpuFunction&>(launch.function);
        Fault fault;
        const Outcome outcome =
            without_gil([&] { return function.run(launch.geometry, launch.parameters, run_signal_handlers, fault); });
        if (outcome == Outcome::interrupted) throw nb::python_error();
        if (outcome != Outcome::finished) raise(function.error(outcome, fault));
    }

    void follow(Queue& other) override { other.synchronize(); }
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
    bind_stream_queues(module);
}

}  // namespace kk::cpu
