"""What an experiment notes down: findings, which become rows of the table, and plots."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike


class Curve(NamedTuple):
    """Simulated values, or in the style "theory" those of a formula."""

    label: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dots", "steps", "theory"] = "line"


class Plot(NamedTuple):
    title: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]
    log: str


class Notes:
    """A finding is a claim, with whether the experiment bore it out, and then its `figures`."""

    def __init__(self) -> None:
        self.findings: list[dict[str, Any]] = []
        self.plots: list[Plot] = []

    def about(self, label: str) -> None:
        """Name the place in the paper that the next claims belong to."""
        self._label = label

    def should_hold(self, claim: str, borne_out: bool | np.bool) -> None:
        """A claim of the paper's that is right. If it fails, the simulator is at fault."""
        self._add("memo", claim, "holds" if borne_out else "violated")

    def ours(self, claim: str, borne_out: bool | np.bool) -> None:
        """The same for one that the paper does not make: a mended form, a further result, or a control."""
        self._add("neurosim", claim, "holds" if borne_out else "violated")

    def as_printed(self, claim: str, borne_out: bool | np.bool) -> None:
        """A claim as the paper prints it, put to a counterexample."""
        self._add("memo", claim, "not refuted" if borne_out else "wrong")

    def in_passing(self, claim: str, borne_out: bool | np.bool) -> None:
        """A remark of the paper's, with no formula to refute, that the experiment does not bear out."""
        self._add("memo", claim, "not refuted" if borne_out else "fails here")

    def stretched(self, claim: str, borne_out: bool | np.bool) -> None:
        """A claim taken outside its hypotheses, to show that they are needed."""
        self._add("neurosim", claim, "not refuted" if borne_out else "fails here")

    def _add(self, source: str, claim: str, verdict: str) -> None:
        self.findings.append({"label": self._label, "claim": claim, "verdict": verdict, "source": source})

    def figures(self, text: str, /, **values: ArrayLike) -> None:
        """What was found for the last claim. `text` is a format string for the `values`."""
        self.findings[-1]["figures"] = text.format(**{name: _Listed(value) for name, value in values.items()})
        self.findings[-1]["values"] = {name: np.asarray(value).tolist() for name, value in values.items()}

    def plot(self, title: str, x_label: str, y_label: str, curves: Sequence[Curve], log: str = "") -> None:
        """`log` has the letters of the logarithmic axes."""
        self.plots.append(Plot(title, x_label, y_label, curves, log))


Experiments: TypeAlias = Sequence[Callable[[Notes], None]]


class _Listed(NamedTuple):
    """Formats a number, or each number of a list."""

    value: ArrayLike

    def __format__(self, spec: str) -> str:
        return ", ".join(format(number, spec or ".4g") for number in np.ravel(self.value).tolist())
