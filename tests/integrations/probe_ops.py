"""Ops with the kinds of argument that `traceable` must carry: numbers as operands, axes and dtypes. For the CPU."""

import numpy as np

import kernelkit as kk
from kernelkit._tracing.traceable import traceable

calls = []


def _host(x):
    return x if isinstance(x, int | float) else kk.asarray(x).numpy()


def _deliver(values, like, out):
    calls.append(values.shape)
    out = kk.empty(values.shape, values.dtype, like=like) if out is None else out
    kk.asarray(out).copy_from(np.asarray(values))
    return out


def _broadcast(a, b):
    first, second = (getattr(x, "shape", ()) for x in (a, b))
    rank = max(len(first), len(second))
    pairs = zip((1,) * (rank - len(first)) + first, (1,) * (rank - len(second)) + second, strict=True)
    return [n if m == 1 else m for m, n in pairs], (a if hasattr(a, "dtype") else b).dtype


@traceable(_broadcast, batched=("a", "b"))
def probe_subtract(a, b, *, out=None):
    with np.errstate(all="ignore"):
        return _deliver(_host(a) - _host(b), b if isinstance(a, int | float) else a, out)


def _reduced(x, axis, dtype):
    axes = [each % len(x.shape) for each in (axis if isinstance(axis, tuple) else (axis,))]
    return [extent for at, extent in enumerate(x.shape) if at not in axes], dtype or x.dtype


@traceable(_reduced)
def probe_max(x, axis=-1, dtype=None, *, out=None):
    dtype = kk.empty(0, dtype or x.dtype, device="cpu").dtype
    with np.errstate(all="ignore"):
        return _deliver(_host(x).max(axis).astype(dtype), x, out)


@traceable(lambda x: (x.shape, "int32"))
def probe_misdeclared(x, *, out=None):
    return _deliver(_host(x), x, out)
