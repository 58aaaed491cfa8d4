"""What event logs say: how long neurons live, and how often they fire.

Each function takes the table of `Result.events`, or that of `replay`, and keeps schedules and swept keys apart.
Columns that a user has added change nothing, unless `by` names them.
"""

from numbers import Real
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from neurosim.compiled.vectors import Array
from neurosim.engine.live.whole_log import WholeLog
from neurosim.errors import InputError, refusal, suggest
from neurosim.runs.statistics import t_quantile, wilson_interval
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.sweep import described

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Columns: TypeAlias = str | list[str] | None

_NEEDED = ("time", "event", "neuron", "firings")
_PLACES = ("layer", "item", "vertex")
_OF_A_LIFE = ("start", "duration", "lost", "reinforcements")
_LEARNED, _REINFORCED, _LOST = range(3)  # their order at one instant, after as many firings
_MOST_DRAWN = 2000
_LAST_LOSSES = 20


def _series_keys(table: pd.DataFrame, by: Columns = None) -> list[str]:
    """The swept keys, `schedule` and `by`. Any other column that a user has added keeps nothing apart."""
    columns, extra = list(table.columns), [by] if isinstance(by, str) else list(by or [])
    for name in extra:
        if name not in columns:
            raise refusal("by", name, f"the table has no such column. {suggest(name, map(str, columns))}")
    leading = columns[: columns.index("schedule")] if "schedule" in columns else []
    keys = [name for name in columns if str(name).partition(".")[0] in Scenario.model_fields]
    swept = [name for name in keys if "." in name or name in leading]
    return [name for name in columns if name in ("schedule", *extra, *swept)]


def _require_log(events: pd.DataFrame) -> None:
    if missing := set(_NEEDED) - set(getattr(events, "columns", ())):
        raise InputError(f"The table has no column {min(missing)!r}. Give `result.events`, or the table of `replay`.")


class _ByNeuron:
    """A log's columns, with each neuron's events together and in order."""

    def __init__(self, events: pd.DataFrame, by: Columns) -> None:
        naming = {*_series_keys(events, by), "replicate", "neuron"}
        self._keys = events[[name for name in events.columns if name in naming or name in _PLACES]]
        neuron = events.groupby(list(naming & {*events}), sort=False, observed=True, dropna=False).ngroup().to_numpy()
        kind = np.select([events["event"] == "lost", events["event"] == "learned"], [_LOST, _LEARNED], _REINFORCED)
        columns: list[Array] = [kind.astype(np.int8), events["firings"].to_numpy(), events["time"].to_numpy(), neuron]
        self._order = None if _in_order(columns) else np.lexsort(columns)
        self.kind, self.firings, self.time, self.neuron = map(self.sorted, columns)
        self.goes_on = self.neuron[1:] == self.neuron[:-1]
        """Whether the next row is of the same neuron."""
        learned_twice = (self.kind[1:] == _LEARNED) & (self.kind[:-1] == _LEARNED) & (self.time[1:] == self.time[:-1])
        if (self.goes_on & (learned_twice | (self.firings[1:] < self.firings[:-1]))).any():
            raise InputError("The table mixes several logs of one neuron. Name the column that parts them, as `by`.")

    def sorted(self, column: Array) -> Array:
        return column if self._order is None else column[self._order]

    def table(self, rows: Array, figures: dict[str, Array]) -> pd.DataFrame:
        """The figures, after the columns that say whose events these rows are."""
        return self._keys.iloc[self.positions(rows)].reset_index(drop=True).assign(**figures)

    def positions(self, rows: Array) -> Array:
        """Where these rows stand in the table."""
        return rows if self._order is None else self._order[rows]


def _in_order(columns: list[Array]) -> bool:
    """Whether `np.lexsort` would move nothing, as in the log of a run."""
    rising = np.True_
    for column in columns:
        rising = (column[1:] > column[:-1]) | ((column[1:] == column[:-1]) & rising)
    return bool(rising.all())


