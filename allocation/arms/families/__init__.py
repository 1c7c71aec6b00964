"""A file for each family of arms, with all that is particular to it."""
