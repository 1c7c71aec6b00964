from math import nan, sqrt

import pytest

from allocation.tables import Family, choose_columns, parse_table, summarise


def arms_of(rows, family=None):
    table = parse_table(rows.replace(" / ", "\n"))
    return summarise(table, choose_columns(table), family)


def test_observations():
    arms = arms_of("arm,y / A,1 / B,10 / A,2 / A,6 / B,NA / C, / ,4")
    assert arms.names == ("A", "B", "C")
    assert arms.n.tolist() == [3, 1, 0]
    assert arms.means == pytest.approx([3, 10, nan], nan_ok=True)
    assert arms.sds == pytest.approx([sqrt(7), nan, nan], nan_ok=True)
    assert not arms.binary
    assert arms.left_out == ("1 row with no arm (8)", "2 rows with an empty or NA value (6 and 7)")


def test_totals_pool_to_the_summary_of_their_observations():
    single = arms_of("arm,y / A,1 / A,0 / A,0 / A,1 / A,1")
    totals = arms_of("arm,trials,successes / A,2,1 / A,3,2")
    means = arms_of(f"arm,n,mean,sd / A,2,0.5,{sqrt(0.5)} / A,2,0.5,{sqrt(0.5)} / A,1,1,")
    for arms in (single, totals, means):
        assert [*arms.n, *arms.means, *arms.sds] == pytest.approx([5, 0.6, sqrt(0.3)])
    assert [single.binary, totals.binary, means.binary] == [True, True, False]
    assert totals.notes == ("Rows with the same name were pooled, for 1 arm.",)


def test_names_stay_as_typed():
    names = ("007", "7", "NA", "None", "1.10", "1.1", "2.5")
    assert arms_of("arm,y / " + " / ".join(f"{name},5" for name in names)).names == names


def test_lookalike_names_stay_apart_with_a_warning():
    arms = arms_of("arm,y / Old,1 / old,2 / New,5")
    assert arms.names == ("Old", "old", "New")
    assert "'Old' / 'old'" in arms.notes[0]


def test_rounding_makes_neither_a_gap_nor_a_spread():
    arms = arms_of("arm,y / A,0.1 / A,0.2 / B,0.15 / B,0.15 / C,0.1 / C,0.1 / C,0.1")
    assert arms.means[0] == arms.means[1]
    assert arms.sds[2] == 0


@pytest.mark.parametrize(
    ("rows", "family", "message"),
    [
        ("arm,trials,successes / A,10,12 / B,10,3", None, "row 2, column 'successes'.* arm 'A'"),
        ("arm,n,mean,sd / A,10,5,-1 / B,10,4,1", None, "row 2, column 'sd': '-1' is negative"),
        ("arm,n,mean,sd / A,10,5,1 / B,10,4,", None, "row 3, column 'sd': '' is missing"),
        ("arm,y / A,0 / A,2 / B,1", Family.BERNOULLI, "row 3, column 'y': '2' is outside"),
        ("arm,y / A,4 / A,-2 / B,1", Family.POISSON, "row 3, column 'y': '-2' is outside"),
        ("arm,trials,successes / A,0,0 / B,0,0", None, "no row has"),
    ],
)
def test_refusals(rows, family, message):
    with pytest.raises(ValueError, match=message):
        arms_of(rows, family)
