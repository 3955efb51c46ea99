// A shortcut for the usual forms of struct arguments. _runtime/structs.py has the whole rule, and the errors.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

namespace kk {

class Nesting {
public:
    // From None for a number or pointer, a list for an array, or a dict of a struct's fields.
    explicit Nesting(nanobind::handle description);

    // Appends a value's leaves. False for any form that it does not know.
    bool flatten(PyObject* value, std::vector<nanobind::object>& leaves) const;
    bool flatten_items(PyObject* const* items, std::size_t count, std::vector<nanobind::object>& leaves) const;

private:
    bool flatten_attributes(PyObject* value, std::vector<nanobind::object>& leaves) const;

    bool is_leaf_;
    std::vector<Nesting> parts_;
    std::vector<nanobind::object> names_;
};

}  // namespace kk
