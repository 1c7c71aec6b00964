"""Pitfalls for independent arms: one form serves every family and query."""
