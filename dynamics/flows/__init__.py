"""Sampling rules as ODEs on the simplex, and their diagnostics."""
