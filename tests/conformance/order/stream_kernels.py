import numpy as np

import kernelkit as kk

add = kk.kernel("""
kernel void add(const device int* x, device int* y, uint i [[thread_position_in_grid]]) { y[i] += x[i]; }""")
step = kk.kernel("""
kernel void step(device uint* x, constant uint& term, uint i [[thread_position_in_grid]]) {
    x[i] = 3 * x[i] + term;
}""")
busy = kk.kernel("""
kernel void busy(device uint* x, constant uint& rounds, uint i [[thread_position_in_grid]]) {
    uint value = x[i];
    for (uint n = 0; n < rounds; ++n) value = (value ^ value >> 7) * 2654435761u + 1;
    x[i] = value;
}""")
# A GPU gives up after ten seconds or so, so that a failed test ends.
wait_at_gate = kk.kernel("""
__global__ void wait_at_gate(const volatile int* is_open) {
#ifdef __KERNELKIT_CPU__
    while (!*is_open) {}
#else
    for (long long start = clock64(); !*is_open && clock64() - start < 20000000000;) {}
#endif
}""")


def on(device, *values):
    return kk.asarray(np.array(values, np.int32), device)


def stepped(terms, start=0):
    for term in terms:
        start = (3 * start + term) % 2**32
    return start
