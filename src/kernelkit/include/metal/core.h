// What every translated source has. `__kk_metal` stands for Metal's global namespace, and hides CUDA's names.
#pragma once

#define __KK_METAL_FUNCTION __attribute__((always_inline)) inline

// Under a condition, g++ does not insist that a constexpr function's body could be constant.
#ifdef __KERNELKIT_CPU__
#define __KK_MAYBE_CONSTANT if (bool __kk_always = true; __kk_always)
#else
#define __KK_MAYBE_CONSTANT
#endif

namespace __kk_metal {

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;
using int8_t = signed char;
using uint8_t = uchar;
using int16_t = short;
using uint16_t = ushort;
using int32_t = int;
using uint32_t = uint;
using int64_t = long;
using uint64_t = ulong;
using size_t = ulong;
using ptrdiff_t = long;
using intptr_t = long;
using uintptr_t = ulong;

namespace metal {

using __kk_metal::uchar;
using __kk_metal::uint;
using __kk_metal::ulong;
using __kk_metal::ushort;
using __kk_metal::int8_t, __kk_metal::int16_t, __kk_metal::int32_t, __kk_metal::int64_t;
using __kk_metal::uint8_t, __kk_metal::uint16_t, __kk_metal::uint32_t, __kk_metal::uint64_t;
using __kk_metal::size_t, __kk_metal::ptrdiff_t, __kk_metal::intptr_t, __kk_metal::uintptr_t;

using ::std::initializer_list;

struct half;
struct bfloat;
template <class T, int N> struct vec;
template <class T, int N> struct packed_vec;

namespace fast {}
namespace precise {}

}  // namespace metal

}  // namespace __kk_metal
