"""`probability`: the chance that a metric is past a level at a time, however rare that is.

Under set practices each neuron is retained by itself, with a chance that the exact solver gives. So a tilted replicate
needs no history: it draws who is lost at the end. That takes in failed recruitment, and for the recall of traces, where
whole items are drawn, also a hard item and bad luck.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, softmax

from neurosim.compiled.draws import stream
from neurosim.compiled.vectors import Array
from neurosim.engine.block import Block
from neurosim.engine.simulate import simulate
from neurosim.engine.traces.traces import TraceModel
from neurosim.engine.vesicles import VesicleModel
from neurosim.io.durations import Duration
from neurosim.laws.read_out import recall_chance
from neurosim.montecarlo.question import Crossing, Question, crossing, require_precision, value_with
from neurosim.montecarlo.tilting import Proposal, effective_count, ladder, tuned, with_cut_sets
from neurosim.runs.collect import Progress
from neurosim.runs.statistics import CONFIDENCE, more_replicates, t_quantile
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.tables.probes import OwnMetric
from neurosim.theory.retention import NotApplicable, exact_retention

_FIRST = 2000
_PILOTS = (_FIRST,) * 6 + (4000,) * 4 + (8000,) * 4 + (16_000,) * 12
_LEAST_PILOTS = 10  # of a network: fewer often miss a minor way to fail
_ENOUGH_IN_PILOTS, _LEAST_EFFECTIVE = 400, 50  # effective hits
_COMMON = 0.05
_CUT_SETS, _MOST_SURPRISES = 256, 256  # the hits that are cut down, and how large each may be
_MOST_PARTS, _PARTS_IN_A_BLOCK, _PARTS_KEPT = 20_000, 2**18, 2**24


class _Estimate(NamedTuple):
    probability: float
    ci_low: float
    ci_high: float
    replicates: int
    method: str
    note: str = ""

    @property
    def reach(self) -> float:
        return max(self.ci_high / self.probability - 1, 1 - self.ci_low / self.probability) if self.ci_low else np.inf


def probability(
    scenario: Scenario | str | Path, metric: str | OwnMetric, *, below: float | None = None, above: float | None = None,
    time: Duration | None = None, precision: float = 0.1, max_replicates: int = 1_000_000, seed: int | None = None,
    workers: int | None = None, progress: Progress | None = None,
) -> pd.DataFrame:  # fmt: skip
    """For each schedule: the `probability` that a metric is past a level at `time`, and its 95% interval.

    `time` is by default the last probe. Replicates are added until the interval is within ± `precision`, as a share
    of the probability. `method` says whether they were "tilted" toward the event or "plain", and `note` why.

    >>> weekly = probability("spacing", "recall", below=0.4, time=60).iloc[2]
    >>> f"{weekly['probability']:.0e}", weekly["method"]
    ('2e-04', 'tilted')
    """
    crossed = crossing(metric, below, above)
    require_precision(precision, max_replicates)
    question = Question(scenario, metric, ("time", time), seed, workers, progress)
    most = max_replicates if question.scenario.draws is None else min(max_replicates, len(question.scenario.draws))

    def until_precise(estimate: Callable[[range], _Estimate]) -> _Estimate:
        found = estimate(range(min(_FIRST, most)))
        while found.method != "exact" and found.reach > precision and (count := found.replicates) < most:
            found = estimate(range(count, min(more_replicates(count, found.reach, precision), most)))
        return found

    def row(schedule: str) -> dict[str, Any]:
        try:
            tilted = _Tilted(question, schedule, crossed)
            if (found := until_precise(partial(tilted.estimate, tilted.tune(), []))).note:
                raise NotApplicable(found.note)
        except NotApplicable as reason:
            found = until_precise(partial(_plain, question, schedule, crossed, []))._replace(note=str(reason))
        if found.method != "exact" and found.reach > precision:
            short = "the precision was not reached" if found.probability else "no hit, so ci_high is an upper bound"
            found = found._replace(note=f"{found.note}; {short}".removeprefix("; "))
        return {name: [value] for name, value in found._asdict().items()}

    return question.answer(row)


def _plain(question: Question, schedule: str, crossed: Crossing, counts: list[Array], more: range) -> _Estimate:
    """Add replicates of `run` to the `counts` of hits so far. The interval is Clopper and Pearson's."""

    def count(replicates: range) -> Any:
        return crossed(simulate(question.plan, schedule, replicates)["all", question.metric]).sum()

    if not question.plan.is_random(schedule):
        return _Estimate(certain := float(count(range(1))), certain, certain, 1, "exact")
    counts += question.in_blocks(count, more, question.plan.block_size)
    hits, total, tail = int(np.sum(counts)), more.stop, (1 - CONFIDENCE) / 2
    low = betaincinv(hits, total - hits + 1, tail) if hits else 0.0
    high = betaincinv(hits + 1, total - hits, 1 - tail) if hits < total else 1.0
    return _Estimate(hits / total, float(low), float(high), total, "plain")


