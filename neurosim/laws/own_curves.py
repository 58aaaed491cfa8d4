"""What can be seen of a user's forgetting curve before a run, by computing it on a grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neurosim.compiled.expressions import Tree, compute
from neurosim.compiled.vectors import Array
from neurosim.io.durations import LAST_TICK
from neurosim.laws.formulas import Formula, parse

_ROUNDING = 1e-9
_FINE, _COARSE = 3000, 150  # ages on the grid, for one set of parameters and for many


def _sets(values: Mapping[str, Any]) -> dict[str, Array]:
    """The parameters as [set, 1, 1]."""
    return {name: np.reshape(value, (-1, 1, 1)) for name, value in values.items()}


def is_scale_free(curve: Tree, values: Mapping[str, Any]) -> bool:
    """Whether it depends on age / stability alone. Scaling both by a power of 4 is exact, also under a root."""
    stability, ratio = 4.0 ** np.arange(-16, 17, 4)[:, None], np.geomspace(1e-9, 1e9, _COARSE)
    some = {name: value[:8] for name, value in _sets(values).items()}
    found = compute(curve, some | {"age": ratio * stability, "stability": stability}) + 0 * ratio * stability
    return bool(np.allclose(found, found[..., :1, :], rtol=0, atol=_ROUNDING, equal_nan=True))


def check_curve(curve: Formula, values: Mapping[str, Any], stabilities: Array, unit: float) -> None:
    """Refuse one that does not start at 1, rises, or is no chance. `unit` is that of `stabilities`, in ticks."""
    ages = np.append(0, np.geomspace(1, LAST_TICK, _COARSE if any(map(np.ndim, values.values())) else _FINE))
    grid = _sets(values) | {"age": ages / unit, "stability": stabilities[:, None]}
    found = compute(parse(curve.text), grid) + np.zeros((len(stabilities), len(ages)))
    problems = {
        "A curve must start at 1.": (ages == 0) & ~(np.abs(found - 1) < _ROUNDING),
        "A curve must never rise, and this one is lower at an earlier age.": (
            found > np.minimum.accumulate(found, axis=-1) + _ROUNDING
        ),
        "": ~(found >= -_ROUNDING),
    }
    for problem, bad in problems.items():
        if bad.any():
            names = dict.fromkeys(["age", *curve.shown])
            there = {name: np.broadcast_to(grid[name], bad.shape).flat[bad.argmax()] for name in names}
            raise curve.failure(found.flat[bad.argmax()], there, problem)
