"""Users' tables: the one reader behind every command, and the writer of results."""

from phasenet.tables.reader import read_bag_values, read_table
from phasenet.tables.sheet import ReadOptions
from phasenet.tables.table import Columns, Table
from phasenet.tables.writer import write_table

__all__ = ["Columns", "ReadOptions", "Table", "read_bag_values", "read_table", "write_table"]