class _Tilted:
    """The parts that chance decides, which are neurons or whole items, and draws of them. Raises NotApplicable."""

    def __init__(self, question: Question, schedule: str, crossed: Crossing) -> None:
        self.question, self.crossed, metric, model = question, crossed, question.metric, question.plan.model
        lossless = model.dynamics.scales or isinstance(model, VesicleModel)
        if reason := "there are no losses of neurons to tilt" if lossless else question.why_not_by_neurons():
            raise NotApplicable(reason)
        retention, classes = exact_retention(question.plan, schedule)
        self.loss, self.layers = 1 - (retention := retention[0, classes]), None
        if metric == "recall" and isinstance(model, TraceModel):
            neurons = retention.reshape(len(model.items), -1).T
            self.loss = recall_chance(1 - model.recall_by_count, neurons if np.ptp(neurons, 0).any() else neurons[:1])
        elif metric != "retained":
            if isinstance(model, TraceModel) and (model.read_out.spread or model.read_out.softness):
                raise NotApplicable(f"{metric} may also depend on ease and luck")
            self.layers = np.repeat(np.arange(len(model.layers)), model.layers)
        self.in_doubt = (self.loss > 1e-200) & (self.loss < 1 - 1e-15)
        if not 0 < (parts := int(self.in_doubt.sum())) <= _MOST_PARTS:
            raise NotApplicable(f"there are over {_MOST_PARTS:,} parts to tilt" if parts else "no loss is in doubt")
        self.plan = question.plan_with(mode="bernoulli")  # which at one time is the same as "independent"
        self.size = max(1, min(_FIRST if self.layers is None else 4 * model.block_size, _PARTS_IN_A_BLOCK // parts))

    def _hits(self, proposal: Proposal, stage: str, replicates: range) -> Array:
        """Who is lost, in those of these replicates in which the event happens."""
        lost = proposal.draw(self._rng(f"{stage} {replicates.start}"), len(replicates))
        return np.asarray(lost[self._happens(lost, None if self.layers is None else Block(self.plan, replicates))])

    def _happens(self, lost: Array, block: Block | None) -> Array:
        held = np.tile(self.loss < 0.5, (len(lost), 1))
        held[:, self.in_doubt] = ~lost
        return self.crossed(value_with(block, held) if block else held.mean(1))

    def _cut_sets(self, surprises: Array, some: range) -> Array:
        """Put each of these hits' surprises right in turn, unless the event needs it."""
        left, block, rows = surprises[some], Block(self.plan, some), np.arange(len(some))
        turns = np.argsort(self._rng(f"cuts {some.start}").random(left.shape) - left)
        for parts in turns.T[: left.sum(1).max()]:
            before, left[rows, parts] = left[rows, parts], False
            left[rows, parts] = before & ~self._happens(left ^ (self.loss[self.in_doubt] > 0.5), block)
        return np.asarray(left)

    def _rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng(stream(self.question.seed, name))

    def tune(self) -> Proposal:
        """Fit each pilot's proposal to the heaviest hits so far, until the last pilots have even enough weights."""
        proposal = broad = ladder(self.loss[self.in_doubt])
        lost, logs, recent = np.zeros((0, len(broad.true)), np.bool_), np.zeros(0), list[Array]()
        layers = None if self.layers is None else self.layers[self.in_doubt]
        for pilot, count in enumerate(_PILOTS, 1):
            work = partial(self._hits, proposal, f"pilot {pilot}")
            hits = list(self.question.in_blocks(work, range(count), self.size))
            recent = [*recent[-3:], np.concatenate([proposal.log_weights(some) for some in hits])]
            if pilot == 1:
                first = np.vstack(hits) ^ (broad.true > 0.5)  # surprises: the parts in their less likely state
            if np.minimum(np.exp(recent[-1]), 10).sum() > _COMMON * count:
                raise NotApplicable("the event is not rare")
            order = np.argsort(-(logs := np.append(logs, recent[-1])))[: min(count // 2, _PARTS_KEPT // lost.shape[1])]
            lost, logs = np.vstack([lost, *hits])[order], logs[order]
            if not len(logs):
                continue
            weights = softmax(np.minimum(logs, logs[min(len(logs) // 4, 100 + count // 40)]))
            proposal = tuned(broad, lost, weights, layers, self._rng(f"tuning {pilot}"))
            enough = effective_count(np.concatenate(recent)) >= _ENOUGH_IN_PILOTS
            if enough and (layers is None or pilot >= _LEAST_PILOTS):
                break
        if proposal is broad:
            raise NotApplicable("no tilt brought the event about")
        first = first[np.argsort(first.sum(1), kind="stable")[:_CUT_SETS]]
        if layers is None or not len(first := first[first.sum(1) <= _MOST_SURPRISES]):
            return proposal
        cuts = np.vstack(list(self.question.in_blocks(partial(self._cut_sets, first), range(len(first)), self.size)))
        if not (completed := with_cut_sets(proposal, cuts, np.exp(recent[-1]).sum() / count)):
            raise NotApplicable("there are too many separate ways to fail")
        return completed

    def estimate(self, proposal: Proposal, found: list[Array], more: range) -> _Estimate:
        """Add replicates to the log weights of the hits `found` so far."""
        work = partial(self._hits, proposal, "tilted")
        found += self.question.in_blocks(lambda some: proposal.log_weights(work(some)), more, self.size)
        logs, count = np.concatenate(found), more.stop
        mean, effective = np.exp(logs).sum() / count, effective_count(logs)
        if effective < _LEAST_EFFECTIVE or not mean:
            note = f"the weights degenerated, to {effective:.0f} effective hits that suggest about {mean:.0e}"
            return _Estimate(mean, 0, 1, count, "tilted", note)
        factor = np.exp(t_quantile(effective - 1) * np.sqrt(max(1 / effective - 1 / count, 0)))
        return _Estimate(mean, mean / factor, min(mean * factor, 1), count, "tilted")
