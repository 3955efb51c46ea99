// Which memory one worker's threads may touch.
#pragma once

#include <map>

#include "sanitizer/inspection.h"

namespace kk::sanitizer {

struct SharedArray {
    const std::string* name;
    Range range;
    SharedShadow shadow{};
};

// Where an access lies. Every access within `range` would get the same answer.
struct Place {
    Problem problem = Problem::none;
    Range range{};
    GlobalShadow* global = nullptr;
    SharedArray* shared = nullptr;
    const Array* array = nullptr;
    bool is_on_own_stack = false;  // the answer then holds for the same part of any thread's
};

class MemoryMap {
public:
    MemoryMap(const Setting& setting, const Address* stack_tops) : setting_(setting), stack_tops_(stack_tops) {}

    // On the worker's own thread. `engine` is what the scheduler and the kernel's entry use.
    void start(const __kk::Worker& worker, Range stacks, std::vector<Range> engine);
    // `previous` is where the same instruction went before.
    Place find(Address address, Address size, bool writes, unsigned rank, Address previous);
    // Names the shared or local array or the heap block that the finding's address is in, or near.
    void describe(Finding& finding) const;

    // True if earlier answers may now be wrong.
    bool open_array(unsigned rank, Range range, const char* name);
    void close_array(unsigned rank) { local_arrays_[rank].pop_back(); }

    // The kernels' heap outlives a launch.
    static void allocate(Range range);
    static bool release(Address address);

private:
    struct LocalArray {
        Range range;
        const char* name;
    };

    Place find_on_stack(Address address, Address size, unsigned rank) const;
    Place find_elsewhere(Address address, Address size, Address previous) const;

    const Setting& setting_;
    const Address* stack_tops_;  // by rank
    Range stacks_;
    std::vector<Range> engine_;
    std::vector<SharedArray> shared_;
    std::vector<std::vector<LocalArray>> local_arrays_;  // by rank, from the first one on
    // Their places and margins, merged, from begin to end, as if all were on the first thread's stack.
    std::map<Address, Address> ever_guarded_;
};

}  // namespace kk::sanitizer
