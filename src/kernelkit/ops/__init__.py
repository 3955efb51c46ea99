"""Built-in kernels, for arrays of any library on any device."""
