"""What every network that is probed on a task has, whoever computes its outputs: items, targets, state and metrics."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from neurosim.compiled.draws import normals, stream
from neurosim.compiled.jit import kernel
from neurosim.compiled.vectors import Array
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.model import Level, Memory, Model, Scores
from neurosim.engine.networks.scoring import SCORED, Targets, pad_targets, score
from neurosim.engine.neurons.exact import ExactRetention
from neurosim.errors import InputError, refusal
from neurosim.io.arrays import finite_array
from neurosim.laws.law import RECALL, curve_factors
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.tables.task import Examples

_METRICS = ("recall", "retained", "output", "error", "max_error", "firings", "practices")


class TaskModel(Model):
    starts_blank = False
    classes: Array | None = None
    """The labels of the outputs."""
    owners: Array | slice = slice(None)
    """The neuron of each unit that forgets."""
    why_not_the_memos: str | None = None
    """How its forgetting differs from what the memo's theorems are about."""
    firings_by_item: Array
    """On how many of each item's examples each intact neuron fires, as [item, neuron]."""

    def __init__(
        self, scenario: Scenario, dynamics: Dynamics, examples: Examples, intact: Array, scored: Array | None = None
    ) -> None:
        """`intact` holds the outputs before any loss, as [example, output]. `layers` is already set.

        If an example has outputs at several positions, such as tokens, `scored` flags those that count, as
        [example, position]. `intact` then has a row for each of them.
        """
        owners = np.arange(len(intact)) if scored is None else np.nonzero(scored)[0]
        self.dynamics, forgetting = dynamics, scenario.forgetting
        self.noise, self.compensates = forgetting.noise, forgetting.compensate_bias
        if self.compensates:
            self.why_no_recall = 'leaves compensate_bias without the exact p(t) of each layer. Use "study".'
        self.decays = forgetting.decays_in(len(self.layers))
        """For each layer, the parameters that its retention scales. A Bernoulli neuron's mask acts on "a"."""
        self.curves, self.bias_drop = forgetting.curves(), forgetting.bias_drop
        if self.curves or self.bias_drop:
            self.why_not_the_memos = "a, w or b has a curve of its own" if self.curves else "the biases are lowered"
        for curve in self.curves.values():
            at_first = replace(curve, role=replace(curve.role, gives="1 at age 0", low=1 - 1e-9))
            curve_factors(at_first, dynamics.law, 1.0, 0.0, dynamics.initial)
        self.is_random = bool(self.noise or dynamics.draws) or not dynamics.scales
        if not np.isfinite(intact).all():
            row = owners[np.argwhere(~np.isfinite(intact))[0, 0]]
            raise InputError(
                f"task.x[{row}]: the intact network's output is not a finite {intact.dtype} on this example. "
                "Scale the inputs or the weights down."
            )
        self.items, positions = examples.grouped(len(intact if scored is None else scored))
        self.order = np.argsort(positions, kind="stable")
        """The examples with each item's together, so that an item is a range."""
        self.bounds = np.searchsorted(positions[self.order], np.arange(len(self.items) + 1))
        y = examples.numeric_y(self.classes)
        if y is not None and scored is not None and scored.shape[1] > 1:
            y = y[scored]
        self.score_order = np.argsort(positions[owners], kind="stable")
        self.score_bounds = np.searchsorted(positions[owners][self.score_order], np.arange(len(self.items) + 1))
        """As `order` and `bounds`, for the rows of `intact`."""
        if not (counts := np.diff(self.score_bounds)).all():
            item = self.items.names[int(counts.argmin())]
            raise refusal("task.item", item, "has only padding or targets of -100. Remove it.")
        tolerance = scenario.task.tolerance if scenario.task else None
        self.targets, self._missing = _targets(intact[self.score_order], y, self.score_order, tolerance)
        self.has_classes = "error" in self._missing
        """Whether the targets are class numbers."""
        scored_y = self.targets.classes.astype(np.intp) if self.has_classes else self.targets.values.T
        self.task_y = scored_y[np.argsort(self.score_order)]
        self.task_y.flags.writeable = False
        self.offer_metrics(by_layer=("retained", *SCORED[:3], "firings"))

    def offer_metrics(self, by_layer: tuple[str, ...]) -> None:
        overall = [name for name in _METRICS if name not in self._missing]
        self.metrics = {"all": overall, "item": overall, "layer": by_layer}
        self.default_metrics = [name for name in _METRICS[:4] if name in overall]

    def why_not(self, metric: str) -> str:
        return self._missing.get(metric, "only traces have reviews that can wait.")

    def firing_pattern(self, items: Array) -> Array:
        return np.asarray(np.dot(items.astype(np.float64), self.firings_by_item)[..., self.owners])

    def members(self, level: Level) -> tuple[Array, Array]:
        """The neurons of each group, as a list of them all and the bounds of the groups in it."""
        if level == "item":
            items, neurons = np.nonzero((self.firings_by_item > 0)[:, self.owners])
            return neurons.copy(), np.searchsorted(items, np.arange(len(self.items) + 1))
        return np.arange(sum(self.layers)), np.cumsum([0, *self.layers] if level == "layer" else [0, sum(self.layers)])

    def independent_parts(self, level: Level, metric: str) -> Array | int:
        return np.maximum(np.diff(self.members(level)[1]), 1) if metric == "retained" else 1


