"""Tasks from files as people and spreadsheets save them, and from DataFrames."""

import numpy as np
import pandas as pd
import pytest

import neurosim as ns
from tests.support.builders import layered, refusal_of, traces

CSV = "x0,x1,y,item\n0.5,-1.25,0,café\n1250.5,0.002,1,NA\n-0.75,3,2,007\n"
X, Y, ITEMS = [[0.5, -1.25], [1250.5, 0.002], [-0.75, 3]], [0, 1, 2], ["café", "NA", "007"]
FRAME = pd.DataFrame(X, columns=["x0", "x1"]).assign(y=Y, item=ITEMS)
SPELLINGS = {
    "plain": CSV,
    "windows": CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "tabs": CSV.replace(",", "\t"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "spaces": CSV.replace(",", " , "),
    "capitals": CSV.replace("x0,x1,y,item", "X0,X1,Y,Item"),
    "a title": f"My examples\n\n{CSV}",
    "empty rows": CSV.replace("\n", "\n\n,,,\n"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "typeset minus": CSV.replace("-", "−"),
    "savetxt": "# " + FRAME[["y", "x0", "x1", "item"]].to_csv(index=False),
    "an index": FRAME.to_csv(),
    "quotes": FRAME.to_csv(index=False, quoting=1),
    "another order": FRAME[["item", "x1", "y", "x0"]].to_csv(index=False),
}


@pytest.fixture
def read(tmp_path):
    def examples(text, encoding="utf-8"):
        (tmp_path / "task.csv").write_bytes(text.encode(encoding))
        return ns.Task(path=tmp_path / "task.csv").examples()

    return examples


def assert_right(examples):
    assert (examples.x.tolist(), examples.y.ravel().tolist(), examples.item.tolist()) == (X, Y, ITEMS)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(read, spelling):
    assert_right(read(SPELLINGS[spelling]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert_right(read(CSV, encoding))


@pytest.mark.parametrize("name", ["é", "−", "τ", "’s", "猫", "€5", "👩‍🔬"])
def test_utf_8_is_never_taken_for_another_encoding(read, name):
    assert read(f"x,item\n1,{name}\n").item.tolist() == [name]


def test_frames_arrays_and_npz_files(tmp_path):
    np.savez(tmp_path / "task.npz", x=X, y=Y, item=ITEMS)
    for task in (ns.Task(table=FRAME), ns.Task(x=X, y=Y, item=ITEMS), ns.Task(path=tmp_path / "task.npz")):
        assert_right(task.examples())


def test_numbered_columns_go_by_their_numbers(read):
    assert read("x10,x2,x1\n10,2,1\n").x.tolist() == [[1, 2, 10]]


def test_numbers_keep_every_digit(read):
    assert ns.Task(table=pd.DataFrame({"a": [True], "b": [2**60]})).examples().x.tolist() == [[1, 2**60]]
    x = np.random.default_rng(0).normal(size=(200, 2))
    assert (read(pd.DataFrame(x, columns=["a", "b"]).to_csv(index=False)).x == x).all()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CSV.replace("0.002", "NaN"), "row 3: x1 = 'NaN'"),
        (CSV.replace("0.002", ""), "row 3: x1 = ''"),
        ("Title\n\n" + CSV.replace("0.002", "#DIV/0!"), "row 5: x1 = '#DIV/0!'"),
        (CSV.replace("007", ""), "row 4: item = ''"),
        (CSV.replace("1250.5", '"1,250.5"'), "row 3: x0 = '1,250.5': has a thousands mark"),
        ('x0,y\n"1,250",1\n3,0\n', "decimals or thousands"),
        ('x0,notes\n1,"fine, I think."\n', "remove the column"),
        (CSV.replace("NA", "NA,9"), "row 3: it has more cells"),
        (CSV.replace("x1", "x0"), "two columns named 'x0'"),
        ("0.5,1\n2,3\n", "no header"),
        ("x0,x1\n", "no header"),
        ("", "no header"),
        (CSV.replace(",y,", ",Label,"), "column 'label', which would be taken as an input"),
        ("id,x\n1,2\n", "column 'id'"),
        ("y,item\n1,a\n", "no inputs"),
        ("PK\3\4\0\0", "not a text file"),
    ],
)
def test_a_bad_table_is_refused_at_its_cell(read, text, words):
    assert words in refusal_of(read, text)


@pytest.mark.parametrize("column", [[1, None], [1, 2j], pd.to_datetime(["2024-01-01"] * 2)], ids=str)
def test_a_frame_holds_real_numbers(column):
    assert "is not a number" in refusal_of(ns.Task(table=pd.DataFrame({"x": column})).examples)


def test_a_column_too_many_is_named():
    message = refusal_of(ns.run, layered({"task": {"table": FRAME.assign(weight=1)}}))
    assert "['x0', 'x1', 'weight']: the network takes 2 inputs" in message


@pytest.mark.parametrize("text", ["Lesson,Topic\n1,a\n", "Year 9\n\nLesson;Topic\n1;a\n2;b\n"])
def test_a_header_without_the_needed_column_is_told_what_it_has_and_lacks(text, tmp_path):
    (tmp_path / "lessons.csv").write_text(text)
    message = refusal_of(traces, {"schedules.plan": {"path": tmp_path / "lessons.csv"}})
    assert "has the columns ['lesson', 'topic']" in message and "`time`" in message


def test_a_column_of_words_is_offered_as_the_classes():
    with pytest.raises(ns.InputError, match=r"task\.columns\.y = 'species'"):
        ns.Task(table=pd.DataFrame({"length": [1.0, 2.0], "species": ["setosa", "virginica"]})).examples()
