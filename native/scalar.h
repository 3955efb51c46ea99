#pragma once

#include "view.h"

namespace kk {

enum class SlotKind { pointer, raw, boolean, signed_integer, unsigned_integer, floating, bfloat, tensor_map };

// Converts a number to a C type of `size` bytes. Returns null, or the reason for refusing it.
const char* pack_scalar(const Argument& argument, SlotKind kind, unsigned size, char* out);

}  // namespace kk
