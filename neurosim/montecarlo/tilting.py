"""Importance sampling of independent parts that may each be lost: proposals, their weights, and their tuning.

A proposal is a mixture, since a network can fail in many ways and one tilt would serve only one of them. It always
keeps some untilted draws, which bounds every weight, and some at every strength of tilt, which keep looking for ways
that the pilots missed. The tuning is the cross-entropy method, with capped weights in place of rising levels.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, softmax

from neurosim.compiled.vectors import Array

_EDGE = 1e-15  # keeps a tilted chance from 0 and 1
_WAYS, _ROUNDS_OF_EM = 32, 8
_NEGLIGIBLE, _MOST_UNSEEN = 1e-3, 0.03  # shares of the estimate: of one cut set, and of all that were never met
_HEAVY, _UNDRAWN = 20, 1000  # a cut set's weight over the estimate, when it is drawn too seldom, and next to never
_TRUST, _PRIOR_HITS = 0.8, 3  # a way's chances are drawn toward those of the layers, or it would fit its hits alone


class Proposal:
    """Chances of loss as [component, part], in place of the `true` ones, and each component's share of the draws."""

    def __init__(self, true: Array, chances: Array, shares: Array | float = 1.0) -> None:
        self.true, self.chances = true, np.clip(np.atleast_2d(chances), np.minimum(true, _EDGE), 1 - _EDGE)
        self.shares = (shares := np.broadcast_to(shares, len(self.chances))) / shares.sum()
        self._slopes = (logit(self.chances) - logit(true)).T
        self._none_lost = (np.log1p(-self.chances) - np.log1p(-true)).sum(1) + np.log(self.shares)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Who is lost, as [replicate, part]."""
        chances: Array = self.chances[rng.choice(len(self.shares), count, p=self.shares)]
        return rng.random(chances.shape) < chances

    def log_ratios(self, lost: Array) -> Array:
        """Of each component's part in the chance of a draw, to its true chance."""
        return np.asarray(lost.astype(np.float64) @ self._slopes + self._none_lost)

    def log_weights(self, lost: Array) -> Array:
        """The likelihood ratio of each draw, against the whole mixture."""
        most = (ratios := self.log_ratios(lost)).max(1)
        return np.asarray(-most - np.log(np.exp(ratios - most[:, None]).sum(1)))


def _blend(*parts: tuple[float, Proposal]) -> Proposal:
    shares = np.concatenate([share * part.shares for share, part in parts])
    return Proposal(parts[0][1].true, np.vstack([part.chances for _, part in parts]), shares)


def effective_count(log_weights: Array) -> float:
    """So many equal weights would be as good."""
    return float(1 / (softmax(log_weights) ** 2).sum()) if len(log_weights) else 0


def _tilted(true: Array, share: float) -> Array:
    """The odds of every loss times one factor, at which this share is lost on average."""
    odds, share = logit(true), min(max(share, 0.1 * true.mean() / len(true)), 1 - 0.1 * (1 - true.mean()) / len(true))
    return np.asarray(expit(odds + brentq(lambda shift: expit(odds + shift).mean() - share, -800, 800, xtol=1e-3)))


def ladder(true: Array) -> Proposal:
    """The true chances, and ever more or fewer losses: by a factor on the odds, and by a hazard that all share."""
    count, mean = len(true), true.mean()
    steps = 1.5 * 1.35 ** np.arange(30) / (2 * np.sqrt(count))  # on this scale, 1.5 standard deviations and more
    angles = np.clip(np.arcsin(np.sqrt(mean)) + np.append(-steps, steps), 0, np.pi / 2)
    shares = np.unique(np.clip(np.sin(angles) ** 2, 0.5 / count, 1 - 0.5 / count))
    alike = [true * own / mean if own < mean else 1 - (1 - true) * (1 - own) / (1 - mean) for own in shares]
    rungs = np.array([_tilted(true, share) for share in shares] + alike if np.ptp(true) else alike)
    return _blend((1, Proposal(true, true)), (9, Proposal(true, rungs)))


def tuned(broad: Proposal, lost: Array, weights: Array, layers: Array | None, rng: np.random.Generator) -> Proposal:
    """A proposal like these hits, of which the heaviest come first. Without `layers`, only their counts matter."""
    true, seen, by_layer = broad.true, weights @ (lost := lost.astype(np.float64)), np.empty_like(broad.true)
    if layers is None:
        return _blend((0.1, broad), (0.9, Proposal(true, _tilted(true, seen.mean()))))
    for layer in np.unique(layers):
        by_layer[layers == layer] = _tilted(true[layers == layer], seen[layers == layer].mean())
    smooth = (2 * by_layer + seen.mean()) / 3  # so that a layer in which no hit has a loss is still tried
    seeds = np.append(np.arange(min(len(lost), _WAYS // 4)), rng.choice(len(lost), 3 * _WAYS // 4, p=weights))
    ways = Proposal(true, (by_layer + seen + 2 * lost[seeds]) / 4)
    for _ in range(_ROUNDS_OF_EM):
        own = weights * softmax(ways.log_ratios(lost), axis=1).T + 1e-100
        hits = (totals := own.sum(1)[:, None]) ** 2 / (own**2).sum(1)[:, None]
        trust = _TRUST * hits / (hits + _PRIOR_HITS)
        ways = Proposal(true, trust * (own @ lost) / totals + (1 - trust) * smooth, totals[:, 0])
    ways = Proposal(true, ways.chances, ways.shares + 1 / _WAYS)
    return _blend((0.1, broad), (0.2, Proposal(true, np.array([by_layer, (smooth + seen) / 2]))), (0.7, ways))


def with_cut_sets(proposal: Proposal, cuts: Array, estimate: float) -> Proposal | None:
    """Add a way for each cut set that matters. None if those that it lacks were mostly met once, so that more remain.

    A cut set flags the parts that a hit needs in their less likely state. Tuning misses many, since the hits that show
    them also have needless losses, which leave those hits no weight.
    """
    true, (cuts, times) = proposal.true, np.unique(cuts, axis=0, return_counts=True)
    chances, lost = np.exp(cuts @ np.log(np.minimum(true, 1 - true))), cuts ^ (true > 0.5)
    weights = np.exp(proposal.log_weights(lost))
    if not (lacking := (chances > _NEGLIGIBLE * estimate) & (weights > _HEAVY * estimate)).any():
        return proposal
    once, twice = (chances[lacking & (weights > _UNDRAWN * estimate) & (times == count)].sum() for count in (1, 2))
    if once**2 > _MOST_UNSEEN * (total := estimate + chances[lacking].sum()) * (2 * twice + chances[lacking].max()):
        return None  # by Chao's estimate of those that were never met
    share = 0.1 + 0.8 * chances[lacking].sum() / total
    return _blend((1 - share, proposal), (share, Proposal(true, np.where(cuts, lost, true)[lacking], chances[lacking])))
