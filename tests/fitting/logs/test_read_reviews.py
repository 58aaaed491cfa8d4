"""Review logs in each format, and as people really save them."""

import sqlite3
import zipfile
from contextlib import closing

import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import neurosim as ns
from tests.support.anki import collection
from tests.support.learners import dated_log

LEARN, REVIEW, RELEARN, FILTERED, MANUAL, RESCHEDULED = range(6)
# Card, ease, factor, type, and whether the row counts.
REVLOG = [
    (1, 1, 0, LEARN, True), (1, 3, 2500, LEARN, True), (1, 0, 2500, MANUAL, False), (1, 1, 2300, REVIEW, True),
    (1, 2, 2300, RELEARN, True), (1, 3, 0, FILTERED, False), (1, 4, 2450, FILTERED, True),
    (1, 0, 2450, RESCHEDULED, False),
    (2, 3, 0, LEARN, False), (2, 0, 0, MANUAL, False), (2, 1, 0, LEARN, True), (2, 3, 0, FILTERED, False),
    (2, 3, 2500, LEARN, True),
    (3, 3, 2500, LEARN, False), (3, 3, 2500, REVIEW, False), (3, 3, 2500, LEARN, True),  # a reset that was not logged
    (4, 3, 2500, REVIEW, True),
    (5, 3, 2500, LEARN, False), (5, 0, 0, MANUAL, False),
]  # fmt: skip


def revlog():
    rows = pd.DataFrame(REVLOG, columns=["cid", "ease", "factor", "type", "counts"])
    return rows.assign(id=1_700_000_000_000 + 40_000_001 * rows.index, usn=-1, ivl=-600, lastIvl=1, time=5000)


def export(folder, name):
    real, stub = collection(folder / "real", revlog()).read_bytes(), collection(folder / "stub", revlog().head(0))
    with zipfile.ZipFile(folder / "deck.apkg", "w") as archive:
        if name != "collection.anki2":
            archive.write(stub, "collection.anki2")
        archive.writestr(name, pa.compress(real, "zstd", asbytes=True) if name.endswith("b") else real)
    return folder / "deck.apkg"


@pytest.mark.parametrize("form", ["database", "csv", "collection.anki2", "collection.anki21", "collection.anki21b"])
def test_anki_in_every_form_keeps_the_rows_that_anki_would(tmp_path, form):
    if form == "csv":
        revlog().sample(frac=1, random_state=0).to_csv(path := tmp_path / "revlog.csv", index=False)
    else:
        path = collection(tmp_path / "a #1?.anki2", revlog()) if form == "database" else export(tmp_path, form)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    reviews, kept = ns.read_reviews(path), revlog().query("counts")
    assert reviews["item"].tolist() == kept["cid"].tolist()
    assert reviews["time"].tolist() == pd.to_datetime(kept["id"], unit="ms", utc=True).tolist()
    assert reviews["recalled"].tolist() == (kept["ease"] > 1).tolist()
    assert reviews.attrs["dropped"] == {
        "set by hand, with no rating": 4,
        "previewed in a filtered deck": 2,
        "before the card was reset": 4,
    }
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_anki_files_that_cannot_be_read_say_why(tmp_path):
    path = collection(tmp_path / "open.anki2", revlog())
    with closing(sqlite3.connect(path)) as anki:
        anki.executescript("pragma locking_mode = exclusive; update revlog set usn = 0")
        with pytest.raises(ns.InputError, match="Close Anki"):
            ns.read_reviews(path)
    with pytest.raises(ns.InputError, match="Include scheduling information"):
        ns.read_reviews(collection(tmp_path / "empty.anki2", revlog().head(0)))
    for name, cell in {"gap": None, "word": "three", "list": "1,3"}.items():
        damaged = revlog().astype({"ease": object})
        damaged.loc[2, "ease"] = cell
        with pytest.raises(ns.InputError, match="cannot be read" if cell else "row 3: ease = nan"):
            ns.read_reviews(collection(tmp_path / f"{name}.anki2", damaged))
    for name, message in {"sheet.xml": "holds no Anki collection", "collection.anki21b": "cannot be unpacked"}.items():
        with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
            archive.writestr(name, "something else")
        with pytest.raises(ns.InputError, match=message):
            ns.read_reviews(tmp_path / "other.zip")


def spelled(form):
    return lambda log: log.assign(time=log["time"].dt.strftime(form)).to_csv(index=False)


