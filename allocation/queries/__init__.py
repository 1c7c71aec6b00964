"""The questions about some means, and their pitfalls as data."""
