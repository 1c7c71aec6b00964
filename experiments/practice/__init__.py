"""Verdicts and batches on data as people collect them."""
