"""From a results file to a summary of each arm.

    read_table  ->  Table  ->  choose_columns  ->  summarise  ->  Summary  ->  Family.model

Input that could be misread raises a ValueError whose one line names the cause.
"""

from allocation.tables.columns import Columns, choose_columns
from allocation.tables.families import Family
from allocation.tables.reading import parse_table, read_table
from allocation.tables.summary import Summary, summarise
from allocation.tables.table import Column, DecimalMark, Table

__all__ = [
    "Column",
    "Columns",
    "DecimalMark",
    "Family",
    "Summary",
    "Table",
    "choose_columns",
    "parse_table",
    "read_table",
    "summarise",
]
