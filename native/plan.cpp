#include "plan.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "recording.h"
#include "refusal.h"
#include "scope.h"
#include "small_array.h"
#include "tensor_map.h"

namespace kk {
namespace {

// Counted only once somebody has asked, since reaching a thread-local variable takes a call.
bool counting_launches = false;
thread_local std::uint64_t launches_by_this_thread = 0;

// (device, queue, stored launch), which runs every launch while there is one.
PyObject* observer = nullptr;

bool accepts(Slot& slot, std::uint32_t dtype) {
    if (std::find(slot.accepted.begin(), slot.accepted.end(), dtype) != slot.accepted.end()) return true;
    if (!nb::cast<bool>(slot.accepts(dtype))) return false;
    slot.accepted.push_back(dtype);
    return true;
}

// A kk.constant stands for its copy on the device. Python makes that copy when this refuses.
void find_copy(Argument& constant, int device) {
    PyObject* copy = PyDict_GetItem(constant.view.source, nb::int_(device).ptr());
    if (!copy) throw Refusal{"no copy"};
    read_argument(copy, constant);
}

// Null, or the reason for refusing the array.
const char* check_array(const View& view, Slot& slot, int device) {
    if (view.device != device && view.device != any_device) return "device";
    if (view.flags & View::unchecked) return nullptr;
    if (!accepts(slot, view.dtype)) return "dtype";
    if (!(view.flags & View::contiguous)) return "order";
    if (slot.written && !(view.flags & (View::writable | View::only_read))) return "read-only";
    if (view.bytes && view.address & (slot.alignment - 1)) return "alignment";
    if (slot.is_padded_vector && view.flags & View::last_axis_of_3) return "rows of 3";
    const std::int64_t size = slot.element_size;
    if (size & (size - 1) ? view.bytes % size : view.bytes & (size - 1)) return "size";
    return needs_gradient(view) ? "gradient" : nullptr;
}

// A map that the user has encoded comes as bytes.
[[gnu::noinline]] const char* pack_tensor_map(const Argument& argument, int device, char* out) {
    if (argument.kind != Argument::Kind::tensor_map)
        return pack_scalar(argument, SlotKind::raw, sizeof(Descriptor), out);
    if (argument.view.device != device) return "device";
    std::memcpy(out, argument.map->descriptor.data(), sizeof(Descriptor));
    return needs_gradient(argument.view) ? "gradient" : nullptr;
}

bool may_overlap(const View& a, const View& b) {
    if ((a.flags | b.flags) & View::unchecked) return true;
    return a.address + a.first < b.address + b.end && b.address + b.first < a.address + a.end;
}

bool reads_what_it_writes(const Binding* bindings, std::size_t count) {
    for (const Binding* written = bindings; written != bindings + count; ++written)
        for (const Binding* read = bindings; written->written && read != bindings + count; ++read)
            if (!read->written && may_overlap(*read->view, *written->view)) return true;
    return false;
}

void init_plan(Plan* self, nb::object name, const Site& site, nb::object function, std::vector<Slot> slots,
               nb::bytes parameters, std::vector<std::uint32_t> parameter_offsets, Extent grid, Extent block,
               std::int64_t threads, std::int64_t shared_bytes) {
    new (self) Plan{name,
                    site,
                    function,
                    nb::cast<Function*>(function),
                    slots,
                    {parameters.c_str(), parameters.size()},
                    parameter_offsets,
                    {grid, block, threads, shared_bytes}};
}

void run_plan(Plan& self, nb::list values, nb::handle grid, nb::handle threads, nb::handle block, nb::handle shared,
              nb::handle cluster, nb::handle queue) {
    const auto given = [](nb::handle value) { return value.is_none() ? nullptr : value.ptr(); };
    SmallArray<Argument, 16> arguments(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) read_argument(PyList_GET_ITEM(values.ptr(), i), arguments[i]);
    const QueueRef named = given(queue) ? QueueRef(queue) : QueueRef();
    self.run(arguments.data(), values.size(),
             {given(grid), given(threads), given(block), given(shared), given(cluster)},
             named.queue ? &named : nullptr);
}

nb::bytes pack_one(SlotKind kind, unsigned size, nb::handle value) {
    Argument argument;
    read_argument(value.ptr(), argument);
    std::string packed(size, 0);
    if (const char* reason = pack_scalar(argument, kind, size, packed.data())) throw Refusal{reason};
    return nb::bytes(packed.data(), size);
}

}  // namespace

void Plan::run(Argument* arguments, std::size_t count, const GeometryRequest& request, const QueueRef* queue) {
    if (count != slots.size()) throw Refusal{"count"};
    SmallArray<std::max_align_t, 32> storage(parameters.size() / sizeof(std::max_align_t) + 1);
    char* packed = static_cast<char*>(std::memcpy(storage.data(), parameters.data(), parameters.size()));
    SmallArray<Binding, 64> bindings(count);
    std::size_t bound = 0;
    for (std::size_t i = 0; i < count; ++i) {
        Slot& slot = slots[i];
        Argument& argument = arguments[i];
        const char* reason = nullptr;
        if (slot.kind != SlotKind::pointer) {
            reason = pack_scalar(argument, slot.kind, slot.size, packed + slot.position);
            // Only once it has proved to be no number, so that other launches do not pay for the question.
            if (reason && slot.kind == SlotKind::tensor_map) {
                reason = pack_tensor_map(argument, site.key, packed + slot.position);
                if (argument.kind == Argument::Kind::tensor_map)
                    bindings[bound++] = {&argument.view, slot.position, counts_as_written(argument.view)};
            }
        } else if (argument.kind == Argument::Kind::array) {
            if (argument.view.flags & View::per_device) find_copy(argument, site.key);
            reason = check_array(argument.view, slot, site.key);
            std::memcpy(packed + slot.position, &argument.view.address, sizeof(void*));
            const bool only_read = argument.view.flags & View::only_read;
            bindings[bound++] = {&argument.view, slot.position, slot.written && !only_read};
        } else if (argument.kind != Argument::Kind::none) {
            reason = "type";
        }
        if (reason) throw Refusal{reason, std::int64_t(i)};
    }
    if (assumes_no_overlap && reads_what_it_writes(bindings.data(), bound)) {
        if (!careful) throw Refusal{"overlap"};
        return careful->run(arguments, count, request, queue);
    }
    const Geometry geometry =
        dispatch ? resolve_dispatch(request, limits, *dispatch, packed) : resolve_geometry(request, limits);
    const Launch launch{*function, geometry, packed, parameters.size(), parameter_offsets, bindings.data(), bound};
    const Extent& grid = launch.geometry.grid;
    if (grid[0] && grid[1] && grid[2]) submit(launch, queue);
}

void Plan::submit(const Launch& launch, const QueueRef* queue) {
    if (Recorder* recorder = open_recorder()) {
        if (recorder->device != site.key) throw Refusal{"capture"};
        const nb::object target = nb::find(recorder);
        count_launch();
        if (before) before(target);
        target.attr("add_launch")(store(*this, launch));
        if (after) after(target);
        return;
    }
    Ordering ordering(site, launch.bindings, launch.binding_count, variables, queue);
    count_launch();
    mark_written(launch.bindings, launch.binding_count);
    if (before) before(ordering.queue_object());
    if (observer && !ordering.queue().times_itself)
        nb::borrow(observer)(site.device, ordering.queue_object(), store(*this, launch));
    else ordering.queue().launch(launch);
    if (after) after(ordering.queue_object());
    ordering.after_launch();
}

void count_launch() {
    if (counting_launches) ++launches_by_this_thread;
}

void bind_plans(nb::module_& module) {
    const nb::handle refusal = PyErr_NewException("kernelkit._native.Refusal", nullptr, nullptr);
    module.attr("Refusal") = refusal;
    nb::register_exception_translator(
        [](const std::exception_ptr& error, void* type) {
            try {
                std::rethrow_exception(error);
            } catch (const Refusal& r) {
                PyErr_SetObject(static_cast<PyObject*>(type),
                                nb::make_tuple(r.reason, r.where, r.value, r.limit).ptr());
            }
        },
        refusal.ptr());

    nb::enum_<SlotKind>(module, "SlotKind")
        .value("pointer", SlotKind::pointer)
        .value("raw", SlotKind::raw)
        .value("boolean", SlotKind::boolean)
        .value("signed_integer", SlotKind::signed_integer)
        .value("unsigned_integer", SlotKind::unsigned_integer)
        .value("floating", SlotKind::floating)
        .value("bfloat", SlotKind::bfloat)
        .value("tensor_map", SlotKind::tensor_map);
    const auto optional = nb::arg().none();
    nb::class_<Slot>(module, "Slot")
        .def(nb::init<SlotKind, std::uint32_t, std::uint32_t, bool, std::uint32_t, std::int64_t, nb::object, bool>(),
             nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), optional, nb::arg());
    nb::class_<Plan>(module, "Plan")
        .def("__init__", init_plan)
        .def(
            "add_variable", [](Plan& self, Usage* usage, bool written) { self.variables.emplace_back(usage, written); },
            nb::keep_alive<1, 2>())
        .def("set_dispatch",
             [](Plan& self, std::uint32_t position, std::vector<std::uint32_t> threadgroups,
                std::int64_t most_threads) { self.dispatch = Dispatch{position, threadgroups, most_threads}; })
        .def("set_clusters", [](Plan& self, std::int64_t most_blocks, bool are_required,
                                Extent declared) { self.limits.clusters = {most_blocks, are_required, declared}; })
        .def(
            "set_careful", [](Plan& self, Plan* careful) { self.careful = careful; }, nb::keep_alive<1, 2>())
        .def_rw("assumes_no_overlap", &Plan::assumes_no_overlap)
        .def_rw("before", &Plan::before)
        .def_rw("after", &Plan::after)
        .def("run", run_plan, nb::arg(), optional, optional, optional, optional, optional, optional);
    module.def("pack_scalar", pack_one, nb::arg(), nb::arg(), optional);
    module.def(
        "set_observer",
        [](nb::handle function) { Py_XSETREF(observer, function.is_none() ? nullptr : function.inc_ref().ptr()); },
        optional);
    module.def("launch_count", [] { return counting_launches = true, launches_by_this_thread; });
}

}  // namespace kk
