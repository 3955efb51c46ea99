"""A cubin, loaded."""

from __future__ import annotations

import weakref
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from kernelkit import _native
from kernelkit._backends import base
from kernelkit._backends.cuda.clusters import clusters_of
from kernelkit._backends.cuda.context import Context

_MAX_THREADS, _STATIC_SHARED_BYTES, _MAX_DYNAMIC_SHARED_BYTES = 0, 1, 8


def _unload(context: Context, handle: int, has_variables: bool) -> None:
    # Its own launches keep a module alive, but other kernels may have its variables as arguments.
    if has_variables:
        context.release("cuCtxSynchronize")
    context.release("cuModuleUnload", handle)


class CudaModule(base.Module):
    def __init__(self, context: Context, artifact: base.Artifact, limits: base.Limits, has_clusters: bool) -> None:
        self._context = context
        self._limits = limits
        self._has_clusters = has_clusters
        self._handle = context.get(c_void_p, "cuModuleLoadData", artifact.binary)
        weakref.finalize(self, _unload, context, self._handle, bool(artifact.variables)).atexit = False

    def function(self, kernel: base.CompiledKernel, name: str) -> base.Function:
        driver = self._context.driver
        with self._context.current():
            handle = driver.get(c_void_p, "cuModuleGetFunction", self._handle, kernel.symbol.encode())
            dynamic = self._limits.max_shared_bytes - driver.get(
                c_int, "cuFuncGetAttribute", _STATIC_SHARED_BYTES, handle
            )
            # Only a permission: a launch still takes just the shared memory that it asks for.
            driver.call("cuFuncSetAttribute", handle, _MAX_DYNAMIC_SHARED_BYTES, dynamic)
            threads = driver.get(c_int, "cuFuncGetAttribute", _MAX_THREADS, handle)
            counts_clusters = bool(kernel.details and kernel.details["grid_counts_clusters"])
            clusters = clusters_of(self._context, handle, threads, counts_clusters) if self._has_clusters else None
        return base.Function(_native.CudaFunction(self, handle, name), threads, dynamic, clusters=clusters)

    def variable(self, variable: base.CompiledVariable) -> base.Allocation:
        arguments = byref(c_size_t()), self._handle, variable.symbol.encode()
        return base.Allocation(self, self._context.get(c_uint64, "cuModuleGetGlobal_v2", *arguments), _native.Usage())
