// malloc, free and abs are built in. As with glibc, this brings in uint and its like.
#pragma once

#include "stddef.h"
#include "sys/types.h"

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
