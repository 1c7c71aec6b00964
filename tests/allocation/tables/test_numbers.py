from math import nan

import numpy as np
import pyarrow as pa
import pytest

from allocation.tables.read.numbers import read_numbers
from allocation.tables.read.table import Column, DecimalMark, Table


def read(cells, separator=",", decimal=None, counts=False):
    column = Column("y", pa.chunked_array([cells[:1], cells[1:]]), np.arange(2, len(cells) + 2))
    return read_numbers(Table((column,), separator, decimal), column, counts=counts).tolist()


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234", "-.5", "1E-3", "−2"], {}, [1.234, -0.5, 0.001, -2]),
        (["1,234", "12,5"], {"separator": ";"}, [1.234, 12.5]),
        (["1.234", "1.234,5"], {"separator": ";"}, [1234, 1234.5]),
        (["1,234", "1,234.5"], {}, [1234, 1234.5]),
        (["1\u202f234,5"], {"separator": ";"}, [1234.5]),
        (["1,234", "7.0"], {"counts": True}, [1234, 7]),
        (["1,234"], {"counts": True}, [1234]),
        (["1.234"], {"separator": ";", "decimal": DecimalMark.COMMA}, [1234]),
        (["1.234", "7"], {"separator": ";", "counts": True}, [1234, 7]),
        (["1", "", "12"], {}, [1, nan, 12]),
        (["12%", "7.5 %"], {}, [0.12, 0.075]),
        (["TRUE", "false", "Yes", "no", "1"], {}, [1, 0, 1, 0, 1]),
        (["", "NA", "n/a", "NaN", "0"], {}, [nan, nan, nan, nan, 0]),
    ],
)
def test_values(cells, options, expected):
    assert read(cells, **options) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1", "about 2"], {}, "'about 2' is not a number"),
        (["1", "inf"], {}, "'inf' is not a number"),
        (["1", "1_000"], {}, "'1_000' is not a number"),
        (["1", "1e999"], {}, "'1e999' is too large"),
        (["1", "1,234"], {}, "'1,234' could be 1234 or 1.234: pass --decimal"),
        (["1", "1.234"], {"separator": ";"}, "'1.234' could be 1.234 or 1234"),
        (["1.5", "2,5"], {}, "'2,5' does not fit the column's decimal point"),
        (["5%", "5"], {}, "'5' and '5%' are not both percentages"),
        (["1", "-1"], {"counts": True}, "'-1' is not a count"),
        (["1", "2.5"], {"counts": True}, "'2.5' is not a count"),
    ],
)
def test_refusals_name_the_row_and_column(cells, options, message):
    with pytest.raises(ValueError, match=f"row 3, column 'y': {message}"):
        read(cells, **options)
