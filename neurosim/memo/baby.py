"""Section 8.5: babies mostly forget. The paper gives no equations, so this is a smallest model of its words.

A baby is born with 1000 random polynomials of degree 5 on one basis layer, each the detector of a pattern. No weight is
ever trained. Detectors fade, firing strengthens them, and faint ones are deleted.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

import neurosim as ns
from neurosim.compiled.serial_blas import serial_blas
from neurosim.compiled.vectors import Array
from neurosim.memo.bench import BETA, SEED
from neurosim.memo.notes import Curve, Experiments, Notes

DETECTORS, DEGREE, POINTS = 1000, 5, 32
NOISE, LIKENESS = 0.03, 0.8
"""The noise on each point of a stimulus, and the cosine with it past which a detector fires."""
WEEKS, SHOWINGS = 30, 5
DECAY, FLOOR = 0.25, 0.05
"""The α of a week, and the strength below which a detector is deleted."""
NEVER = np.inf
FROM_BIRTH = (1, 1, 1, NEVER, NEVER, NEVER)
"""For each of the six patterns, the week from which it is shown."""


class Childhood(NamedTuple):
    """The detectors alive in each week, and for each pattern the share of sights that some detector answers."""

    alive: Array
    detected_at_birth: Array
    detected: Array


class Baby:
    """`patterns` and `detectors` are unit vectors over the points, a row for each."""

    def __init__(self) -> None:
        x = chebyshev.chebpts1(POINTS)
        orthonormal, triangle = np.linalg.qr(np.vander(x, DEGREE + 1, increasing=True))
        mixtures = np.random.default_rng(SEED).normal(size=(DEGREE + 1, DETECTORS))
        self.patterns = orthonormal.T
        self.detectors = _unit(ns.polynomial_basis(np.linalg.solve(triangle, mixtures).T).predict(x).T)

    def responses(self, patterns: Array, generator: np.random.Generator) -> Array:
        """Whether each detector would fire, as [stimulus, detector], at a noisy sight of each of these patterns."""
        stimuli = self.patterns[patterns] + generator.normal(0, NOISE, (len(patterns), POINTS))
        return np.asarray(_unit(stimuli) @ self.detectors.T > LIKENESS)

    def grow_up(self, starts: Sequence[float], decay: float = DECAY, floor: float = FLOOR) -> Childhood:
        generator = np.random.default_rng([SEED, 1])
        strength, alive = np.ones(DETECTORS), [np.ones(DETECTORS, bool)]
        for week in range(1, WEEKS + 1):
            strength *= np.exp(-decay)
            strength[strength < floor] = 0
            shown = np.repeat(np.flatnonzero(np.array(starts) <= week), SHOWINGS)
            strength = np.minimum(1, strength * np.exp(BETA * self.responses(shown, generator).sum(0)))
            alive.append(strength > 0)
        trials = self.responses(np.repeat(np.arange(DEGREE + 1), 20), generator).reshape(DEGREE + 1, 20, DETECTORS)
        at_birth, at_last = ((trials & living).any(2).mean(1) for living in (alive[0], alive[-1]))
        return Childhood(np.sum(alive, axis=1), at_birth, at_last)


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


@serial_blas()  # threads slow such small products down
def baby_forgetting(notes: Notes) -> None:
    notes.about("§8.5")
    baby = Baby()
    usual = baby.grow_up(FROM_BIRTH)
    seen, unseen = usual.detected.reshape(2, 3).mean(1)
    selective = seen > 0.95 and unseen < 0.05
    notes.ours("Forgetting, with our rule that deletes faint detectors, makes a baby selective", selective)
    text = "{alive} of 1000 detectors live; they detect {seen:.0%} of seen patterns and {unseen:.0%} of unseen ones"
    notes.figures(text, alive=usual.alive[-1], seen=seen, unseen=unseen)
    at_birth = usual.detected_at_birth[:3].mean()
    notes.stretched("It also makes detection better", seen > at_birth)
    notes.figures("{at_birth:.0%} at birth, and {seen:.0%} in week 30", at_birth=at_birth, seen=seen)

    weeks, period = np.arange(1, 21), np.log(1 / FLOOR) / DECAY
    fourth = np.array([baby.grow_up((1, 1, 1, week, NEVER, NEVER)).detected[3] for week in weeks.tolist()])
    notes.ours("There is a critical period, which our deletion rule sets", np.array_equal(fourth > 0.5, weeks < period))
    text = "a pattern first shown in week 11, 12 ends up detected {detected:.0%}; ln(1/0.05)/0.25 = {period:.2f}"
    notes.figures(text, detected=fourth[10:12], period=period)

    dark = baby.grow_up([NEVER] * 6)
    notes.ours("Control: with no stimuli, all detectors die", dark.alive[-1] == 0)
    notes.figures("{alive} live", alive=dark.alive[-1])
    for name, control in {"decay": {"decay": 0.0}, "deletion": {"floor": 0.0}}.items():
        child = baby.grow_up(FROM_BIRTH, **control)
        alive, unseen = child.alive[-1], child.detected[3:].mean()
        notes.ours(f"Control: with no {name}, nothing is selected", alive == DETECTORS and child.detected.min() > 0.95)
        notes.figures("{alive} live, and detect {unseen:.0%} of unseen patterns", alive=alive, unseen=unseen)
    lives = {"no deletion": child, "three patterns": usual, "no stimuli": dark}
    curves = [Curve(name, np.arange(WEEKS + 1), life.alive, "steps") for name, life in lives.items()]
    notes.plot("Detectors are pruned", "Week", "Detectors alive", curves)
    curves = [
        Curve("a fourth pattern", weeks, fourth, "dots"),
        Curve("ln(1/0.05)/0.25", [period] * 2, [0, 1], "theory"),
    ]
    notes.plot("The critical period", "Week in which it is first shown", "Share detected in week 30", curves)


EXPERIMENTS: Experiments = (baby_forgetting,)
