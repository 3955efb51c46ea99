// The Python objects that a queue's unfinished work uses. Call its methods with the GIL held.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <unordered_map>

namespace kk {

class Held {
public:
    // Until the work that has this number has ended. Numbers never go down.
    void hold(PyObject* object, std::int64_t bytes, std::uint64_t number);
    void release_before(std::uint64_t number);
    bool empty() const { return entries_.empty(); }

    // Whether so much has come since `restart_count` that it is time to look for what can go.
    bool has_grown() const { return new_objects_ >= 512 || new_bytes_ >= (32 << 20); }
    void restart_count() { new_objects_ = new_bytes_ = 0; }
    // Whether the arrays that nobody else wants exceed `limit`, as when a host runs far ahead and drops temporaries.
    bool has_more_orphans_than(std::int64_t limit) const;

private:
    struct Entry {
        nanobind::object object;
        std::int64_t bytes;
        std::uint64_t number;
    };

    std::unordered_map<PyObject*, Entry> entries_;
    // Spares the look-up when one kernel is launched again and again.
    PyObject* latest_ = nullptr;
    std::uint64_t* latest_number_ = nullptr;
    std::int64_t new_objects_ = 0, new_bytes_ = 0, bytes_ = 0;
};

}  // namespace kk
