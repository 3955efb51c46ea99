"""NVIDIA GPUs, through NVRTC and the driver.

Both are called through ctypes: importing NVIDIA's Python bindings takes longer than a warm start may.
"""