def _targets(intact: Array, y: Array | None, order: Array, tolerance: float | None) -> tuple[Targets, dict[str, str]]:
    """What the outputs should be, and the metrics that this leaves undefined, each with the reason."""
    outputs, missing = intact.shape[1], {}
    values, classes = intact, None
    if y is not None and outputs > 1 and y.size == len(y):
        classes = y.reshape(-1)[order]
        if (bad := (classes != np.rint(classes)) | (classes < 0) | (classes >= outputs)).any():
            problem = f"give class numbers from 0 to {outputs - 1}, or a column for each of the {outputs} outputs."
            raise refusal("task.y", classes[bad][0].item(), problem)
        missing = dict.fromkeys(("error", "max_error"), "task.y holds class numbers, which have no distance.")
    elif y is not None:
        if y.size != intact.size:
            problem = f"has the shape {y.shape}, but the network has {outputs} outputs. Give a column for each."
            raise InputError(f"task.y {problem}")
        values = finite_array("task.y", y.reshape(intact.shape), intact.dtype)[order]
    if outputs > 1 and tolerance is not None:
        problem = "has no effect: several outputs are recalled by their argmax. Remove it."
        raise refusal("task.tolerance", tolerance, problem)
    if outputs == 1 and tolerance is None:
        missing["recall"] = "a single output counts as recalled within task.tolerance, which is not given."
    return pad_targets(values, values.argmax(1) if classes is None else classes, tolerance or 0.0), missing


@kernel
def _share_surviving(probes_alive: Array, members: Array, bounds: Array, tally: Array, out: Array) -> None:
    for replicate in range(out.shape[0]):
        for group in range(out.shape[2]):
            tally[:] = 0
            for neuron in members[bounds[group] : bounds[group + 1]]:
                tally[np.uintp(probes_alive[replicate, np.uintp(neuron)])] += 1
            alive = size = bounds[group + 1] - bounds[group]
            for probe in range(out.shape[1]):
                alive -= tally[probe]
                out[replicate, probe, group] = alive / size


@kernel
def _group_means(values: Array, members: Array, bounds: Array, out: Array) -> None:
    """An item on which no neuron fires has no mean, and gets NaN."""
    for replicate in range(len(out)):
        for group in range(out.shape[2]):
            total = 0.0
            for neuron in members[bounds[group] : bounds[group + 1]]:
                total += values[replicate, np.uintp(neuron)]
            out[replicate, 0, group] = total / (bounds[group + 1] - bounds[group])


