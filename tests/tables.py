import io

from allocation.tables.read.reading import read_table


def parse_table(text, decimal=None):
    return read_table(io.BytesIO(text.encode()), decimal)
