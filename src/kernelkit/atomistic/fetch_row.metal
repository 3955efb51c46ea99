// Copies one row of a table for an error message, a byte for each thread. The offset and the stride are in bytes.
#include <metal_stdlib>

kernel void fetch_row(const device uchar* table, constant long& offset, constant long& stride, constant uint& itemsize,
                      device uchar* row, uint i [[thread_position_in_grid]]) {
    row[i] = table[offset + long(i / itemsize) * stride + long(i % itemsize)];
}
