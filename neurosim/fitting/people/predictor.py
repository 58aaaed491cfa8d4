"""Each row's chance of recall from the rows before it: the filter of its item, and then what items share."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numba import config

from neurosim.compiled.vectors import Array
from neurosim.engine.traces.ease_grid import EaseGrid, FirstViews, ease_grid, pass_rate
from neurosim.engine.traces.filtering import Filter, Predictions
from neurosim.fitting.parameters import Family, Values
from neurosim.fitting.people.form import Tracked, in_time, track
from neurosim.laws.read_out import Evidence, cut_for, margin
from neurosim.scenario.histories import Histories

Readings: TypeAlias = tuple[Array, Array | int]

_THREADS = config.NUMBA_DEFAULT_NUM_THREADS  # one for each core


def first_view_rate(histories: Histories) -> float:
    return pass_rate(histories.recalled[histories.first_view])


def sampled(histories: Histories, rows: int) -> Array:
    """Marks a seeded sample of the items, or in a large class of the learners, with about `rows` or more."""
    if (stride := int(histories.fitted.sum()) // rows) <= 1:
        return np.ones(len(histories), np.bool_)
    numbers = np.cumsum(histories.first)
    if histories.pairs and histories.pairs.learner.max() > 20 * stride:
        numbers = histories.pairs.learner[histories.item]
    return np.asarray((np.random.default_rng(0).permutation(numbers.max() + 1) % stride == 0)[numbers])


def as_read(histories: Histories, values: Values) -> Histories:
    """Without the grades or the answer times, if the parameters that read them are absent."""
    grade, pace = histories.grade if "hard_below" in values else None, histories.pace if "slowness" in values else None
    return replace(histories, grade=grade, pace=pace)


class Predictor:
    """A log, laid out once for any values of the parameters. `first_rate` is by default that of its own first views.

    `readings` are items, in order, and their ticks after its end: more rows, which are `asked` about.
    """

    def __init__(
        self, family: Family, rows: Histories, first_rate: float | None = None, readings: Readings | None = None
    ) -> None:
        self.family, self.histories = family, rows
        self.first_rate = first_view_rate(rows) if first_rate is None else first_rate
        self.asked = np.zeros(len(rows), np.bool_)
        if readings:
            (items, ticks), silent = readings, self.asked if rows.silent is None else rows.silent
            ends = rows.item.searchsorted(items, "right")
            rows = replace(rows, silent=silent).inserted(ends, item=items, tick=ticks, silent=True)
            self.asked = np.insert(self.asked, ends, True)
        self._filter = Filter(as_read(rows, family.values))
        self.order, self._rows = in_time(rows, self.asked)
        self._places = self._filter.places[self.order]

    def _grid(self, values: Values) -> EaseGrid:
        family, first_views = self.family, FirstViews(self.first_rate, values.get("familiarity", 0.0))
        evidence = Evidence(**{name: values[name] for name in Evidence._fields if name in values})
        return ease_grid(family.read_out(values), family.traces.neurons, first_views, evidence)

    def last_margins(self, values: Values) -> tuple[Array, Array]:
        """The margins that an item can have, and their chances at each item's last row, as [margin, item]."""
        grid, counts = self._grid(values), np.arange(self.family.traces.neurons + 1)
        _, posterior = self._filter.run(self.family.law(values), values["stability"], grid, keep=True)
        joint = posterior.joint[:, : len(counts)]
        margins = margin(self.family.read_out(values), counts) + values["spread"] * grid.centres[:, None]
        return margins.ravel(), joint.reshape(margins.size, -1) / joint.sum((0, 1))

    def track(self, values: Values, easiness: Array | None = None) -> Tracked:
        """`easiness` has a column of mean and variance for each of the first items, if those are known beforehand."""
        predictions, _ = self._filter.run(self.family.law(values), values["stability"], self._grid(values))
        chance, slope, lasting = (own.take(self._places) for own in predictions)  # or the kernel would wait for each
        # Without a spread, an item has no ease to take up what lasts.
        predictions = Predictions(chance, slope, lasting / np.float32(values["spread"]) if values["spread"] else slope)
        prior = np.tile([[0.0], [values.get("easiness", 0.0) ** 2]], int(self._rows.item.max()) + 1)
        if easiness is not None:
            prior[:, : easiness.shape[1]] = easiness[:, : prior.shape[1]]
        return track(self._rows, predictions, values.get("form", 0.0), values.get("ability", 0.0), prior)

    def in_order(self, sets: list[Values]) -> Array:
        """The chances as [set of values, row in order of time]. The kernels release the GIL, so threads help."""
        chances = np.empty((len(sets), len(self.order)))

        def fill(number: int) -> None:
            chances[number] = self.track(sets[number]).chances

        with ThreadPoolExecutor(_THREADS) as pool:
            list((pool.map if len(sets) > 1 else map)(fill, range(len(sets))))
        return chances

    def chances(self, values: Values, easiness: Array | None = None) -> Array:
        """In the order of the histories."""
        chances = np.empty(len(self.order))
        chances[self.order] = self.track(values, easiness).chances
        return chances


def grade_cuts(family: Family, values: Values, histories: Histories) -> list[float] | None:
    """The cuts with which a simulated learner gives Hard, Good and Easy as often as the log does, at its margins.

    Those that were fitted need not: they only serve to predict passes.
    """
    if "hard_below" not in values or not (graded := histories.scored & (histories.grades > 1) & ~histories.first).any():
        return None
    # The filter gives an item's margin at its last row, so each item stops at one of its passes, picked at random.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(graded))
    items, picks, passes = np.unique(histories.item[rows], return_index=True, return_counts=True)
    stops = np.full(histories.item.max() + 1, -1)
    stops[items] = rows[picks]
    so_far = histories.where(np.arange(len(histories)) <= stops[histories.item])
    margins, chances = Predictor(family, so_far, first_view_rate(histories)).last_margins(values)
    cuts = [cut_for((histories.grades[graded] > grade).mean(), margins, chances @ passes) for grade in (2, 3)]
    return [round(float(cut), 2) for cut in np.clip(cuts, -999, 999)]
