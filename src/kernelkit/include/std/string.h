// memcpy and memset are built in, and CUDA has no other string functions.
#pragma once

#include "stddef.h"
