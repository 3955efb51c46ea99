// printf is built in, and a kernel has no other input or output.
#pragma once

#include "stddef.h"
