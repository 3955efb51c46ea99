#include "recording.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <unordered_map>

namespace kk {
namespace {

// Arrays, each with whether it is written.
struct Arrays {
    std::deque<View> views;  // which keeps them in place as it grows
    std::vector<Binding> bindings;
    std::vector<nb::object> objects;

    void add(const Binding& binding) {
        bindings.push_back({&views.emplace_back(*binding.view), binding.position, binding.written});
        objects.push_back(nb::borrow(binding.view->object));
    }
};

struct StoredLaunch {
    StoredLaunch(const Plan& plan, const Launch& launch)
        : plan(plan),
          plan_object(nb::find(&plan)),
          geometry(launch.geometry),
          parameters(launch.parameter_bytes / sizeof(std::max_align_t) + 1) {
        std::memcpy(parameters.data(), launch.parameters, launch.parameter_bytes);
        for (std::size_t i = 0; i < launch.binding_count; ++i) arrays.add(launch.bindings[i]);
    }
    StoredLaunch(const StoredLaunch&) = delete;

    // Orders nothing.
    void run(Queue& queue) {
        queue.launch({*plan.function, geometry, reinterpret_cast<char*>(parameters.data()), plan.parameters.size(),
                      plan.parameter_offsets, arrays.bindings.data(), arrays.bindings.size()});
    }

    const Plan& plan;
    nb::object plan_object;
    Geometry geometry;
    std::vector<std::max_align_t> parameters;
    Arrays arrays;
};

// All that a graph reads and writes, so that a replay is ordered as one launch is.
class Uses {
public:
    explicit Uses(const Site& site) : site_(site) {}
    Uses(const Uses&) = delete;

    void add_launch(const StoredLaunch& launch) {
        for (const Binding& binding : launch.arrays.bindings) add(binding);
        add_variables(launch.plan.variables);
    }

    void add_view(nb::handle buffer, bool written) {
        View view = nb::cast<Buffer&>(buffer).view;
        view.object = buffer.ptr();
        add({&view, 0, written});
    }

    void add_uses(const Uses& other) {
        for (const Binding& binding : other.arrays_.bindings) add(binding);
        add_variables(other.variables_);
    }

    // Calls `work(queue)`.
    void run(nb::handle named, nb::handle work) {
        const QueueRef queue = named.is_none() ? QueueRef() : QueueRef(named);
        const std::vector<Binding>& bindings = arrays_.bindings;
        Ordering ordering(site_, bindings.data(), bindings.size(), variables_, queue.queue ? &queue : nullptr);
        count_launch();
        mark_written(bindings.data(), bindings.size());
        work(ordering.queue_object());
        ordering.after_launch();
    }

private:
    void add(const Binding& binding) {
        const auto [entry, is_new] = places_.try_emplace(binding.view->object, arrays_.bindings.size());
        if (is_new) arrays_.add(binding);
        arrays_.bindings[entry->second].written |= binding.written;
    }

    // The launches that they came with keep them alive.
    void add_variables(const Variables& variables) {
        for (const auto& variable : variables)
            if (std::find(variables_.begin(), variables_.end(), variable) == variables_.end())
                variables_.push_back(variable);
    }

    Site site_;
    Arrays arrays_;
    std::unordered_map<PyObject*, std::size_t> places_;
    Variables variables_;
};

}  // namespace

nb::object store(const Plan& plan, const Launch& launch) {
    nb::object stored = nb::inst_alloc(nb::type<StoredLaunch>());
    new (nb::inst_ptr<StoredLaunch>(stored)) StoredLaunch(plan, launch);
    nb::inst_mark_ready(stored);
    return stored;
}

void bind_recordings(nb::module_& module) {
    nb::class_<StoredLaunch>(module, "StoredLaunch")
        .def_prop_ro("name", [](StoredLaunch& self) { return self.plan.name; })
        .def("__call__", &StoredLaunch::run);
    nb::class_<Uses>(module, "Uses")
        .def(nb::init<const Site&>())
        .def("add_launch", &Uses::add_launch)
        .def("add_view", &Uses::add_view)
        .def("add_uses", &Uses::add_uses)
        .def("run", &Uses::run, nb::arg().none(), nb::arg());
}

}  // namespace kk
