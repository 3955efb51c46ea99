// The device API is built in, and the host API is of no use in a kernel. What is left is the C headers
// that NVIDIA's file brings in under nvcc.
#pragma once

#include "cuda_runtime_api.h"
#include "math.h"
#include "stdlib.h"
#include "string.h"
