"""One table gives one result, whatever file, encoding or pipe brings it."""

import gzip
import io
import os
import threading
import tracemalloc
import warnings

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import neurosim as ns
from tests.support.builders import refusal_of
from tests.support.tables import log_of, saved

TIMES = pd.to_datetime(["2024-03-01 00:00", "2024-03-02 10:30", "2024-03-15 00:00"]).as_unit("us")
LOG = pd.DataFrame({"item": ["007", "café", "NA"], "time": TIMES, "recalled": [False, True, True]})
TEXT = LOG.to_csv(index=False).encode()


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for title, sheet in sheets.items():
            sheet.to_excel(book, sheet_name=title, index=False, startrow=2, startcol=1)


def pipe(path):
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=[gzip.compress(TEXT)], daemon=True).start()


WRITERS = {
    "log.tsv": lambda path: LOG.to_csv(path, sep="\t"),
    "log.csv.gz": LOG.to_csv,
    "log.parquet": LOG.set_index("item").to_parquet,
    "log.xlsx": lambda path: workbook(path, notes=pd.DataFrame({"about": ["mine"]}), log=LOG),
    "pipe": pipe,
}


def assert_is_the_log(reviews):
    assert_frame_equal(reviews, LOG.assign(time=TIMES.tz_localize("UTC")))


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_is_the_log(ns.read_reviews(tmp_path / name))


def test_standard_input_and_open_files(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT)))
    for source in ("-", io.BytesIO(TEXT), io.StringIO(TEXT.decode())):
        assert_is_the_log(ns.read_reviews(source))


def test_two_sheets_with_tables_are_not_chosen_between(tmp_path):
    workbook(tmp_path / "log.xlsx", ann=LOG, bob=LOG)
    assert "several sheets: ['ann', 'bob']" in refusal_of(ns.read_reviews, tmp_path / "log.xlsx")


def test_a_cell_that_is_merged_down_holds_for_its_rows_and_no_others(tmp_path):
    log = pd.DataFrame({"pupil": ["ann"] * 3 + ["bob"], "item": list("aabb"), "time": range(4), "recalled": 1})
    log.set_index(["pupil", "item"]).to_excel(path := tmp_path / "log.xlsx", startrow=1, merge_cells=True)
    with warnings.catch_warnings(action="error"):
        assert ns.read_reviews(path).equals(ns.read_reviews(log))
    log.assign(pupil=["ann", "", "", "bob"]).to_excel(path)
    assert "row 3: pupil = '': is empty" in refusal_of(ns.read_reviews, path)


@pytest.mark.parametrize("extra", [",x", ",,x", ",,,x,"])
def test_cells_beyond_the_header_are_refused_unless_empty(tmp_path, extra):
    for rows in ([f"007,0,1{extra}", "b,1,0"], ["007,0,1,,,,", f"b,1,0{extra}"]):
        assert "more cells than the header" in refusal_of(log_of, tmp_path, "item,time,recalled", *rows)
        empty = (row.replace("x", "") for row in rows)
        assert log_of(tmp_path, "item,time,recalled", *empty).to_numpy().tolist() == [["007", 0, 1], ["b", 1, 0]]


@pytest.mark.parametrize("name", ["log.csv.gz", "log.parquet", "log.xlsx"])
def test_half_a_file_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert name in refusal_of(ns.read_reviews, path)


