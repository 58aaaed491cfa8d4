"""`rank_layers`: which layer's forgetting costs the most."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neurosim.api.running import run
from neurosim.compiled.vectors import Array
from neurosim.engine.live.simulation import seeded
from neurosim.engine.networks.task_model import TaskModel
from neurosim.engine.plan import chosen_schedule, make_plan
from neurosim.errors import InputError, printable, refusal, suggest
from neurosim.io.durations import TICKS, Duration, ticks
from neurosim.reports.console import new_table
from neurosim.reports.wording import difference
from neurosim.runs.statistics import Moments, paired_half_width
from neurosim.scenario.draws import LIFESPANS
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import checked
from neurosim.scenario.tables.probes import OwnMetric, metric_name
from neurosim.scenario.unused_keys import with_timely_lesions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOSSES = {"recall": "Loss of accuracy", "error": "Rise in RMS error", "max_error": "Rise in the largest error"}
_COLUMNS = ["loss", "ci_low", "ci_high", "lead", "lead_low", "lead_high"]


@dataclass(frozen=True, repr=False)
class LayerRanking:
    """The layers in `table`, the one that matters most first.

    `loss` is how much worse `metric` is at `time` than the `baseline`, in which nothing forgets. `lead` is by how much
    that exceeds the next layer's loss. Both come with 95% intervals from paired replicates.
    """

    table: pd.DataFrame
    metric: str
    baseline: float
    time: float
    scenario: Scenario
    label: str
    """What `loss` is, in words. For a metric of your own it is the fall, or the rise if forgetting makes it rise."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A bar for each layer's loss, with its interval."""
        from neurosim.reports.plots import new_axes  # matplotlib is slow to import

        axes, table, scale = ax or new_axes(managed=True), self.table, 100 if self.metric == "recall" else 1
        reach = scale * (table[["ci_low", "ci_high"]].to_numpy().T - table["loss"].to_numpy())
        axes.barh(range(len(table)), scale * table["loss"], height=0.6, xerr=np.abs(reach), capsize=3)
        labels = [f"{name} ({count:,})" for name, count in zip(table["name"], table["neurons"], strict=True)]
        axes.set_yticks(range(len(table)), labels, parse_math=False)
        axes.set_ylim(len(table) - 0.5, -0.5)
        axes.set_ylabel("Layer (neurons)")
        axes.set_xlabel(f"{self.label}{' (points)' if scale > 1 else ''}, with its 95% interval", parse_math=False)
        axes.set_title(self._heading("\n"), fontsize="medium", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        return axes

    def _heading(self, gap: str) -> str:
        baseline = f"{self.baseline:.1%}" if self.metric == "recall" else f"{self.baseline:.3g}"
        what = f"{self.label} at {self.scenario.time_unit} {self.time:g} when each layer alone forgets"
        return f"{what}{gap}(from {baseline}; {self.scenario.replicates:,} replicates)"

    def _repr_html_(self) -> str:
        from neurosim.reports.page import Page  # a script has no need of its templates

        page, table = Page(self.scenario.title), new_table("name", "layer", "neurons", "loss", "lead over the next")
        for _, layer, name, neurons, *figures in self.table.itertuples():
            gaps = ("" if np.isnan(own[0]) else difference(self.metric, *own) for own in (figures[:3], figures[3:]))
            table.add_row(name, str(layer), f"{neurons:,}", *gaps)
        page.print(f"{self._heading(' ')}{', in points' * (self.metric == 'recall')}. Means ± their 95% intervals.")
        page.print(table)
        return page.html(whole=False)

    def __repr__(self) -> str:
        digits = "{:.4f}" if self.metric == "recall" else "{:.4g}"
        table = self.table.to_string(index=False, float_format=digits.format, na_rep="")
        return printable(f"{self._heading(' ')}\n{table}")


def rank_layers(
    scenario: Scenario | str | Path,
    *,
    time: Duration | None = None,
    metric: str | OwnMetric | None = None,
    schedule: str | None = None,
    replicates: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
) -> LayerRanking:
    """Let each layer alone forget as the scenario says, and rank the layers by the accuracy that this costs.

    By default `time` is the last probe, `schedule` is the first, and `metric` is `recall`, or without that `error`.
    It may also be a function of your own, or the name of one in `probes.metrics`.

    >>> rank_layers("digits").table["name"].tolist()
    ['layer 2', 'layer 1']
    """
    scenario = seeded(scenario, seed)
    scenario.refuse_sweep()
    unit, schedule = scenario.time_unit, chosen_schedule(schedule, scenario.schedules)
    tick = scenario.probes.ticks(unit)[-1] if time is None else checked("time", time, ticks, unit)
    if scenario._drawn().sources.keys() & LIFESPANS:
        raise InputError("rank_layers sets each layer's stability itself, so it cannot be drawn. Give numbers.")
    own = scenario.probes.own_metrics() | ({metric_name(metric): metric} if callable(metric) else {})
    key = "stability" if scenario.forgetting.half_life is None else "half_life"
    count, probes = scenario.replicates if replicates is None else replicates, {"times": [f"{tick} microseconds"]}
    chosen = {name: table for name, table in scenario.schedules.items() if name == schedule}
    scenario = scenario.replace({"replicates": count, "probes": probes, "schedules": chosen})
    scenario = scenario if time is None else with_timely_lesions(scenario)
    model = make_plan(scenario.replace({f"forgetting.{key}": "inf", "forgetting.unit": None}), 0).model
    if not isinstance(model, TaskModel):
        raise InputError("Only a network with weights has layers to rank. Give the scenario one, and a task.")
    available = [name for name in _LOSSES if name in model.metrics["all"]] + list(own)
    if (metric := metric_name(metric or available[0])) not in available:
        raise refusal("metric", metric, f"cannot rank this network's layers. {suggest(metric, available)}")
    scenario.forgetting.stabilities(model.layers, unit, model.dynamics.law)  # refuses a list of the wrong length
    spans = _by_layer(getattr(scenario.forgetting, key), list(model.layers))

    def score(forgets: int | None) -> Array:
        lifespans = [span if index == forgets else "inf" for index, span in enumerate(spans)]
        changes = {f"forgetting.{key}": lifespans, "probes.metrics": [own.get(metric, metric)]}
        return np.asarray(run(scenario.replace(changes), workers=workers).trajectories[metric])

    def paired(first: Array, second: Array) -> list[float]:
        differences = Moments((1,))
        differences.add(first - second)
        random = model.is_random or bool(np.ptp(first - second))
        # Where no pair differed from the rest, one might still have: in all examples at once, or by the layers' gap.
        unseen = 1 if metric == "recall" else np.ptp([first.mean(), second.mean()]) or np.nan
        mean, half = differences.mean.item(), paired_half_width(differences, unseen).item() if random else 0
        return [mean, mean - half, mean + half]

    baseline, scores = score(None), [score(index) for index in range(len(spans))]
    rises = np.mean(scores) > baseline.mean() if metric in own else metric != "recall"
    label, level = _LOSSES.get(metric, f"{'Rise' if rises else 'Fall'} in {metric}"), float(baseline.mean())
    if rises:  # so that more is better
        baseline, scores = -baseline, [-values for values in scores]
    order = np.argsort([values.mean() for values in scores], kind="stable")
    leads = [paired(scores[below], scores[index]) for index, below in pairwise(order)]
    figures = np.hstack([[paired(baseline, scores[index]) for index in order], [*leads, [np.nan] * 3]])
    labels = {"layer": order + 1, "name": np.take(_names(model), order), "neurons": np.take(model.layers, order)}
    table = pd.DataFrame(labels | dict(zip(_COLUMNS, figures.T, strict=True)))
    return LayerRanking(table, metric, level, tick / TICKS[unit], scenario, label)


def _by_layer(spans: Any, layers: list[int]) -> list[Any]:
    """What `stability` or `half_life` says of each layer."""
    if not isinstance(spans, tuple):
        return [spans] * len(layers)
    if len(spans) == len(layers):
        return list(spans)
    return [list(own) for own in np.split(np.array(spans, object).ravel(), np.cumsum(layers)[:-1])]


def _names(model: TaskModel) -> list[str]:
    vertices: dict[int, list[str]] = {}
    for vertex, data in model.graph().nodes.items():
        if len(data["neurons"]):
            vertices.setdefault(data["layer"], []).append(str(vertex))
    return [", ".join(own[:3] + ["..."] * (len(own) > 3)) for _, own in sorted(vertices.items())]
