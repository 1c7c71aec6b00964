"""A small published experiment, for trying the command without a file."""

import io

from allocation.tables.families import Family

EXAMPLE_FAMILY = Family.GAUSSIAN_UNKNOWN_SD
SOURCE = (
    "grams that chicks weighed after six weeks on each feed (Biometrika 35, 214, 1948; "
    "summarised from R's data set chickwts)"
)

TABLE = """\
feed,n,mean,sd
casein,12,323.58,64.43
horsebean,10,160.20,38.63
linseed,12,218.75,52.24
meatmeal,11,276.91,64.90
soybean,14,246.43,54.13
sunflower,12,328.92,48.84
"""


def example_file() -> io.BytesIO:
    file = io.BytesIO(TABLE.encode())
    file.name = SOURCE
    return file
