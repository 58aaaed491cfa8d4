"""Where one person may land, in a run that goes on from their history. The interval of a mean does not say."""

import math

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from neurosim.reports.leaderboard import Leaderboard
from neurosim.runs.statistics import CONFIDENCE, t_quantile


def recall_ranges(leaderboard: Leaderboard, against: str | None = None) -> pd.DataFrame:
    """By schedule at the last probe, best first: `recall` and its paired `gap` from the best, or from `against`, each
    with the range that holds 95% of single replicates.
    """
    rows = leaderboard.at_the_end().set_index("schedule")
    mean, count = rows["mean"].to_numpy(), int(rows["n"].iloc[0])
    # A beta distribution keeps the range of a share within 0 and 1. It is widened for the doubt about its variance.
    widening = (t_quantile(count - 1) / t_quantile(np.inf)) ** 2 * (1 + 1 / count)
    share = mean.clip(1e-9, 1 - 1e-9)
    size = np.maximum(share * (1 - share) / (widening * rows["sd"].to_numpy() ** 2 + 1e-18) - 1, 0.01)
    low, high = (betaincinv(size * share, size * (1 - share), (1 + side * CONFIDENCE) / 2) for side in (-1, 1))
    base = against or rows.index[0]
    # Where no replicate differed, a mean's interval allows for rare ones that might, which lie outside any 95%.
    alike = (rows[["mean", "sd"]] == rows.loc[base][["mean", "sd"]]).all(axis=1) | (rows.index == base)
    gaps = np.array([(0, 0, 0) if alike[name] else leaderboard.gap((0, name), (0, base))[-1] for name in rows.index])
    gap, reach = gaps[:, 0], (gaps[:, 2] - gaps[:, 1]) / 2 * math.sqrt(count + 1)
    columns = {"recall": mean, "low": np.minimum(low, mean), "high": np.maximum(high, mean), "gap": gap}
    return pd.DataFrame(columns | {"gap_low": gap - reach, "gap_high": gap + reach}, rows.index).clip(-1, 1)
