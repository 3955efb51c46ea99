// The layouts of DLPack 1.x, and the capsules that carry them.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>

namespace kk::dlpack {

constexpr int cpu = 1, cuda = 2, cuda_host = 3, cuda_managed = 13;
constexpr std::uint32_t complex_code = 5;
constexpr std::uint64_t read_only_flag = 1, copied_flag = 2;

struct Tensor {
    void* data;
    std::int32_t device_type, device_id;
    std::int32_t ndim;
    std::uint32_t dtype;  // code | bits << 8 | lanes << 16
    std::int64_t* shape;
    std::int64_t* strides;  // in elements; null means C order
    std::uint64_t byte_offset;

    std::int64_t item_size() const { return ((dtype >> 8 & 255) * (dtype >> 16) + 7) / 8; }

    // kernelkit's name for a device: the DLPack type and the ordinal in one number.
    int device_key() const {
        if (device_type == cpu || device_type == cuda_host) return cpu << 16;
        return (device_type == cuda_managed ? cuda : device_type) << 16 | device_id;
    }
};

struct Managed {
    Tensor tensor;
    void* context;
    void (*deleter)(Managed*);
};

struct Versioned {
    std::uint32_t major, minor;
    void* context;
    void (*deleter)(Versioned*);
    std::uint64_t flags;
    Tensor tensor;
};

struct ExchangeApi {
    std::uint32_t major, minor;
    const ExchangeApi* previous;
    void *allocate, *export_managed, *import_managed;
    int (*borrow)(void* object, Tensor* out);
    int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** out);
};

// The tensor in an unconsumed capsule, which keeps it alive; null if `capsule` is no such thing.
const Tensor* peek(PyObject* capsule, std::uint64_t& flags);

void bind(nanobind::module_& module);

}  // namespace kk::dlpack
