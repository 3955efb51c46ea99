// y = 2 * x, right or wrong in the way that `flaw` names, after `delay` steps of idle work.
#include <metal_stdlib>

enum Flaw { none, half_done, makes_nan, overruns, adds, spoils_input, idle, rounds };

kernel void twice(device float* x, device float* y, constant uint& n, constant uint& flaw, constant uint& delay,
                  uint i [[thread_position_in_grid]]) {
    if (i >= n + (flaw == overruns) || flaw == idle || (flaw == half_done && i >= n / 2)) return;
    uint state = i + 1;
    for (uint step = 0; step < delay; ++step) state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    float value = state ? 2 * x[i] : 0;  // the state never becomes 0, which no compiler knows
    if (flaw == makes_nan && i == n - 1) value = NAN;
    if (flaw == rounds) value *= 1.001f;
    y[i] = flaw == adds ? y[i] + value : value;
    if (flaw == spoils_input) x[i] = 0;
}
