// A plan is Python's decision on how to check and pack one kernel's arguments for one device.
#pragma once

#include <optional>
#include <string>

#include "geometry.h"
#include "ordering.h"
#include "scalar.h"

namespace kk {

// One number or pointer among the kernel's parameters; a struct has several.
struct Slot {
    SlotKind kind;
    std::uint32_t position, size;
    // For pointers:
    bool written;
    std::uint32_t alignment;
    std::int64_t element_size;
    nb::object accepts;                     // (dtype code) -> bool
    bool is_padded_vector;                  // Metal's float3, which rows of three do not fit
    std::vector<std::uint32_t> accepted{};  // the codes that it has said yes to
};

struct Plan {
    nb::object name;
    Site site;
    nb::object function_object;
    Function* function;
    std::vector<Slot> slots;
    std::string parameters;  // with the values that were fixed in advance
    std::vector<std::uint32_t> parameter_offsets;
    Limits limits;
    Variables variables{};
    nb::object before{}, after{};  // (queue), around the launch
    std::optional<Dispatch> dispatch{};
    // Code that was compiled on the promise that nothing which it reads through a const pointer is written.
    // Arguments that break the promise go to `careful`, once Python has made that plan.
    bool assumes_no_overlap = false;
    Plan* careful = nullptr;

    // Checks everything, then launches. Throws a Refusal if a check fails.
    void run(Argument* arguments, std::size_t count, const GeometryRequest& request, const QueueRef* queue);

private:
    void submit(const Launch& launch, const QueueRef* queue);
};

// For kk.first_of, which must know whether anything has been launched.
void count_launch();

void bind_plans(nb::module_& module);

}  // namespace kk
