"""Lets PyTorch and JAX trace functions that launch kernels.

A module named for a library, `torch_*` or `jax_*`, is imported only once the user has imported that library.
"""
