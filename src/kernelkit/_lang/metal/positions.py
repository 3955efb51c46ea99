"""Metal's position attributes in terms of CUDA's built-in variables.

CUDA launches whole blocks, so the threads past the grid's end leave at once. Where SIMD functions are used, the
others must also fill a smaller group's warps without gaps; `_Group` in include/metal/dispatch.h sees to that.
"""

from __future__ import annotations

# `@` is an axis; an attribute that has it may be declared as a vector.
POSITIONS = {
    "thread_position_in_grid": "blockIdx.@ * blockDim.@ + {position}",
    "thread_position_in_threadgroup": "{position}",
    "threadgroup_position_in_grid": "blockIdx.@",
    "threads_per_grid": "__kk_threads_@",
    "threads_per_threadgroup": "{size}",
    "threadgroups_per_grid": "gridDim.@",
    "dispatch_threads_per_threadgroup": "blockDim.@",
    "grid_origin": "0 * blockIdx.@",
    "grid_size": "__kk_threads_@",
    "thread_index_in_threadgroup": "{index}",
    "thread_index_in_simdgroup": "{index} % 32",
    "thread_index_in_quadgroup": "{index} % 4",
    "simdgroup_index_in_threadgroup": "{index} / 32",
    "quadgroup_index_in_threadgroup": "{index} / 4",
    "simdgroups_per_threadgroup": "({count} + 31) / 32",
    "quadgroups_per_threadgroup": "({count} + 3) / 4",
    "dispatch_simdgroups_per_threadgroup": "(blockDim.x * blockDim.y * blockDim.z + 31) / 32",
    "dispatch_quadgroups_per_threadgroup": "(blockDim.x * blockDim.y * blockDim.z + 3) / 4",
    "threads_per_simdgroup": "32",
    "thread_execution_width": "32",
}
DIFFER_BY_LANE = frozenset(name for name in POSITIONS if name.startswith(("thread_pos", "thread_index", "quadgroup_")))

# For positions at program scope, which any function may read. Each thread stores the same before it reads.
GRID_HELPER = """struct __kk_grid { uint x, y, z, ragged; };
inline __kk_grid& __kk_current_grid() { __shared__ __kk_grid grid; return grid; }
"""
_GRID = "__kk_threads_x, __kk_threads_y, __kk_threads_z, __kk_ragged"
REMEMBER_GRID = f" __kk_current_grid() = {{{_GRID}}};"
RECALL_GRID = f"const auto [{_GRID}] = __kk_current_grid();"

_GROUP = "__kk_group"
_IN_WARPS = {name: f"{_GROUP}.{name}" for name in ("index", "count")}
_IN_WARPS |= {name: f"{_GROUP}.{name}.@" for name in ("position", "size")}
_IN_PLACE = {
    "position": "threadIdx.@",
    "size": "__kk_size_@",
    "index": "(threadIdx.x + __kk_size_x * (threadIdx.y + __kk_size_y * threadIdx.z))",
    "count": "__kk_size_x * __kk_size_y * __kk_size_z",
}
_IS_SURPLUS = "blockIdx.@ * blockDim.@ + threadIdx.@ >= __kk_threads_@"
_REST = "__kk_threads_@ - blockIdx.@ * blockDim.@"
_SIZE = f"const unsigned __kk_size_@ = {_REST} < blockDim.@ ? {_REST} : blockDim.@;"


def _along_axes(text: str) -> list[str]:
    return [text.replace("@", axis) for axis in "xyz"] if "@" in text else [text]


def components(attribute: str, in_warps: bool) -> list[str]:
    """An expression for each axis, or one alone."""
    return _along_axes(POSITIONS[attribute].format_map(_IN_WARPS if in_warps else _IN_PLACE))


def places_in_group(attributes: list[str], in_warps: bool) -> list[str]:
    """The statements that `components` builds on."""
    if in_warps:
        return [f"const _Group {_GROUP}({{__kk_threads_x, __kk_threads_y, __kk_threads_z}}, __kk_ragged);"]
    needs_sizes = any("__kk_size_" in each for name in attributes for each in components(name, False))
    return _along_axes(_SIZE) if needs_sizes else []


def preamble(attributes: list[str], axes: int, in_warps: bool) -> list[str]:
    """The statements that a kernel starts with. Its position along the first `axes` axes is computed anyway."""
    if in_warps:
        return [*places_in_group(attributes, in_warps), f"if ({_GROUP}.is_surplus) return;"]
    tests = [f"({test})" for test in _along_axes(_IS_SURPLUS)]
    guard = " | ".join(tests[:axes]) + f" || (__kk_ragged >= {1 << axes} && {' | '.join(tests[axes:])})" * (axes < 3)
    return [f"if ({guard}) return;", *places_in_group(attributes, in_warps)]
