import pytest

from allocation.tables import choose_columns, parse_table


def choose(rows, **options):
    columns = choose_columns(parse_table(rows.replace(" / ", "\n")), **options)
    return [column.name for column in vars(columns).values() if column]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("rownames,count,spray / 1,10,A / 2,7,A / 3,11,B", ["spray", "count"]),
        ("userid,version,kept / 116,a,TRUE / 337,b,FALSE", ["version", "kept"]),
        ("k,feed,grams / 1,a,5 / 2,a,9 / 3,b,5 / 4,b,7", ["feed", "grams"]),
        (",feed,grams / 7,a,5 / 9,b,9", ["feed", "grams"]),
        ("date,page,paid / 2024-01-01,a,5 / 2024-01-02,b,9", ["page", "paid"]),
        ("page,y,remarks / a,5,checked / b,9,checked", ["page", "y"]),
        ("Arm,Trials,Successes / 1,10,3 / 2,10,4", ["Arm", "Successes", "Trials"]),
        ("ad,views,orders,rate / a,10,3,0.3 / b,10,4,0.4", ["ad", "orders", "views"]),
        ("ad,views,clicks / a,10,3 / a,10,4 / b,9,2", ["ad", "clicks", "views"]),
        ("g,count,mean,std,max / a,10,5,1,7 / b,9,4,1,6", ["g", "mean", "count", "std"]),
    ],
)
def test_guesses(rows, expected):
    assert choose(rows) == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("gen,site,yield / a,x,1 / b,y,2", "--arm with one of 'gen' and 'site'"),
        ("dose,painfree,ntrt / 0,13,133 / 2.5,4,32", "--arm"),
        ("test_id,title,y / t1,a,1 / t1,b,2 / t2,c,3", "--arm with one of 'test_id' and 'title'"),
        (",mode,y / gpt,small,1 / llama,large,2", "--arm with one of 'column 1' and 'mode'"),
        ("Ad 1,Ad 2 / 0,1 / 1,1", "a column for each arm"),
        ("arm,rounds,kept / a,3,TRUE / b,8,FALSE", "'rounds' and 'kept' .* --outcome"),
        ("arm,age,weight / a,31,70 kg / b,45,82 kg", "'age' and 'weight' .* --outcome"),
        ("arm,user_id / a,31 / b,45", "IDs, indices and dates are not guessed"),
        ("a,1.5 / a,2.5 / b,3.5", "no header"),
        ("arm,n,score / a,10,5 / b,10,4", "does 'score' count successes out of 'n'"),
        ("arm,n,mean / a,10,5 / b,10,4", "--sd-column"),
        ("arm,mean,sd / a,5,1 / b,4,1", "--trials"),
    ],
)
def test_doubt_names_the_option_that_settles_it(rows, message):
    with pytest.raises(ValueError, match=message):
        choose(rows)


def test_named_columns_are_obeyed():
    rows = "dose,painfree,ntrt / 0,13,133 / 2.5,4,32"
    options = {"arm": "dose", "outcome": "painfree", "trials": "ntrt"}
    assert choose(rows, **options) == ["dose", "painfree", "ntrt"]
    assert choose("arm,n,y / a,3,1 / a,5,0 / b,4,1", outcome="y") == ["arm", "y"]
    with pytest.raises(ValueError, match="two options"):
        choose(rows, arm="dose", outcome="DOSE")
