#pragma once

#include <cstddef>
#include <memory>

namespace kk {

// An array that stays off the heap at the usual sizes. Its elements start uninitialised.
template <class T, std::size_t Usual>
class SmallArray {
public:
    explicit SmallArray(std::size_t size) : heap_(size > Usual ? new T[size] : nullptr) {}
    T* data() { return heap_ ? heap_.get() : local_; }
    T& operator[](std::size_t index) { return data()[index]; }

private:
    T local_[Usual];
    std::unique_ptr<T[]> heap_;
};

}  // namespace kk
