"""CUDA source on the CPU, through the host's C++ compiler."""
