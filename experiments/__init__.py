"""Checks, benchmarks and figures that use only the public names: ``python -m experiments NAME``."""
