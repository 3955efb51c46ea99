#include "sanitizer/binding.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "cpu/function.h"
#include "sanitizer/checker.h"

namespace kk::sanitizer {
namespace {

using Axes = decltype(Array::axes);
using Arrays = std::vector<std::tuple<Address, Address, Axes, bool, unsigned, bool>>;
using Storages = std::vector<std::tuple<std::string, Address, std::optional<Address>>>;

void init(Inspection* self, const Arrays& arrays, const Storages& storage, Address locate, Address parameter_bytes,
          bool has_fences, bool has_unknown_memory) {
    Setting setting{
        {}, {}, reinterpret_cast<decltype(Setting::locate)>(locate), parameter_bytes, has_fences, has_unknown_memory};
    for (const auto& [begin, run_bytes, axes, is_writable, granule, is_variable] : arrays)
        setting.arrays.push_back({begin, run_bytes, axes, is_writable, granule, is_variable});
    for (const auto& [name, bytes, offset] : storage) setting.storage.push_back({name, bytes, offset});
    new (self) Inspection(std::move(setting));
}

void set_rehearsal(Inspection& self, Address prepare, Address entry, Address swap_tallies, Address subscripts,
                   Address prepare_unchecked, Address unchecked) {
    self.setting.rehearsal = {reinterpret_cast<__kk::PrepareEntry>(prepare),
                              reinterpret_cast<__kk::PrepareEntry>(prepare_unchecked),
                              reinterpret_cast<__kk::LoopEntry>(entry),
                              reinterpret_cast<__kk::LoopEntry>(unchecked),
                              reinterpret_cast<decltype(Rehearsal::swap_tallies)>(swap_tallies),
                              subscripts};
}

// The number of its block, its rank there, its kind and its instruction; or None.
nb::object access_of(const Inspection& self, Mark mark, Address pc) {
    if (!mark) return nb::none();
    const std::uint64_t block = self.checker_of(mark).order().block_of(mark);
    return nb::make_tuple(block, rank_of(mark), int(kind_of(mark)), pc ? pc : self.pc_of(mark));
}

nb::tuple finding_of(const Inspection& self) {
    const Finding& found = self.finding;
    return nb::make_tuple(found.problem, access_of(self, found.mark, found.pc), access_of(self, found.other, 0),
                          found.address, found.size, found.name, found.array_begin, found.array_bytes, self.grid.x,
                          self.grid.y, self.block.x, self.block.y);
}

}  // namespace

void bind(nb::module_& module) {
    nb::enum_<Problem>(module, "Problem")
        .value("none", Problem::none)
        .value("outside", Problem::outside)
        .value("read_only", Problem::read_only)
        .value("bad_index", Problem::bad_index)
        .value("misaligned", Problem::misaligned)
        .value("race", Problem::race)
        .value("uninitialized", Problem::uninitialized)
        .value("other_barrier", Problem::other_barrier)
        .value("skipped_barrier", Problem::skipped_barrier)
        .value("absent_lane", Problem::absent_lane)
        .value("stuck", Problem::stuck)
        .value("bad_free", Problem::bad_free)
        .value("too_long", Problem::too_long)
        .value("out_of_memory", Problem::out_of_memory);
    nb::class_<Inspection>(module, "Inspection")
        .def("__init__", init)
        .def("set_rehearsal", set_rehearsal)
        .def_prop_ro("replayed_blocks", [](Inspection& self) { return self.replayed_blocks.load(); })
        .def("finding", finding_of)
        .def_prop_ro("shadow_bytes", &Inspection::shadow_bytes);
    // For the function's next launch, which the caller keeps the inspection alive for.
    module.def(
        "set_inspection",
        [](cpu::CpuFunction& function, Inspection* inspection) { function.kernel.inspection = inspection; }, nb::arg(),
        nb::arg().none());
    module.def("release_spare_marks", release_spare_marks);
}

}  // namespace kk::sanitizer
