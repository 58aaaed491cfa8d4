"""What an experiment reports: findings, which become rows of the table, and plots."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

Kind = Literal["theorem", "printed", "stretched"]
Source = Literal["memo", "neurosim"]

VERDICTS: dict[Kind, tuple[str, str]] = {
    "theorem": ("holds", "violated"),
    "printed": ("not refuted", "wrong"),
    "stretched": ("not refuted", "fails here"),
}
"""For each kind of claim, the verdict if the experiment bears it out, and the verdict if it does not."""


@dataclass(frozen=True)
class Finding:
    """A claim, whether the experiment bore it out, and the values that `figures` is a format string for."""

    kind: Kind
    source: Source
    label: str
    claim: str
    borne_out: bool
    figures: str
    values: dict[str, Any]

    @property
    def verdict(self) -> str:
        return VERDICTS[self.kind][not self.borne_out]

    @property
    def text(self) -> str:
        return self.figures.format(**{name: _Listed(value) for name, value in self.values.items()})


@dataclass(frozen=True)
class _Listed:
    """Formats a number, or each number of a list."""

    value: Any

    def __format__(self, spec: str) -> str:
        return ", ".join(format(number, spec or ".4g") for number in np.ravel(self.value).tolist())


@dataclass(frozen=True)
class _Claim:
    kind: Kind
    source: Source

    def __call__(self, label: str, claim: str, borne_out: bool | np.bool, figures: str, /, **values: Any) -> Finding:
        plain = {name: np.asarray(value).tolist() for name, value in values.items()}
        return Finding(self.kind, self.source, label, claim, bool(borne_out), figures, plain)


should_hold = _Claim("theorem", "memo")
"""A claim of the paper's that is right. If it fails, the simulator is at fault."""
our_claim = _Claim("theorem", "neurosim")
"""The same for one that the paper does not make: a mended form, a further result, or a control."""
as_printed = _Claim("printed", "memo")
"""A claim as the paper prints it, put to a counterexample."""
in_passing = _Claim("stretched", "memo")
"""A remark of the paper's, with no formula to refute, that the experiment does not bear out."""
stretched = _Claim("stretched", "neurosim")
"""A claim taken outside its hypotheses, to show that they are needed."""


@dataclass(frozen=True)
class Curve:
    """Simulated values, or in the style "theory" those of a formula."""

    label: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dots", "steps", "theory"] = "line"


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    curves: Sequence[Curve]
    log: Literal["", "x", "y", "xy"] = ""


Report: TypeAlias = Iterator[Finding | Plot]
Experiments: TypeAlias = Sequence[Callable[[], Report]]
