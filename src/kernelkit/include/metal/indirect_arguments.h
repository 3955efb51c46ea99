// The plain structs in which a kernel prepares later work for the GPU.
// Declares: MTLDispatchThreadgroupsIndirectArguments MTLStageInRegionIndirectArguments
// Declares: MTLDrawPrimitivesIndirectArguments MTLDrawIndexedPrimitivesIndirectArguments MTLDrawPatchIndirectArguments
// Declares: MTLQuadTessellationFactorsHalf MTLTriangleTessellationFactorsHalf
#pragma once

#include "half.h"

namespace __kk_metal::metal {

struct MTLDispatchThreadgroupsIndirectArguments { uint threadgroupsPerGrid[3]; };
struct MTLStageInRegionIndirectArguments { uint stageInOrigin[3], stageInSize[3]; };
struct MTLDrawPrimitivesIndirectArguments { uint vertexCount, instanceCount, vertexStart, baseInstance; };
struct MTLDrawIndexedPrimitivesIndirectArguments {
    uint indexCount, instanceCount, indexStart;
    int baseVertex;
    uint baseInstance;
};
struct MTLDrawPatchIndirectArguments { uint patchCount, instanceCount, patchStart, baseInstance; };
struct MTLQuadTessellationFactorsHalf { half edgeTessellationFactor[4], insideTessellationFactor[2]; };
struct MTLTriangleTessellationFactorsHalf { half edgeTessellationFactor[3], insideTessellationFactor; };

}  // namespace __kk_metal::metal
