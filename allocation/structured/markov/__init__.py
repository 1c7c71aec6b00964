"""Markov chains and decision processes."""
