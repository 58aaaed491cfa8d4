"""Each row's chance of recall from the rows before it: the filter of its item, and then what items share."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numba import config

from neurosim.compiled.vectors import Array
from neurosim.engine.traces.ease_grid import EaseGrid, FirstViews, ease_grid, pass_rate
from neurosim.engine.traces.filtering import Filter
from neurosim.fitting.parameters import Family, Values
from neurosim.fitting.people.form import Timeline, Tracked
from neurosim.laws.read_out import Evidence, cut_for, margin
from neurosim.scenario.histories import Histories

_THREADS = config.NUMBA_DEFAULT_NUM_THREADS  # one for each core


def first_view_rate(histories: Histories) -> float:
    return pass_rate(histories.recalled[histories.first_view])


def as_read(histories: Histories, values: Values) -> Histories:
    """Without the grades or the answer times, if the parameters that read them are absent."""
    grade, pace = histories.grade if "hard_below" in values else None, histories.pace if "slowness" in values else None
    return replace(histories, grade=grade, pace=pace)


class Predictor:
    """A log, laid out once for any values of the parameters. `asked` marks rows at its end that have no outcome."""

    def __init__(self, family: Family, histories: Histories, first_rate: float, asked: Array | None = None) -> None:
        self._family, self._first_rate = family, first_rate
        self._filter = Filter(as_read(histories, family.values))
        asked = np.zeros(len(histories), np.bool_) if asked is None else asked
        self._timeline = Timeline(histories, self._filter.places, asked)
        self.order = self._timeline.order
        """The rows of the histories, in order of time."""

    def _grid(self, values: Values) -> EaseGrid:
        family, first_views = self._family, FirstViews(self._first_rate, values.get("familiarity", 0.0))
        evidence = Evidence(**{name: values[name] for name in Evidence._fields if name in values})
        return ease_grid(family.read_out(values), family.traces.neurons, first_views, evidence)

    def last_margins(self, values: Values) -> tuple[Array, Array]:
        """The margins that an item can have, and their chances at each item's last row, as [margin, item]."""
        grid, counts = self._grid(values), np.arange(self._family.traces.neurons + 1)
        _, posterior = self._filter.run(self._family.law(values), values["stability"], grid, keep=True)
        joint = posterior.joint[:, : len(counts)]
        margins = margin(self._family.read_out(values), counts) + values["spread"] * grid.centres[:, None]
        return margins.ravel(), joint.reshape(margins.size, -1) / joint.sum((0, 1))

    def track(self, values: Values, easiness: tuple[Array, Array] | None = None) -> Tracked:
        """`easiness` has each item's mean and variance, if something is known of them before the log."""
        predictions, _ = self._filter.run(self._family.law(values), values["stability"], self._grid(values))
        easiness = easiness or (np.zeros(1), np.square([values.get("easiness", 0.0)]))
        form, ability = values.get("form", 0.0), values.get("ability", 0.0)
        return self._timeline.track(predictions, values["spread"], form, ability, easiness)

    def in_order(self, sets: list[Values]) -> Array:
        """The chances as [set of values, row in order of time]. The kernels release the GIL, so threads help."""
        chances = np.empty((len(sets), len(self.order)))

        def fill(number: int) -> None:
            chances[number] = self.track(sets[number]).chances

        with ThreadPoolExecutor(_THREADS) as pool:
            list((pool.map if len(sets) > 1 else map)(fill, range(len(sets))))
        return chances

    def chances(self, values: Values, easiness: tuple[Array, Array] | None = None) -> Array:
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
