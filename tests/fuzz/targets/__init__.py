"""What atheris and the seeded tests both run. Each module has the same three functions:

`seeds()` gives well-formed inputs, and `mutate(data, generator)` a neighbour of an input.
`check(data, folder)` says whether the input was accepted, and raises if it was mishandled. `folder` is for its files.
"""

NAMES = ("preprocessor", "translator", "units", "cache", "tuning")
