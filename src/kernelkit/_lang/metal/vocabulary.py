"""Metal's words: its own, those that it forbids, and those of its standard library."""

from __future__ import annotations

import re
from functools import cache

from kernelkit._lang.includes import INCLUDE_DIRECTORY

NAMESPACE = "__kk_metal"
SPACES = frozenset({"device", "constant", "thread", "threadgroup"})
FORBIDDEN = {
    **dict.fromkeys(("double", "double2", "double3", "double4"), "Metal has no double; use float"),
    "long": "Metal has no long long; its long has 64 bits",
    **{word: f"Metal has no {word}" for word in ("goto", "new", "delete", "virtual", "throw", "try", "typeid")},
    **{word: f"Metal has no {word}" for word in ("dynamic_cast", "thread_local")},
    **{word: f"{word} is CUDA, not Metal" for word in ("__global__", "__device__", "__shared__", "__constant__")},
    **dict.fromkeys(("#", "##", "@", "`", "\\"), "this character belongs to no token of Metal"),
}
_INTEGERS = {"char": "int8", "short": "int16", "int": "int32", "long": "int64"}
SCALARS = {"bool": "bool", "half": "float16", "bfloat": "bfloat16", "float": "float32", **_INTEGERS}
SCALARS |= {f"u{name}": f"u{element}" for name, element in _INTEGERS.items()}
SCALAR_BYTES = {name: int(element.lstrip("uintbfloa") or 8) // 8 for name, element in SCALARS.items()}
OTHER_SPELLINGS = {
    **{f"{element}_t": name for name, element in SCALARS.items() if "int" in element},
    **{f"unsigned {name}": f"u{name}" for name in ("char", "short", "int", "long")},
    "unsigned": "uint",
    "signed char": "char",
    "size_t": "ulong",
    "ptrdiff_t": "long",
}

_CUDA_SPELLINGS = {
    "__half": "half",
    "__nv_bfloat16": "bfloat",
    "signed char": "int8_t",
    "unsigned char": "uchar",
    "unsigned short": "ushort",
    "unsigned int": "uint",
    "long long": "long",
    "unsigned long long": "ulong",
}

# CUDA declares these everywhere. They get a prefix, so that Metal source can neither use nor clash with them.
RENAMED = "__kk_own_"
CUDA_NAMES = frozenset(
    """threadIdx blockIdx blockDim gridDim warpSize dim3 __syncthreads __syncwarp __threadfence __activemask
    __shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync __ballot_sync __ldg __expf __logf __fdividef
    atomicAdd atomicSub atomicMin atomicMax atomicCAS atomicExch atomicAnd atomicOr atomicXor printf malloc free
    memcpy memset clock std erf erfc erfinv log1p expm1 cbrt hypot lgamma tgamma remainder nearbyint isinff
    expf exp2f logf log2f sinf cosf tanf tanhf sqrtf rsqrtf powf fabsf fmaf fminf fmaxf floorf ceilf erff
    make_float2 make_float3 make_float4 make_int2 make_int3 make_int4 make_uint2 make_uint3 make_uint4""".split()  # noqa: SIM905
)

_ALSO_IN_METAL = tuple(
    f"__{start}"
    for start in """builtin_ metal_ kk attribute restrict is_ has_ typeof func underlying_type alignof inline remove_
    elements null""".split()  # noqa: SIM905
)

_TEMPLATES = frozenset(
    """vec packed_vec matrix array atomic _atomic as_type numeric_limits uniform simdgroup_matrix enable_if
    conditional conjunction disjunction negation integral_constant bool_constant declval decay extent rank
    common_type vec_elements underlying_type alignment_of tensor""".split()  # noqa: SIM905
)
_RAY_TRACERS = ("intersector", "intersection_query", "acceleration_structure")
_RAY_TRACING_TYPES = ("primitive_acceleration_structure", "instance_acceleration_structure")
_COMMAND_TYPES = {"command_buffer", "render_command", "compute_command"}
_COMMAND_TYPES |= {"render_pipeline_state", "compute_pipeline_state"}
_TEMPLATE_PREFIXES = ("is_", "__is_", "remove_", "add_", "make_", "simd_", "quad_", "texture", "depth")


def in_metal(text: str) -> str:
    """For a dtype or a number that has been spelled for CUDA."""
    text = ", ".join(_CUDA_SPELLINGS.get(part, part) for part in text.split(", "))
    return text.removeprefix("double") if text.startswith("double(") else text


def in_translation(name: str) -> str:
    is_intrinsic = name.startswith("__") and name[2:3].islower() and not name.startswith(_ALSO_IN_METAL)
    return RENAMED + name if name in CUDA_NAMES or is_intrinsic else name


def as_written(text: str) -> str:
    """A compiler's words about a translation, in the source's own names."""
    text = text.replace(f"::{NAMESPACE}::", "").replace(f"{NAMESPACE}::", "").replace(RENAMED, "")
    return re.sub(r"__kk_(\w+)_\d+<__kk_identity>", r"\1", text)  # see anonymous.py


def is_standard_template(name: str) -> bool:
    bare = name.removesuffix("_t").removesuffix("_v")
    if bare in _TEMPLATES or name.endswith("_cast") or name == "void_t":
        return True
    return name.startswith(_TEMPLATE_PREFIXES) and (name in standard_names() or refused_feature(name, "<") is not None)


def refused_feature(name: str, following: str) -> str | None:
    """The part of Metal that a name belongs to, if it is one that has no translation."""
    kind = name.removeprefix("texture").removeprefix("depth")
    if following == "<" and kind != name and kind.startswith(("1d", "2d", "3d", "cube", "_buffer")):
        return f"textures ({name})"
    is_type = following.isidentifier() or following in ("(", "&")
    if (name == "sampler" and is_type) or (name, following) == ("access", "::"):
        return f"textures ({name})"
    if following == "(" and name in ("dfdx", "dfdy", "fwidth", "discard_fragment"):
        return f"fragment functions ({name})"
    if (name, following) in (("tensor", "<"), ("mpp", "::"), ("dextents", "<"), ("cooperative_tensor", "<")):
        return f"Metal 4 tensors ({name})"
    if (name, following) in (("raytracing", "::"), ("raytracing", ";")) or (name in _RAY_TRACERS and following == "<"):
        return "ray tracing"
    if (name in _RAY_TRACING_TYPES and is_type) or (name == "ray" and following.isidentifier()):
        return f"ray tracing ({name})"
    if name in _COMMAND_TYPES and following.isidentifier():
        return f"indirect command buffers ({name})"
    if following == "<" and name in ("imageblock", "visible_function_table", "intersection_function_table"):
        return name
    if name in ("ext_vector_type", "vector_size"):
        return f"the attribute {name}; use vec<T, N>"
    return f"logging ({name})" if name in ("os_log", "os_log_default") else None


@cache
def standard_names() -> dict[str, list[str]]:
    """The headers that declare each name. Each header lists its own in its opening comment."""
    names: dict[str, list[str]] = {}
    for path in sorted((INCLUDE_DIRECTORY / "metal").glob("*.h")):
        for line in path.read_text().partition("#pragma once")[0].splitlines():
            for name in line.removeprefix("// Declares:").split() if line.startswith("// Declares:") else ():
                names.setdefault(name, []).append(f"metal/{path.name}")
    return names
