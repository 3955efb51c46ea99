"""Assertions, test data and a pytest plugin for kernels."""
