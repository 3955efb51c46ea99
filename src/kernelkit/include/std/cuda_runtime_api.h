// The runtime's host API is of no use in a kernel.
#pragma once

#include "limits.h"
#include "stddef.h"

#ifndef CUDART_VERSION
#define CUDART_VERSION 13000
#endif
