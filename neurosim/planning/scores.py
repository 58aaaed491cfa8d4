"""The recall of some schedules at an exam, and the gain over each of the first, which is the `best`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from rich.table import Table

from neurosim.api.running import run
from neurosim.reports.console import new_table
from neurosim.reports.wording import difference, figure
from neurosim.scenario.scenario import Scenario

_COLUMNS = ["recall", "ci_low", "ci_high", "gain", "gain_low", "gain_high"]


def exact_scores(recall: Mapping[str, float]) -> pd.DataFrame:
    rows = [np.repeat([own, recall["best"] - own], 3) for own in recall.values()]
    return pd.DataFrame(rows, pd.Index(list(recall), name="schedule"), _COLUMNS)


def simulated_scores(scenario: Scenario) -> pd.DataFrame:
    result = run(scenario.replace({"probes.metrics": ["recall"]}))
    gains = pd.concat(result.compare("best", name) for name in scenario.schedules)
    rows = np.hstack([result.summary[["mean", "ci_low", "ci_high"]], gains[["difference", "ci_low", "ci_high"]]])
    return pd.DataFrame(rows, pd.Index(list(scenario.schedules), name="schedule"), _COLUMNS)


def scores_table(scores: pd.DataFrame, column: str, in_words: Callable[[Any], str]) -> Table:
    """To print, with one more column."""
    table = new_table("schedule", "recall", "best gains", column)
    table.columns[-1].justify = "left"
    for name, own, *figures in scores[[column, *_COLUMNS]].itertuples():
        gain = "" if name == "best" else difference("recall", *figures[3:])
        table.add_row(name, figure("recall", *figures[:3]), gain, in_words(own))
    return table
