"""kk.autotune: search, checking, timing and stored results."""
