"""Files as people save them give the clean file's cells, or a message that names the cause."""

import pytest

from allocation.tables.limits import MAX_MEGABYTES
from allocation.tables.read.reading import BLOCK, read_table
from tests.tables import parse_table

CLEAN = "arm,n,wins\nCafé,10,3\nTea,20,5\n"
CELLS = {"arm": ["Café", "Tea"], "n": ["10", "20"], "wins": ["3", "5"]}


def cells(table):
    return {column.name: column.cells() for column in table.columns}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    path = tmp_path / "results.csv"
    path.write_text(CLEAN, encoding=encoding)
    assert cells(read_table(path)) == CELLS


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (",", ";"),
        (",", "\t"),
        (",", "|"),
        (",", " , "),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "\n\n"),
        ("\n", ",\n"),
        ("5\n", "5\n,,\n,,\n"),
        ("3\n", "3,,\n  \n"),
        ("Tea", '"Tea"'),
        ("é", "e\u0301"),
    ],
)
def test_spellings_of_one_table(old, new):
    table = parse_table(CLEAN.replace(old, new))
    assert cells(table) == CELLS
    assert table.left_out == ()


@pytest.mark.parametrize("above", ["Report,,\n,,\n", "# Exported: today\n", "sep=,\n", "A,B,\n"])
def test_rows_above_the_header_are_skipped_and_counted(above):
    table = parse_table(above + CLEAN)
    assert cells(table) == CELLS
    assert table.left_out == ("1 row above the header",)


def test_rows_are_numbered_as_in_a_spreadsheet():
    assert parse_table("Report\n\narm,y\nA,1\n\nB,2\n").rows.tolist() == [4, 6]


@pytest.mark.parametrize("label", ["Total", "GRAND TOTAL", "All"])
def test_a_totals_row_is_left_out(label):
    table = parse_table(f"{CLEAN}{label},30,8\n")
    assert cells(table) == CELLS
    assert table.left_out == ("row 4, which totals the others",)


def test_an_arm_may_be_called_sum_or_total():
    assert cells(parse_table(CLEAN + "sum,15,4\n"))["arm"][-1] == "sum"
    assert cells(parse_table("arm,y\nA,1\nTotal,2\nTotal,3\n"))["y"] == ["1", "2", "3"]


def test_quotes_that_first_appear_late_in_the_file():
    table = parse_table("arm,y\n" + "A,1\n" * 3000 + '"B, the ""new"" one",2\n')
    assert table.columns[0].cells()[-1] == 'B, the "new" one'


def test_quotes_that_were_not_doubled_stay_in_place():
    table = parse_table('arm,y\n"Say "hi" now",1\n"Say ""bye""",2\n"Ask: "why?"",3\n5",4\n')
    assert table.columns[0].cells() == ['Say "hi" now', 'Say "bye"', 'Ask: "why?"', '5"']


def test_columns_are_found_whatever_their_letter_case():
    table = parse_table(",Sample Size,y,Y\nA,1,2,3\n")
    assert table.column("sample_size").cells() == ["1"]
    assert table.column("Y").cells() == ["3"]
    assert table.column("column 1").cells() == ["A"]
    with pytest.raises(ValueError, match="no column is called 'z': found 'column 1', 'Sample"):
        table.column("z")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "empty"),
        ("arm,y\n", "no data"),
        ("y\n1\n2\n", "no columns separated"),
        (CLEAN + "Milk,5\n", "row 4 has 2 cells but the header, row 1, has 3"),
        (CLEAN + "Milk,1,000,5\n", "row 4 has 4 cells"),
        (CLEAN + "Overall,30,4\n", "row 4 is labelled 'Overall' but is not the sum"),
        (CLEAN + "Total,31,9\n", "row 4 is labelled 'Total' but is not the sum"),
        ('arm,y,note\nA,1,ok\nA,2,"oops\nB,2,ok\nB,3,ok\n', "row 3 has a quote that is not closed"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ValueError, match=message):
        parse_table(text)


def test_an_oversized_file_is_refused_unread(tmp_path):
    path = tmp_path / "results.csv"
    with path.open("wb") as file:
        file.truncate(MAX_MEGABYTES * 10**6 + 1)
    with pytest.raises(ValueError, match="limit of 1,000 MB"):
        read_table(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_long_file_keeps_its_late_letters_and_its_row_numbers(tmp_path, encoding):
    path, rows = tmp_path / "results.csv", BLOCK // 2
    path.write_text("arm,y\n" + "A,1\n" * rows + "\nCafé,2\n", encoding=encoding)
    table = read_table(path)
    assert (table.columns[0].coded[0], table.rows[-1]) == (["A", "Café"], rows + 3)


@pytest.mark.parametrize("last", ["Mean,2.5,5", "Total,15,30", ",15,30"])
def test_summary_rows_under_a_column_for_each_arm(last):
    table = parse_table("who,a,b\n" + "p,1,4\nq,4,6\n" * 3 + last)
    assert table.rows.tolist() == [2, 3, 4, 5, 6, 7]