def _require_watched(events: pd.DataFrame, until: float) -> None:
    """A log's attribute `until` is its end, or if the cells of a sweep end apart, a list of their labels and ends."""
    if not isinstance(until, Real) or not until >= 0:
        raise refusal("until", until, "should be the time at which the log ends, as a number in the scenario's unit.")
    ends = events.attrs.get("until", [])
    for labels, end in ends if isinstance(ends, list) else [({}, ends)]:
        known = [key for key in labels if key in events]
        if until > end * (1 + 1e-9) and (events[known] == [labels[key] for key in known]).all(axis=1).any():
            log = f"the log with {described(labels)}" if labels else "the log"
            raise refusal("until", until, f"{log} ends at {end:.12g}, and knows of no later loss. Give that time.")


def _is_cut(events: pd.DataFrame, log: _ByNeuron, last: float, until: float) -> bool:
    """Whether the rows stop at the time `last`, before `until`, because later ones were left out."""
    if isinstance(whole := events.attrs.get("source"), WholeLog):
        keys = list({*_series_keys(whole.events), "replicate", "neuron"} & {*events} & {*whole.events})
        later = whole.events.loc[whole.events["time"].between(last, until, inclusive="right"), keys]
        return not later.empty and not later.merge(events[keys].drop_duplicates()).empty
    # A log from a file has only its rows to go by: at the pace of its last losses, many more would have followed.
    losses, alive = np.flatnonzero(log.kind == _LOST), np.append(~log.goes_on, True) & (log.kind != _LOST)
    if "cause" in events:  # other losses come in bursts
        losses = losses[~log.sorted(events["cause"].isin(["lesion", "contagion"]).to_numpy())[losses]]
    losses = losses[np.argsort(log.time[losses])[-_LAST_LOSSES:]]
    rates = 1 / log.sorted(events["stability"].to_numpy(float)) if "stability" in events else np.ones(len(events))
    left, gone, span = rates[alive].sum(), rates[losses].sum(), last - log.time[losses].min(initial=last)
    due = min(alive.sum(), _LAST_LOSSES * left / (left + gone) * (until - last) / span) if span and left else 0
    return bool(len(losses) == _LAST_LOSSES and due >= _LAST_LOSSES)


def lifetimes(events: pd.DataFrame, until: float, by: Columns = None) -> pd.DataFrame:
    """A row for each time that a neuron was learned: its `start`, its `duration`, and its `reinforcements` meanwhile.

    `until` is the end of the watch, usually the last probe. A life that goes on past it is censored: `lost` is false,
    and it has no `cause`. `by` names columns of your own to keep apart, as in logs that you have joined.

    >>> import neurosim as ns
    >>> lives = lifetimes(ns.replay("ebbinghaus"), until=10)
    >>> len(lives), round(float(lives["duration"].median()))
    (500, 2)
    """
    _require_log(events)
    _require_watched(events, until)
    end = events["time"].max()
    log = _ByNeuron(watched := events[events["time"] <= until] if end > until else events, by)
    retained = np.append(False, log.goes_on & (log.kind[:-1] != _LOST))[: len(log.kind)]  # just before each event
    if (retained == (log.kind == _LEARNED)).any():
        raise InputError("The log has lives without their start or end. Select whole neurons, not rows or times.")
    if end < until and _is_cut(events, log, end, until):
        problem = f"the log seems cut off after {end:.12g}. Give the time of the cut, or the whole log."
        raise refusal("until", until, problem)
    first = np.flatnonzero(~retained)
    last = np.append(first[1:], len(retained))[: len(first)] - 1
    start, lost = log.time[first], log.kind[last] == _LOST
    figures = start, np.where(lost, log.time[last], until) - start, lost, last - first - lost
    lives = log.table(first, dict(zip(_OF_A_LIFE, figures, strict=True)))
    return lives.assign(cause=watched["cause"].array.take(log.positions(last))) if "cause" in events else lives


def survival(lives: pd.DataFrame, by: Columns = None) -> pd.DataFrame:
    """The Kaplan-Meier curve of `lifetimes`: the share still retained at each `age`, with its 95% interval.

    `by` names more columns to keep apart, such as "layer". Lives of one replicate need not be independent, so the
    interval rests on the spread between replicates, and one replicate gives none.

    >>> import neurosim as ns
    >>> survival(lifetimes(ns.replay("ebbinghaus"), until=10)).columns.tolist()
    ['age', 'survival', 'ci_low', 'ci_high']
    """
    if lives.empty or not set(_OF_A_LIFE) <= set(lives.columns):
        raise InputError(f"The table needs rows, and the columns {list(_OF_A_LIFE)}. Give that of `lifetimes`.")
    if not (keys := _series_keys(lives, by)):
        return _kaplan_meier(lives)
    needed = list(lives.columns.intersection(["duration", "lost", "replicate"]))
    groups = lives.groupby(keys, sort=False, observed=True, dropna=False)[needed]
    return groups.apply(_kaplan_meier).reset_index(keys).reset_index(drop=True)