def test_a_packed_file_is_held_to_the_memory_limit(tmp_path, monkeypatch):
    (tmp_path / "log.gz").write_bytes(gzip.compress(bytes(10**7), 1))
    for module in ("errors", "io.sources"):
        monkeypatch.setattr(f"neurosim.{module}.memory_budget", lambda: 10**7)
    assert "GB of memory" in refusal_of(ns.read_reviews, tmp_path / "log.gz")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", "кошка собака молоко"),
        ("koi8-r", "кошка собака молоко"),
        ("gbk", "你好 谢谢 学习 朋友"),
        ("shift_jis", "ねこ こんにちは 勉強する ありがとう 猫 水"),
        ("euc-kr", "고양이 안녕하세요 감사합니다"),
        ("cp1252", "café Größe niño"),
        ("cp1252", "Noël año naïve"),
        *(("cp1252", names) for names in ("sí mañana", "baño lápiz", "où cœur être", "thé garçon", "naïve Noël")),
        ("utf-16-le", "café кошка 猫"),
    ],
)
def test_encodings(tmp_path, caplog, encoding, names):
    path = saved(tmp_path, "item,time,recalled", *(f"{name},0,1" for name in names.split()), encoding=encoding)
    assert set(ns.read_reviews(path)["item"]) == set(names.split())
    assert ("read as" in caplog.text) != encoding.startswith("utf")


def test_a_doubtful_encoding_is_asked_for(tmp_path):
    path = saved(tmp_path, "item,time,recalled", "kapı,0,1", "ılık,7,1", encoding="cp1254")
    assert "name its `encoding`" in refusal_of(ns.read_reviews, path)
    assert set(ns.read_reviews(path, encoding="cp1254")["item"]) == {"kapı", "ılık"}


def test_an_accent_far_down_a_file_counts(tmp_path):
    rows = [f"w{number},0,1" for number in range(30_000)]
    for encoding in ("utf-8", "cp1252"):
        path = saved(tmp_path, "item,time,recalled", *rows, "café,1,1", encoding=encoding)
        assert ns.read_reviews(path)["item"].iloc[-1] == "café"


def test_an_encoding_may_be_named(tmp_path):
    path = saved(tmp_path, "item,time,recalled,x,y", "γάτα,0,1,1,2", encoding="cp1253")
    assert ns.read_reviews(path, encoding="cp1253")["item"].tolist() == ["γάτα"]
    assert ns.Task(path=path, encoding="cp1253").examples().item.tolist() == ["γάτα"]
    assert ns.Fixed(path=path, encoding="cp1253").item_times == {"γάτα": (0,)}
    assert "not an encoding" in refusal_of(ns.read_reviews, path, encoding="greeek")
    assert "name its `encoding`" in refusal_of(ns.read_reviews, path, encoding="utf-8")


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("ending", ['"to be', 'to be"', "x"])
def test_a_stray_quotation_mark_swallows_no_rows(tmp_path, separator, ending):
    rows = ["item,time,recalled,text", '1,0,0,"to be', "2,0,0,x", f"1,2,1,{ending}", "2,3,1,x"]
    assert "quotation mark" in refusal_of(log_of, tmp_path, *(row.replace(",", separator) for row in rows))


def test_a_quoted_cell_may_have_lines_and_commas(tmp_path):
    text = "Well, yes, I think, so\nand, then, 2 more"
    assert log_of(tmp_path, "item,time,recalled,text", f'1,0,0,"{text}"', "2,0,0,x")["text"].tolist() == [text, "x"]


def test_one_long_name_takes_its_room_once(tmp_path):
    path = saved(tmp_path, "item,time,recalled", "x" * 20_000 + ",0,1", *(f"w{n},0,1" for n in range(3000)))
    tracemalloc.start()
    found = ns.read_reviews(path)["item"], ns.Fixed(path=path).item_times
    message = refusal_of(ns.Task(path=path).examples)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [max(map(len, names)) for names in found] == [20_000] * 2 and "20,000 characters" in message
    assert peak < 50e6  # padded to the longest, the names would take 240 MB


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["café", "niño", "Straße", "it’s"])
def test_a_long_file_is_read_right_if_its_one_accent_comes_late(tmp_path, word, encoding):
    rows = [f"w{row % 300},{row},1" for row in range(3000)]
    path = saved(tmp_path, "item,time,recalled", *rows, f"{word},3000,1", encoding=encoding)
    assert word in ns.read_reviews(path)["item"].tolist()
