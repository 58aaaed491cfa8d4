"""What every network that is probed on a task has, whoever computes its outputs: items, targets and metrics."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.engine.dynamics import Dynamics
from neurosim.engine.model import Level, Model
from neurosim.engine.networks.scoring import SCORED, Targets, pad_targets
from neurosim.errors import InputError, refusal
from neurosim.io.arrays import finite_array
from neurosim.laws.law import curve_factors
from neurosim.scenario.tables.forgetting import Forgetting
from neurosim.scenario.tables.task import Examples


class TaskModel(Model):
    starts_blank = False
    classes: Array | None = None
    """The labels of the outputs."""
    owners: Array | slice = slice(None)
    """The neuron of each unit that forgets."""
    why_not_the_memos: str | None = None
    """How its forgetting differs from what the memo's theorems are about."""

    def __init__(
        self,
        intact: Array,
        examples: Examples,
        tolerance: float | None,
        forgetting: Forgetting,
        dynamics: Dynamics,
        scored: Array | None = None,
    ) -> None:
        """`intact` holds the outputs before any loss, as [example, output]. `layers` is already set.

        If an example has outputs at several positions, such as tokens, `scored` flags those that count, as
        [example, position]. `intact` then has a row for each of them.
        """
        owners = np.arange(len(intact)) if scored is None else np.nonzero(scored)[0]
        self.examples, self.dynamics = examples, dynamics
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
            raise refusal(
                "task.item", self.items.names[int(counts.argmin())], "has only padding or targets of -100. Remove it."
            )
        self.targets, self._missing = _targets(intact[self.score_order], y, self.score_order, tolerance)
        self.has_classes = "error" in self._missing
        """Whether the targets are class numbers."""
        scored_y = self.targets.classes.astype(np.intp) if self.has_classes else self.targets.values.T
        self.task_y = scored_y[np.argsort(self.score_order)]
        self.task_y.flags.writeable = False
        overall = [
            name for name in ("recall", "retained", *SCORED[:3], "firings", "practices") if name not in self._missing
        ]
        self.metrics = {"all": overall, "item": overall, "layer": ("retained", *SCORED[:3], "firings")}
        self.default_metrics = [name for name in overall if name in ("recall", "retained", "output", "error")]

    @property
    @abstractmethod
    def firings_by_item(self) -> Array:
        """On how many of each item's examples each intact neuron fires, as [item, neuron]."""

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
            raise InputError(
                f"task.y has the shape {y.shape}, but the network has {outputs} outputs. Give a column for each."
            )
        values = finite_array("task.y", y.reshape(intact.shape), intact.dtype)[order]
    if outputs > 1 and tolerance is not None:
        raise refusal(
            "task.tolerance", tolerance, "has no effect: several outputs are recalled by their argmax. Remove it."
        )
    if outputs == 1 and tolerance is None:
        missing["recall"] = "a single output counts as recalled within task.tolerance, which is not given."
    return pad_targets(values, values.argmax(1) if classes is None else classes, tolerance or 0.0), missing
