// Reads a buffer of zeros. Writing it would leave dirty lines, whose way out the next kernel would pay for.
kernel void sweep_cache(device uint4* zeros, uint i [[thread_position_in_grid]]) {
    const uint4 value = zeros[i];
    if (value.x | value.y | value.z | value.w) zeros[i] = uint4(0);
}
