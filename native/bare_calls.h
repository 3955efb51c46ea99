// For functions that Python calls without nanobind in between.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <new>

namespace kk {

// For a PyMethodDef, whose flags say what the real type is.
template <class Function>
PyCFunction as_method(Function* function) {
    return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// Gives the null that such a function then returns. An exception that escaped from one would end the process.
[[gnu::cold]] inline PyObject* set_python_error(std::exception& error) {
    if (auto* original = dynamic_cast<nanobind::python_error*>(&error)) original->restore();
    else if (dynamic_cast<std::bad_alloc*>(&error)) PyErr_NoMemory();
    else PyErr_SetString(PyExc_SystemError, error.what());
    return nullptr;
}

// Python 3.11 does not pass this flag on to classes defined in Python.
inline void inherit_vectorcall(PyTypeObject* type) {
    if (type->tp_call == PyVectorcall_Call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

}  // namespace kk
