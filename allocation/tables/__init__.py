"""From a results file to a summary of each arm.

    read_table  ->  Table  ->  choose_shape  ->  Shape.summarise  ->  Summary

Input that could be misread raises a ValueError whose one line names the cause. The readers load
Arrow, so they are imported from their own modules, when a table is at hand.
"""

from allocation.tables.families import Family

__all__ = ["Family"]
