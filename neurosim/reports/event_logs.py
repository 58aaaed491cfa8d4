"""What event logs say: how long neurons live, and how often they fire.

Each function takes the table of `Result.events`, or that of `replay`, and keeps schedules and swept keys apart.
"""

from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neurosim.errors import InputError, refusal
from neurosim.runs.statistics import wilson_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OF_AN_EVENT = ("time", "event", "firings", "stability")
_OF_A_NEURON = ("replicate", "neuron", "layer", "item", "vertex")
_OF_A_LIFE = ("start", "duration", "lost", "reinforcements")
_MOST_DRAWN = 2000


def _require_log(events: pd.DataFrame) -> None:
    if missing := {"neuron", *_OF_AN_EVENT} - set(getattr(events, "columns", ())):
        raise InputError(f"The table has no column {min(missing)!r}. Give `result.events`, or the table of `replay`.")


def _by_neuron(events: pd.DataFrame) -> tuple[pd.DataFrame, list[str], "pd.Series[int]"]:
    """The events with each neuron's together and in order, the columns that name a neuron, and a number for each."""
    _require_log(events)
    keys = [name for name in events.columns if name not in _OF_AN_EVENT]
    naming = [name for name in keys if name not in ("layer", "item", "vertex")]
    neuron = events.groupby(naming, sort=False, observed=True, dropna=False).ngroup()
    # At one instant a loss comes first, then the session that brings the neuron back, then any other.
    rank = np.select([events["event"] == "lost", events["event"] == "learned"], [0, 1], 2)
    order = np.lexsort((events["firings"], rank, events["time"], neuron))
    return events.iloc[order], keys, neuron.iloc[order]


def lifetimes(events: pd.DataFrame, until: float) -> pd.DataFrame:
    """A row for each time that a neuron was learned: its `start`, its `duration`, and its `reinforcements` meanwhile.

    `until` is the end of the watch, usually the last probe. A life that goes on past it is censored: `lost` is false.

    >>> import neurosim as ns
    >>> lives = lifetimes(ns.replay("ebbinghaus"), until=10)
    >>> len(lives), round(float(lives["duration"].median()))
    (500, 2)
    """
    _require_log(events)
    if not isinstance(until, Real) or not until >= 0:
        raise refusal("until", until, "should be the time at which the log ends, as a number in the scenario's unit.")
    if until > (end := events.attrs.get("until", np.inf)) * (1 + 1e-9):
        raise refusal("until", until, f"the log ends at {end:.12g}, and knows of no later loss. Give that time.")
    events, keys, neuron = _by_neuron(events[events["time"] <= until])
    learned = (events["event"] == "learned").to_numpy()
    if (~learned & (neuron.diff() != 0)).any() or (~learned[1:] & (events["event"] == "lost").to_numpy()[:-1]).any():
        raise InputError("The log has lives without their `learned` event. Select whole neurons, not rows or times.")
    first = np.flatnonzero(learned)
    last = np.append(first[1:], len(events))[: len(first)] - 1
    time, lost = events["time"].to_numpy(), (events["event"] == "lost").to_numpy()[last]
    figures = time[first], np.where(lost, time[last], until) - time[first], lost, last - first - lost
    return events[keys].iloc[first].reset_index(drop=True).assign(**dict(zip(_OF_A_LIFE, figures, strict=True)))


def survival(lives: pd.DataFrame, by: str | list[str] | None = None) -> pd.DataFrame:
    """The Kaplan-Meier curve of `lifetimes`: the share still retained at each `age`, with its 95% interval.

    `by` names more columns to keep apart, such as "layer". The interval takes lives to be independent.

    >>> import neurosim as ns
    >>> survival(lifetimes(ns.replay("ebbinghaus"), until=10)).columns.tolist()
    ['age', 'survival', 'ci_low', 'ci_high']
    """
    from scipy.stats import CensoredData, ecdf  # slow to import

    extra = [by] if isinstance(by, str) else by or []
    if lives.empty or not {*_OF_A_LIFE, *extra} <= set(lives.columns):
        raise InputError(f"The table needs rows, and the columns {[*_OF_A_LIFE, *extra]}. Give that of `lifetimes`.")
    keys = [name for name in lives.columns if name not in (*_OF_A_NEURON, *_OF_A_LIFE) or name in extra]

    def curve(group: pd.DataFrame) -> pd.DataFrame:
        found = ecdf(CensoredData.right_censored(group["duration"].to_numpy(), ~group["lost"].to_numpy())).sf
        share, ages = found.probabilities, np.sort(group["duration"])
        # Wilson's interval, on the number of lives that would leave as many at risk (Peto et al. 1977).
        before = np.append(1, share[:-1])
        low, high = wilson_interval(share, (len(ages) - ages.searchsorted(found.quantiles)) / before)
        return pd.DataFrame({"age": found.quantiles, "survival": share, "ci_low": low, "ci_high": high})

    if not keys:
        return curve(lives)
    groups = lives.groupby(keys, sort=False, observed=True)[["duration", "lost"]]
    return groups.apply(curve).reset_index(keys).reset_index(drop=True)


def firing_counts(events: pd.DataFrame) -> pd.DataFrame:
    """A row for each neuron in the log: its `firings` as of its last event, and how many events of each kind it had.

    >>> import neurosim as ns
    >>> int(firing_counts(ns.replay("spacing"))["firings"].max())
    5
    """
    events, keys, neuron = _by_neuron(events)
    last = events[[*keys, "firings"]][(neuron.diff(-1) != 0).to_numpy()].reset_index(drop=True)
    kinds = ("learned", "reinforced", "lost")
    return last.assign(**{kind: np.bincount(neuron, events["event"] == kind).astype(np.int64) for kind in kinds})


def plot_raster(events: pd.DataFrame, until: float, ax: "Axes | None" = None) -> "Axes":
    """One replicate's neurons over time: a bar while each is retained, and a tick at each reinforcement.

    >>> import neurosim as ns
    >>> plot_raster(ns.replay("spacing").query("item < 5"), until=365).get_ylabel()
    'Neuron'
    """
    from neurosim.reports.plots import new_axes  # matplotlib is slow to import

    lives = lifetimes(events, until)
    for name in lives.columns.difference([*_OF_A_NEURON[1:], *_OF_A_LIFE]):
        if lives[name].nunique() > 1:
            raise InputError(f"The log has several values of {name}. Select one: events[events[{name!r}] == ...].")
    if lives["neuron"].nunique() > _MOST_DRAWN:
        raise InputError(f'A raster shows at most {_MOST_DRAWN:,} neurons. Select some: events.query("neuron < 200").')
    axes, thickness = ax or new_axes(managed=True), np.clip(150 / max(lives["neuron"].nunique(), 1), 0.2, 4)
    axes.hlines(lives["neuron"], lives["start"], lives["start"] + lives["duration"], lw=thickness, label="Retained")
    ticks = events[(events["event"] == "reinforced") & (events["time"] <= until)]
    axes.plot(ticks["time"], ticks["neuron"], "|", color="C1", ms=max(1.5 * thickness, 2), label="Reinforced")
    axes.set(xlabel="Time", ylabel="Neuron")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    return axes