def _kaplan_meier(lives: pd.DataFrame) -> pd.DataFrame:
    order = np.argsort(lives["duration"].to_numpy())
    durations, lost = lives["duration"].to_numpy()[order], lives["lost"].to_numpy(bool)[order]
    replicates = pd.factorize(lives["replicate"])[0][order] if "replicate" in lives else np.zeros(len(lives), np.intp)
    ages, first, endings = np.unique(durations, return_index=True, return_counts=True)
    at_risk, losses = len(lives) - first, np.add.reduceat(lost, first, dtype=np.int64)
    share, count = np.cumprod(1 - losses / at_risk), replicates.max() + 1
    # Wilson's interval, on no more lives than would leave as many at risk (Peto et al. 1977).
    weights = 1 / np.maximum(at_risk - losses, 1)
    variance = _spread_between(replicates, lost, endings, weights, np.cumsum(weights * losses / at_risk))
    trials = at_risk / np.append(1, share[:-1])
    unbiased = share * variance * count / max(count - 1, 1)
    effective = np.divide(1 - share, unbiased, out=np.full(len(ages), float(count)), where=share * variance > 1e-18)
    low, high = wilson_interval(share, np.minimum(trials, effective), t_quantile(count - 1))
    return pd.DataFrame({"age": ages, "survival": share, "ci_low": low.clip(0), "ci_high": high.clip(None, 1)})


def _spread_between(replicates: Array, lost: Array, endings: Array, weights: Array, drift: Array) -> Array:
    """Greenwood's variance of log survival at each age, with each replicate's lives taken together.

    Lives are in order of duration. A replicate's influence is `ended - left * drift`, where `ended` sums over its lives
    that are over, and `left` counts the others. Its square is summed over replicates by the steps that each life makes.
    """
    step = lost * np.repeat(weights, endings) - np.repeat(drift, endings)
    own, sizes = pd.Series(step).groupby(replicates), np.bincount(replicates)
    ended, left = own.cumsum().to_numpy(), sizes[replicates] - own.cumcount().to_numpy() - 1
    changes = step * (2 * ended - step), step * (left + 1) - ended, -2 * left - 1
    squares, products, counts = (np.cumsum(change)[np.cumsum(endings) - 1] for change in changes)
    return np.asarray(squares - 2 * drift * products + drift**2 * (counts + sizes @ sizes))


def firing_counts(events: pd.DataFrame, by: Columns = None) -> pd.DataFrame:
    """A row for each neuron in the log: its `firings` as of its last event, and how many events of each kind it had.

    `by` names columns of your own to keep apart, such as a week, or the source of logs that you have joined.

    >>> import neurosim as ns
    >>> int(firing_counts(ns.replay("spacing"))["firings"].max())
    5
    """
    _require_log(events)
    log = _ByNeuron(events, by)
    last = np.flatnonzero(np.append(~log.goes_on, True)[: len(events)])
    counts = np.bincount(3 * log.neuron + log.kind, minlength=3 * len(last)).reshape(-1, 3)
    kinds = {"learned": counts[:, _LEARNED], "reinforced": counts[:, _REINFORCED], "lost": counts[:, _LOST]}
    return log.table(last, {"firings": log.firings[last]} | kinds)


def plot_raster(events: pd.DataFrame, until: float, ax: "Axes | None" = None) -> "Axes":
    """One replicate's neurons over time: a bar while each is retained, and a tick at each reinforcement.

    >>> import neurosim as ns
    >>> plot_raster(ns.replay("spacing").query("item < 5"), until=365).get_ylabel()
    'Neuron'
    """
    from neurosim.reports.plots import new_axes  # matplotlib is slow to import

    lives = lifetimes(events, until)
    for name in lives.columns.difference(["neuron", "cause", *_PLACES, *_OF_A_LIFE]):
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
