"""Tables as CSV."""

import io

import numpy as np
import pandas as pd

from neurosim.io import spreadsheets


def test_a_table_reads_back_with_its_very_numbers_and_types(monkeypatch):
    monkeypatch.setattr(spreadsheets, "_ROWS_AT_ONCE", 3)
    table = pd.DataFrame(
        {
            "a, b": ["plain", 'a "b"', "x,y", "two\nlines", None, "é", "end\r"],
            "whole": [0.0, -2, 3, 1e15, 1e22, 7, 8],
            "odd": [np.nan, np.inf, -np.inf, 1e-300, 0.1 + 0.2, -1e-7, 1 / 3],
            "count": np.arange(-3, 4),
            "flag": np.arange(7) > 2,
        }
    )
    text = "".join(spreadsheets.csv_pieces(table))
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(text)), table, rtol=1e-15, atol=0)


def test_no_text_becomes_a_formula():
    table = pd.DataFrame({"=name": pd.Categorical(["=1+1", " -x", "@a", "a-b"]), "gap": -1.0})
    assert "".join(spreadsheets.csv_pieces(table)) == "'=name,gap\n'=1+1,-1.0\n' -x,-1.0\n'@a,-1.0\na-b,-1.0\n"
