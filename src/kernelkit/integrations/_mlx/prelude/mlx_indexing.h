// From an element's number in row order, or from its position, to its offset in a strided array.
#pragma once

template <typename Index = int64_t>
inline Index elem_to_loc(Index number, constant const int* shape, constant const int64_t* strides, int ndim) {
    Index offset = 0;
    for (int axis = ndim; axis-- > 0 && number > 0; number /= shape[axis])
        offset += number % shape[axis] * Index(strides[axis]);
    return offset;
}

// x is the last axis, y the one before it, and z counts through all the others.
template <typename Index = int64_t>
inline Index elem_to_loc(uint3 position, constant const int* shape, constant const int64_t* strides, int ndim) {
    Index offset = Index(position.x) * Index(strides[ndim - 1]) + Index(position.y) * Index(strides[ndim - 2]);
    uint rest = position.z;
    for (int axis = ndim - 2; axis-- > 0; rest /= shape[axis])
        offset += Index(rest % shape[axis]) * Index(strides[axis]);
    return offset;
}

template <typename Index = int64_t> inline Index elem_to_loc_1(uint position, constant const int64_t& stride) {
    return Index(position) * Index(stride);
}

template <typename Index = int64_t> inline Index elem_to_loc_2(uint2 position, constant const int64_t* strides) {
    return Index(position.y) * Index(strides[0]) + Index(position.x) * Index(strides[1]);
}

template <typename Index = int64_t> inline Index elem_to_loc_3(uint3 position, constant const int64_t* strides) {
    return Index(position.z) * Index(strides[0]) + elem_to_loc_2<Index>(uint2(position.x, position.y), strides + 1);
}

// In two or three arrays of one shape.
template <typename Index = int64_t>
inline vec<Index, 2> elem_to_loc_2_nd(uint3 position, constant const int* shape, constant const int64_t* a,
                                      constant const int64_t* b, int ndim) {
    return vec<Index, 2>(elem_to_loc<Index>(position, shape, a, ndim), elem_to_loc<Index>(position, shape, b, ndim));
}

template <typename Index = int64_t>
inline vec<Index, 3> elem_to_loc_3_nd(uint3 position, constant const int* shape, constant const int64_t* a,
                                      constant const int64_t* b, constant const int64_t* c, int ndim) {
    return vec<Index, 3>(elem_to_loc_2_nd<Index>(position, shape, a, b, ndim),
                         elem_to_loc<Index>(position, shape, c, ndim));
}

// Walks an array in row order. It divides only at the end of a row; if not `General`, the array has one axis.
template <int Axes, typename Offset = size_t, bool General = true> struct LoopedElemToLoc {
    int dim;
    int index = 0;  // in the row
    int64_t row = 0;
    Offset offset = 0;

    LoopedElemToLoc(int ndim) thread : dim(Axes == 1 && !General ? 1 : ndim) {}

    void next(int count, constant const int* shape, constant const int64_t* strides) thread {
        if (dim == 0) return;
        index += count;
        offset += Offset(count) * Offset(strides[dim - 1]);
        if (dim == 1 || index < shape[dim - 1]) return;
        row += index / shape[dim - 1];
        index %= shape[dim - 1];
        offset = Offset(elem_to_loc<int64_t>(row, shape, strides, dim - 1) + index * strides[dim - 1]);
    }
    void next(constant const int* shape, constant const int64_t* strides) thread { next(1, shape, strides); }
    Offset location() thread { return offset; }
};