class TaskMemory(Memory):
    """All but the forward pass."""

    model: TaskModel

    def __init__(self, model: TaskModel, replicates: range) -> None:
        self.model, dynamics = model, model.dynamics
        self.replicates = dynamics.addresses(replicates)[:, None]
        self.population = dynamics.population(replicates, intact=True)
        self.practices = np.zeros((len(replicates), len(model.items)))
        if model.compensates or dynamics.scales:
            shape = len(replicates) if dynamics.draws or dynamics.stack else 1, sum(model.layers)
            self.exact = ExactRetention(self.population.law, self.population.initial[0] + np.zeros(shape), intact=True)
        self.only_losses = dynamics.losses_last and not (model.noise or model.compensates or model.learns)

    def practise(self, now: Array | int, items: Array, practice: int) -> None:
        fired = self.fired_as_it_stands(now, items) if practice == RECALL else self.model.firing_pattern(items)
        self.population.practise(now, fired, practice)
        if self.exact:
            self.exact.practise(now, fired, practice)
        self.practices += items

    def read(self, probes: Array, scores: Scores) -> None:
        masks = self.masks(probes)
        for (level, metric), out in scores.items():
            if metric == "retained" and self.model.dynamics.scales:
                out[...] = self.group_means(masks, level)
            elif metric == "retained":
                _share_surviving(masks, *self.model.members(level), np.empty(len(probes) + 1, np.intp), out)
            elif metric == "firings":
                out[...] = self.group_means(self.population.unpadded(self.population.state.firings)[0], level)
            elif metric == "practices":
                out[...] = (self.practices if level == "item" else self.practices.mean(1, keepdims=True))[:, None]
        if scored := {key: out for key, out in scores.items() if key[1] in SCORED}:
            self.read_outputs(masks, probes, scored)

    def outputs(self, now: int) -> Array:
        probes, model = np.array([now]), self.model
        found = self.output_values(self.masks(probes), probes)[..., : len(model.score_order)]
        return np.asarray(found.mT[:, np.argsort(model.score_order)])

    def masks(self, probes: Array) -> Array:
        """How much there is of each neuron, as [replicate, neuron]: the number of probes that it survives, or its p."""
        if self.exact and self.model.dynamics.scales:
            return self.exact.at(probes[0]) + np.zeros(self.population.shape)
        return self.population.survivals(probes)

    def group_means(self, values: Array, level: Level) -> Array:
        """From [replicate, neuron] to [replicate, 1, group]."""
        members, bounds = self.model.members(level)
        _group_means(values, members, bounds, means := np.empty((len(values), 1, len(bounds) - 1)))
        return means

    def scaling(self, retention: Array, now: Array | int) -> list[Array]:
        """Deterministic mode: the factors of each neuron's a, w and b, and by how much its bias is lowered."""
        assert self.exact
        model, exact = self.model, self.exact
        found = {
            name: np.where(np.repeat([name in own for own in model.decays], model.layers), retention, 1)
            for name in "awb"
        }
        for name, curve in model.curves.items():
            age, stability = now - exact.clock[..., 0], exact.mean_stability()
            found[name][...] = curve_factors(curve, self.population.law, retention, age, stability)
        return [*found.values(), model.bias_drop * (1 - retention)]

    def noise(self, now: Array | int) -> Array:
        """The δ of Eq. 124, as [replicate, neuron]."""
        model = self.model
        draws = normals(stream(model.dynamics.seed, "noise"), self.replicates, np.arange(sum(model.layers)), now)
        return np.asarray(model.noise * draws.astype(model.targets.values.dtype, copy=False))

    def shown(self, items: Array) -> Array:
        """Which examples a practice presents, as [replicate, example]."""
        return np.repeat(np.broadcast_to(items, self.practices.shape), np.diff(self.model.bounds), axis=1)

    def score_outputs(self, outputs: Array, rows: slice, scores: Scores) -> None:
        """Fill these replicates' scores, but for those of layers. `outputs` is as `score` takes it."""
        model, metrics = self.model, {metric for _, metric in scores}
        for level in {level for level, _ in scores} - {"layer"}:
            bounds = model.score_bounds if level == "item" else model.score_bounds[[0, -1]]
            for metric, figures in score(outputs, 0, model.targets, bounds, metrics).items():
                scores[level, metric][rows] = figures

    @abstractmethod
    def fired_as_it_stands(self, now: Array | int, items: Array) -> Array:
        """On how many examples of the flagged items each neuron fires, as [replicate, neuron]."""

    @abstractmethod
    def read_outputs(self, masks: Array, probes: Array, scores: Scores) -> None:
        """Fill the scores that need the forward pass."""

    @abstractmethod
    def output_values(self, masks: Array, probes: Array) -> Array:
        """At one probe, as [replicate, output, example], in the order in which they are scored."""
