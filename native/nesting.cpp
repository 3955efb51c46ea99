#include "nesting.h"

namespace nb = nanobind;

namespace kk {

Nesting::Nesting(nb::handle description) : is_leaf_(description.is_none()) {
    if (is_leaf_) return;
    const bool is_struct = nb::isinstance<nb::dict>(description);
    for (nb::handle item : description) {
        if (is_struct) names_.push_back(nb::borrow(item));
        parts_.emplace_back(is_struct ? nb::object(description[item]) : nb::borrow(item));
    }
}

bool Nesting::flatten(PyObject* value, std::vector<nb::object>& leaves) const {
    if (is_leaf_) return leaves.push_back(nb::borrow(value)), true;
    if (PyTuple_CheckExact(value)) return flatten_items(&PyTuple_GET_ITEM(value, 0), PyTuple_GET_SIZE(value), leaves);
    if (PyList_CheckExact(value)) {
        const nb::object items = nb::steal(PySequence_Tuple(value));  // a list could change under us
        return flatten_items(&PyTuple_GET_ITEM(items.ptr(), 0), PyTuple_GET_SIZE(items.ptr()), leaves);
    }
    if (names_.empty()) return false;
    if (!PyDict_CheckExact(value)) return flatten_attributes(value, leaves);
    if (std::size_t(PyDict_GET_SIZE(value)) != names_.size()) return false;
    for (std::size_t i = 0; i < names_.size(); ++i) {
        const nb::object field = nb::borrow(PyDict_GetItem(value, names_[i].ptr()));
        if (!field.is_valid() || !parts_[i].flatten(field.ptr(), leaves)) return false;
    }
    return true;
}

bool Nesting::flatten_items(PyObject* const* items, std::size_t count, std::vector<nb::object>& leaves) const {
    if (count != parts_.size()) return false;
    for (std::size_t i = 0; i < count; ++i) {
        if (parts_[i].is_leaf_) leaves.push_back(nb::borrow(items[i]));  // which spares most of them a call
        else if (!parts_[i].flatten(items[i], leaves)) return false;
    }
    return true;
}

// Of a named tuple or a dataclass that has exactly the struct's fields.
bool Nesting::flatten_attributes(PyObject* value, std::vector<nb::object>& leaves) const {
    static PyObject* const tuple_fields = PyUnicode_InternFromString("_fields");
    static PyObject* const dataclass_fields = PyUnicode_InternFromString("__dataclass_fields__");
    const nb::handle listing = PyTuple_Check(value) ? tuple_fields : dataclass_fields;
    const nb::object fields = nb::getattr(nb::handle(value).type(), listing, nb::none());
    if (fields.is_none() || nb::len(fields) != names_.size()) return false;
    for (std::size_t i = 0; i < names_.size(); ++i) {
        if (PySequence_Contains(fields.ptr(), names_[i].ptr()) != 1) return PyErr_Clear(), false;
        if (!parts_[i].flatten(nb::getattr(value, names_[i]).ptr(), leaves)) return false;
    }
    return true;
}

}  // namespace kk
