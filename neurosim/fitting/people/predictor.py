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
from neurosim.fitting.people.form import SETS, Tracked, in_time, track
from neurosim.laws.read_out import FORM_SDS, Evidence, cut_for, margin
from neurosim.scenario.histories import Histories

Readings: TypeAlias = tuple[Array, Array | int]

FIRST_RATE = "rate of first views"
"""A key that a set of values may have, for another share of passes at first view than the log's own."""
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
    """A log, laid out once for any values of the parameters.

    `readings` are items, in order, and their ticks after its end: more rows, which are `asked` about.
    """

    def __init__(self, family: Family, rows: Histories, readings: Readings | None = None) -> None:
        self.family, self.histories, self.first_rate = family, rows, first_view_rate(rows)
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
        first_views = FirstViews(values.get(FIRST_RATE, self.first_rate), values.get("familiarity", 0.0))
        evidence = Evidence(**{name: values[name] for name in Evidence._fields if name in values})
        return ease_grid(self.family.read_out(values), self.family.traces.neurons, first_views, evidence)

    def last_margins(self, values: Values) -> tuple[Array, Array]:
        """The margins that an item can have, and their chances at each item's last row, as [margin, item]."""
        grid, counts = self._grid(values), np.arange(self.family.traces.neurons + 1)
        _, posterior = self._filter.run(self.family.law(values), values["stability"], grid, keep=True)
        joint = posterior.joint[:, : len(counts)]
        margins = margin(self.family.read_out(values), counts) + values["spread"] * grid.centres[:, None]
        return margins.ravel(), joint.reshape(margins.size, -1) / joint.sum((0, 1))

    def _track(self, sets: list[Values], chances: Array, easiness: Array | None = None) -> Tracked:
        predictions = np.empty((3, *chances.shape), np.float32)
        for values, own in zip(sets, predictions.swapaxes(0, 1), strict=True):
            found, _ = self._filter.run(self.family.law(values), values["stability"], self._grid(values))
            for source, in_order in zip(found, own, strict=True):  # or the kernel would wait for each from memory
                source.take(self._places, out=in_order, mode="clip")
            # Without a spread, an item has no ease to take up what lasts.
            own[2] = own[2] / np.float32(values["spread"]) if values["spread"] else own[1]
        form, ability, sd = ([values.get(name, 0.0) for values in sets] for name in ("form", "ability", "easiness"))
        prior = np.zeros((2, int(self._rows.item.max()) + 1, len(sets)))
        prior[1] = np.square(sd)
        if easiness is not None:
            prior[:, : easiness.shape[1]] = easiness[:, : prior.shape[1], None]
        sds = np.vstack([np.outer(FORM_SDS, form), ability])
        return track(self._rows, Predictions(*predictions), sds, prior, chances)

    def track(self, values: Values, easiness: Array | None = None) -> tuple[Array, Tracked]:
        """The chances in the order of the histories, and what the rows share.

        `easiness` has a column of mean and variance for each of the first items, if those are known beforehand.
        """
        chances, in_order = np.empty(len(self.order)), np.empty((1, len(self.order)))
        tracked = self._track([values], in_order, easiness)
        chances[self.order] = in_order[0]
        return chances, Tracked._make(part[..., 0] for part in tracked)

    def in_order(self, sets: list[Values]) -> Array:
        """The chances as [set of values, row in order of time]. The kernels release the GIL, so threads help."""
        chances, size = np.empty((len(sets), len(self.order))), int(np.clip(np.ceil(len(sets) / _THREADS), 1, SETS))

        def fill(first: int) -> None:
            self._track(sets[first : first + size], chances[first : first + size])

        with ThreadPoolExecutor(_THREADS) as pool:
            list((pool.map if len(sets) > size else map)(fill, range(0, len(sets), size)))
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
    margins, chances = Predictor(family, so_far).last_margins(values | {FIRST_RATE: first_view_rate(histories)})
    cuts = [cut_for((histories.grades[graded] > grade).mean(), margins, chances @ passes) for grade in (2, 3)]
    return [round(float(cut), 2) for cut in np.clip(cuts, -999, 999)]
