"""Assertions, test data and a pytest plugin for kernels."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__all__ = ["assert_close", "assert_exact", "assert_parity", "pattern"]

if _TYPE_CHECKING:
    from kernelkit.testing._assertions import assert_close, assert_exact
    from kernelkit.testing._parity import assert_parity
    from kernelkit.testing._pattern import pattern
else:
    _MODULES = {
        "assert_close": "_assertions",
        "assert_exact": "_assertions",
        "assert_parity": "_parity",
        "pattern": "_pattern",
    }

    def __getattr__(name: str) -> object:
        """Every pytest run loads the plugin, and so this package. It should not pay for NumPy."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
