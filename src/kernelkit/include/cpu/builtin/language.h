// The parts of the C and C++ libraries that NVRTC has built in.
#pragma once

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
#define NULL __null

extern "C" void* memcpy(void*, const void*, size_t) noexcept;
extern "C" void* memset(void*, int, size_t) noexcept;

namespace __kk {
template <class T> struct without_reference { using type = T; };
template <class T> struct without_reference<T&> { using type = T; };
template <class T> struct without_reference<T&&> { using type = T; };
}  // namespace __kk

namespace std {

template <class T> constexpr typename __kk::without_reference<T>::type&& move(T&& value) noexcept {
    return static_cast<typename __kk::without_reference<T>::type&&>(value);
}
template <class T> constexpr T&& forward(typename __kk::without_reference<T>::type& value) noexcept {
    return static_cast<T&&>(value);
}
template <class T> constexpr T&& forward(typename __kk::without_reference<T>::type&& value) noexcept {
    return static_cast<T&&>(value);
}

// The compiler builds these itself, and expects exactly a pointer and a length.
template <class T> class initializer_list {
    const T* first;
    size_t length;
    constexpr initializer_list(const T* items, size_t count) : first(items), length(count) {}

public:
    using value_type = T;
    using reference = const T&;
    using const_reference = const T&;
    using size_type = size_t;
    using iterator = const T*;
    using const_iterator = const T*;

    constexpr initializer_list() noexcept : first(nullptr), length(0) {}
    constexpr size_t size() const noexcept { return length; }
    constexpr const T* begin() const noexcept { return first; }
    constexpr const T* end() const noexcept { return first + length; }
};

}  // namespace std
