// Makes the results of ops in another library, with no Python frame.
#pragma once

#include "view.h"

namespace kk {

// Whether the array has just been made, by a library whose memory is reused in the order of this CUDA stream.
// Work on that stream need not keep it alive, and so leaves its memory free for the next result. True once at most.
bool take_if_fresh(const View& view, void* stream);

void bind_creators(nb::module_& module);

}  // namespace kk
