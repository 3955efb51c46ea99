"""A patched layer's forward: putting it in, taking it out, and choosing for each call whose code runs."""

from __future__ import annotations

import logging
import sys
import weakref
from typing import Any

from kernelkit.errors import UnsupportedError
from kernelkit.integrations._transformers import families
from kernelkit.integrations._transformers.rebinding import rebound

_log = logging.getLogger("kernelkit")
_PACKING = ("cu_seq_lens_q", "cu_seqlens", "seq_idx")


class Forward:
    """Stands in one layer's own dictionary, in front of the method of its class."""

    def __init__(self, layer: Any) -> None:
        families.check_version()  # a pickled model may be loaded under another
        family = families.family_of(layer)
        self._original = type(layer).forward
        patched = family and rebound(self._original, family.stand_ins)
        if not patched:
            raise UnsupportedError(f"the forward of {type(layer).__name__} is not the one that transformers ships")
        self._patched = patched
        self._layer = weakref.ref(layer)  # with a cycle, `del model` would not free the weights
        self._logged: set[str] = set()
        self.__code__ = self._original.__code__  # torch.export reads that of the outermost forward

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the model gets a forward that uses the copy's weights."""
        return Forward, (self._layer(),)

    def __call__(self, hidden_states: Any, *args: Any, **kwargs: Any) -> Any:
        layer = self._layer()
        # Asked first, since the compiler would have to trace all that follows.
        if sys.modules["torch"].compiler.is_compiling():
            return self._original(layer, hidden_states, *args, **kwargs)
        reason = _obstacle(hidden_states, kwargs)
        if reason and reason not in self._logged:
            self._logged.add(reason)
            _log.info("%s runs the code of transformers: %s", type(layer).__name__, reason)
        return (self._original if reason else self._patched)(layer, hidden_states, *args, **kwargs)

    def install(self) -> None:
        layer = self._layer()
        vars(layer)[_slot(layer)] = self


def prepare(name: str, layer: Any) -> Forward:
    """Changes nothing, so that a refusal for one layer leaves all as they were."""
    present = vars(layer).get(_slot(layer))
    if present is None or isinstance(present, Forward) or present == type(layer).forward.__get__(layer):
        return Forward(layer)
    raise UnsupportedError(f"something else has replaced the forward of {name or type(layer).__name__}")


def remove(layer: Any) -> None:
    attributes = vars(layer)
    if isinstance(attributes.get("forward"), Forward):
        del attributes["forward"]
    elif isinstance(attributes.get("_old_forward"), Forward):
        attributes["_old_forward"] = type(layer).forward.__get__(layer)


def _slot(layer: Any) -> str:
    """With a device map, `forward` is accelerate's hook, which moves the data and then calls `_old_forward`."""
    return "_old_forward" if "_old_forward" in vars(layer) else "forward"


def _obstacle(x: Any, kwargs: dict[str, Any]) -> str | None:
    """Why the ops cannot serve this call."""
    torch = sys.modules["torch"]
    # Forward-mode derivatives flow under no_grad too.
    if torch.is_grad_enabled() or torch.autograd.forward_ad._current_level >= 0:
        return "gradients are on"
    if torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return "the call is being traced or transformed"
    if type(x) not in (torch.Tensor, torch.nn.Parameter):
        return f"the input is a {type(x).__name__}"
    if x.dtype not in (torch.float32, torch.bfloat16, torch.float16):
        return f"the input is {x.dtype}"
    if not (x.is_cpu or (x.is_cuda and not torch.version.hip)):
        return f"the input is on {x.device}"
    if any(kwargs.get(name) is not None for name in _PACKING):
        return "the sequences are packed"
    return None
