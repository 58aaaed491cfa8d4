"""Numbers as people read them: how many to show, and to how many digits."""

import math
from itertools import pairwise

import pandas as pd

from neurosim.runs.tables import SHARES


def spread_out(count: int, most: int) -> list[int]:
    """Up to `most` positions: those at a round step, and the last."""
    steps = (int(round_ * 10**power) for power in range(7) for round_ in (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8))
    step = next(step for step in steps if count <= step * (most - 1) + 1)
    return [*range(0, count - 1, step), count - 1]


def written(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of a summary with their `text`, in which the shares of a metric have as many decimals as each other."""
    widest = ((rows["ci_high"] - rows["ci_low"]) / 2).groupby(rows["metric"]).transform("max")
    cells = rows[["metric", "mean", "ci_low", "ci_high"]].assign(widest=widest).itertuples(index=False)
    return rows.assign(text=[figure(*cell) for cell in cells])


def figure(metric: str, mean: float, low: float, high: float, widest: float = 0) -> str:
    margin = max(mean - low, high - mean)
    if metric in SHARES:
        points = 100 * (widest or margin)  # which the decimals must be enough to show
        decimals = min(4, max(1, math.ceil(-math.log10(2 * points)))) if points > 0 else 1
        return f"{mean:.{decimals}%}" + (f" ±{100 * margin:.{decimals}f}" if margin else "")
    return f"{mean:.4g} ±{margin:.2g}" if margin > 0 else f"{mean:.4g}"


def difference(metric: str, mean: float, low: float, high: float) -> str:
    """A signed difference, in percentage points if the metric is a share."""
    return ("" if mean < 0 else "+") + figure(metric, mean, low, high).replace("%", "")


def listed(times: list[float]) -> str:
    """Times as text, rounded to a hundredth of the shortest gap."""
    shortest = min((later - time for time, later in pairwise(times) if later > time), default=1)
    decimals = max(1, math.ceil(2 - math.log10(shortest)))
    return ", ".join(f"{round(time, decimals):.12g}" for time in times)


def dated(dates: list[pd.Timestamp]) -> str:
    """Dates as text, with their weekdays, and with times of day only if some have one."""
    form = "%a %Y-%m-%d" + " %H:%M" * any(date != date.normalize() for date in dates)
    return ", ".join(date.strftime(form) for date in dates)
