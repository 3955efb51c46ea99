"""Copies of arguments, and the comparison of results: what the tuner and the assertions have in common."""
