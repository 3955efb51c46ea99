"""Bridges to other libraries. Import each by its own name; none imports its library."""


def __getattr__(name: str) -> object:
    """Each is imported when it is first used."""
    if name not in ("jax", "mlx", "torch", "transformers"):
        raise AttributeError(f"module '{__name__}' has no attribute {name!r}")
    return __import__(f"{__name__}.{name}", fromlist=["_"])
