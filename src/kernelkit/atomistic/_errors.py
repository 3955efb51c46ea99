import kernelkit as kk


class ValidationError(kk.Error, ValueError):
    """A system, a pair list or a unit is not what it must be."""

    __module__ = "kernelkit.atomistic"


class MalformedInput(ValidationError, kk.ArgumentError):
    """A wrong shape, dtype or device makes a system invalid, and is also what every op calls an ArgumentError."""
