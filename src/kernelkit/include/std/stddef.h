// size_t, ptrdiff_t and NULL are built in.
#pragma once

struct alignas(16) __kk_max_align { long long __words[2]; };
typedef __kk_max_align max_align_t;

// libcu++ has a definition too, which is not a constant expression.
#undef offsetof
#ifndef __KERNELKIT_CPU__
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#else
#define offsetof(type, member) __builtin_offsetof(type, member)
#endif