def as_fsrs(log, times):
    columns = {"review_rating": 1 + log["recalled"] * (1 + log.index % 3), "review_duration": 9, "card_id": log["item"]}
    return pd.DataFrame(columns | {"review_time": times}).to_csv(index=False)


SAVED_AS = {
    "fsrs in milliseconds": lambda log: as_fsrs(log, log["time"].astype("int64") // 1000),
    "fsrs in seconds": lambda log: as_fsrs(log, log["time"].astype("int64") // 10**6),
    "fsrs in local time": lambda log: as_fsrs(log, log["time"].dt.tz_convert("Europe/Paris")),
    "semicolons, a mark and capitals": lambda log: "\ufeff" + log.to_csv(index=False, sep=";").upper(),
    "a title and blank rows": lambda log: "Reviews\n\n" + log.to_csv(index=False).replace("\n", "\r\n\r\n"),
    "shuffled, some twice": lambda log: pd.concat([log, log.head(9)]).sample(frac=1, random_state=0).to_csv(),
    "yes and no": lambda log: log.to_csv(index=False).replace("True", "Yes").replace("False", "no"),
    "day first": spelled("%d/%m/%Y %H:%M:%S"),
    "month first": spelled("%m/%d/%y %I:%M:%S %p"),
    "dots": spelled("%d.%m.%Y, %H:%M:%S"),
    "month names": spelled("%b %d, %Y %H:%M:%S"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_log_as_people_save_it_reads_alike(tmp_path, form):
    (tmp_path / "log.csv").write_text(SAVED_AS[form](dated_log()), encoding="utf-8", newline="")
    reviews = ns.read_reviews(tmp_path / "log.csv")
    assert_frame_equal(reviews[["item", "time", "recalled"]], dated_log())
    assert reviews.attrs["dropped"] == ({"logged twice": 9} if "twice" in form else {})


def read(tmp_path, *rows, header="item,time,recalled", **options):
    (tmp_path / "log.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return ns.read_reviews(tmp_path / "log.csv", **options)


def test_odd_names_survive(tmp_path):
    names = ["007", "7", "NA", "null"]
    assert read(tmp_path, *(f"{name},2024-03-30,1" for name in names))["item"].tolist() == names
    assert read(tmp_path, "3.0,0,1", "12.0,0,1")["item"].tolist() == [3, 12]
    assert read(tmp_path, "caf\u00e9,0,1", "cafe\u0301,1,1")["item"].nunique() == 1


def test_zones_and_fractions_mix(tmp_path):
    times = "2024-03-30T10:00+01:00", "2024-03-31T10:00+02:00", "2024-03-31T09:00:00", "2024-03-31T09:00:00.5Z"
    gaps = read(tmp_path, *(f"a,{time},1" for time in times))["time"].diff().dt.total_seconds()
    assert gaps.tolist()[1:] == [23 * 3600, 3600, 0.5]


def test_numbers_are_days_unless_told(tmp_path):
    assert read(tmp_path, "a,0,0", "a,36,1")["time"].tolist() == [0, 36]
    assert read(tmp_path, "a,0,0", "a,36,1", time_unit="hours")["time"].tolist() == [0, 1.5]
    assert read(tmp_path, "a,20240229,0", "a,20240301,1")["time"].diff()[1] == pd.Timedelta(days=1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["1,01/02/2024,3", "1,03/02/2024,3"], "row 2: .* may have the day or the month first, so it is ambiguous"),
        (["1,13/02/2024,3", "1,02/14/2024,3"], "row 3: .* is not written like the other dates"),
        (["1,2024-02-30,3"], "is not a date"),
        (["1,10:30,3"], "is not a date"),
        (["1,2024-02-03,3", "1,,3"], "row 3: .* is not a date"),
        (["1,1.71168E+12,3"], "rounded by a spreadsheet"),
        (["1.71168E+12,2024-02-03,3"], "rounded by a spreadsheet"),
        (["1,1711680000000,3", "1,1711690000000,3", "1,1711700000,3"], "row 4: .* not a time like the others"),
        (["1,2024-02-03,5"], "is not a rating"),
        (["1,2024-02-03,0"], "no review that counts"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, rows, message):
    with pytest.raises(ns.InputError, match=message):
        read(tmp_path, *rows, header="card_id,review_time,review_rating")


def test_other_tables_are_refused(tmp_path):
    with pytest.raises(ns.InputError, match="neither a pass nor a fail"):
        read(tmp_path, "a,0,3")
    with pytest.raises(ns.InputError, match="needs item, time and recalled"):
        read(tmp_path, "a,0,1", header="word,day,score")
