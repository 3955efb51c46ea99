// Sets `doubt` unless every element is surely close to the wanted one. The host then makes the real comparison.
#include <metal_stdlib>

enum Format { as_bits, as_float, as_halves, as_bfloats };

// False for a NaN or an infinity on either side.
bool is_close(float got, float want, float rtol, float atol) {
    return metal::abs(got - want) < atol + rtol * metal::abs(want);
}

float widen(uint narrow, uint format) {
    return format == as_bfloats ? as_type<float>(narrow << 16) : float(as_type<half>(ushort(narrow)));
}

bool are_close(uint got, uint want, uint format, float rtol, float atol) {
    if (format == as_bits) return false;
    if (format == as_float) return is_close(as_type<float>(got), as_type<float>(want), rtol, atol);
    for (uint shift = 0; shift < 32; shift += 16) {
        const uint ours = got >> shift & 0xffff, theirs = want >> shift & 0xffff;
        if (ours != theirs && !is_close(widen(ours, format), widen(theirs, format), rtol, atol)) return false;
    }
    return true;
}

kernel void screen(const device uint* got, const device uint* want, constant ulong& words, constant uint& format,
                   constant float& rtol, constant float& atol, device uint* doubt,
                   uint start [[thread_position_in_grid]], uint threads [[threads_per_grid]]) {
    for (ulong i = start; i < words; i += threads)
        if (got[i] != want[i] && !are_close(got[i], want[i], format, rtol, atol)) *doubt = 1;
}
