"""Kernels, arguments, arrays and the cache, each written once for all back ends."""
