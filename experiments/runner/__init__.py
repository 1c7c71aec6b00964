"""The machinery behind ``python -m experiments``."""
