"""Measures kernelkit beside its peers; see docs/performance.md."""
