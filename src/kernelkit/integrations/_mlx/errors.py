"""kernelkit's errors, each also of the class that MLX raises in its place."""

from kernelkit import errors


class ArgumentError(errors.ArgumentError, ValueError):
    pass


class LaunchError(errors.LaunchError, ValueError):
    pass


class CompileError(errors.CompileError, RuntimeError):
    pass


class UnsupportedError(errors.UnsupportedError, ValueError):
    pass
