"""Checks and unit conversions for atomistic systems."""
