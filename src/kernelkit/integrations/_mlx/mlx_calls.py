"""Calls whose outputs are MLX arrays. MLX runs those on an Apple GPU; the others run here, on NumPy views."""

from __future__ import annotations

import sys
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from kernelkit._backends.base import DLPACK_METAL
from kernelkit._runtime import devices, dtypes, scope
from kernelkit._runtime.layout import read_shape
from kernelkit.integrations._mlx.call import Call
from kernelkit.integrations._mlx.definition import Definition
from kernelkit.integrations._mlx.errors import UnsupportedError
from kernelkit.integrations._mlx.libraries import is_mlx, library_of
from kernelkit.integrations._mlx.runner import Runner
from kernelkit.integrations._mlx.values import CODES, read_list, read_template, type_of

mx: Any = sys.modules["mlx.core"]


def _array(value: Any) -> Any:
    return value if isinstance(value, mx.array) else value.__mlx_array__()


def _dtype(type_: str) -> Any:
    name = dtypes.name_of(CODES[type_])
    return getattr(mx, "bool_" if name == "bool" else name)


def _as_numpy(array: Any) -> Any:
    """Without a copy. Unlike DLPack, this gives host memory on a Mac too."""
    if array.dtype == mx.bfloat16:
        return np.asarray(array.view(mx.uint16)).view(dtypes.numpy_dtype(CODES["bfloat16_t"]))
    return np.asarray(array)


def _from_numpy(array: Any) -> Any:
    if type_of(array.dtype) == "bfloat16_t":
        return mx.array(array.view(np.uint16)).view(mx.bfloat16)
    return mx.array(array)


def untraced(value: Any) -> Any:
    """For an array whose results leave MLX, and so would take their gradient with them."""
    try:
        # MLX has no way to ask whether an array is being traced, but it refuses this for one that is.
        mx.async_eval(mx.stop_gradient(_array(value)))
    except ValueError:
        advice = "make an MLX array the first array among the inputs"
        raise UnsupportedError(f"MLX is tracing this array, but the outputs would not be MLX's; {advice}") from None
    return _as_numpy(_array(value))


def _is_on_apple_gpu(array: Any) -> bool:
    # Not mx.metal.is_available(), which is what gets replaced to make a package use its kernels elsewhere.
    return bool(array.__dlpack_device__()[0] == DLPACK_METAL)


@lru_cache(maxsize=1024)
def _own_kernel_of_mlx(definition: Definition) -> Any:
    arguments = definition._asdict()
    arguments.update(input_names=list(definition.input_names), output_names=list(definition.output_names))
    if (mode := arguments.pop("math_mode")) != "safe":  # older releases have no such argument
        arguments["compile_options"] = {"math_mode": mode}
    return mx.fast.metal_kernel(**arguments)


def _run_by_mlx(definition: Definition, call: Call) -> list[Any]:
    arguments = call._asdict()
    del arguments["device"]
    template = read_template(call.template or ())
    arguments.update(
        inputs=[mx.array(read_list(each)) if isinstance(each, list | tuple) else each for each in call.inputs],
        output_shapes=list(map(read_shape, call.output_shapes)),
        output_dtypes=[_dtype(type_of(each)) for each in call.output_dtypes],
        template=[
            (name, _dtype(text) if kind == "typename" else text == "true" if kind == "bool" else int(text))
            for kind, name, text in template
        ],
    )
    return list(_own_kernel_of_mlx(definition)(**arguments))


def _without_gradient(name: str, outputs: list[Any], inputs: list[Any]) -> list[Any]:
    """Ties the outputs to the inputs in MLX's graph. Otherwise they would be constants, with a gradient of zero."""

    def refuse(*_: object) -> NoReturn:
        advice = "call it inside an mx.custom_function that defines one"
        raise UnsupportedError(f"metal_kernel {name!r} has no derivative; {advice}")

    tied = mx.custom_function(lambda *_: outputs)
    tied.vjp(refuse)
    tied.jvp(refuse)
    return list(tied(*inputs))


def _run_eagerly(runner: Runner, call: Call) -> list[Any]:
    own = {place: _array(value) for place, value in enumerate(call.inputs) if is_mlx(type(value))}
    try:
        mx.eval(*own.values())
    except ValueError as error:
        if "transformation" not in str(error):
            raise
        raise UnsupportedError("it runs at once on this device, so mx.compile and mx.vmap cannot trace it") from None
    inputs = [_as_numpy(own[place]) if place in own else value for place, value in enumerate(call.inputs)]
    library = library_of(np.ndarray)
    assert library is not None
    results = runner.run(call._replace(inputs=inputs), library, None)
    if hasattr(call.stream, "synchronize"):
        call.stream.synchronize()
    scope.wait_for_stream()
    outputs = list(map(_from_numpy, results))
    return _without_gradient(runner.definition.name, outputs, list(own.values())) if own else outputs


def run(runner: Runner, call: Call, first: Any) -> list[Any]:
    if _is_on_apple_gpu(_array(first)):
        is_replaced = str(getattr(mx.fast.metal_kernel, "__module__", "")).startswith("kernelkit.")
        if call.device is None and is_replaced:
            return _run_eagerly(runner, call._replace(device="metal"))
        if not is_replaced and (call.device is None or devices.device(call.device).kind == "metal"):
            return _run_by_mlx(runner.definition, call)
    return _run_eagerly(runner, call)
