// Makes a kk.Array from the memory of a dropped one of its shape and dtype, with no Python frame or driver call.
#pragma once

#include "view.h"

namespace kk {

// For the destructor of a Buffer that has a recycler.
void recycle(Buffer& dropped);

void bind_recyclers(nb::module_& module);

}  // namespace kk
