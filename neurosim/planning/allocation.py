"""Sharing out the places in slots among items, so that the sum of their scores is highest.

A *pattern* flags the slots in which an item is reviewed, and a *choice* has one for each item, as [item, slot].
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from neurosim.compiled.vectors import Array

Score: TypeAlias = Callable[[Array, Array], Array]
"""From some items, and a pattern for each, to their scores."""

_MOST_GROUPS, _ROUNDS = 40, 25
_PATTERNS_KEPT, _PATTERNS_IN_A_PROGRAMME = 2000, 400
_MOST_SLOTS_TO_PRICE = 200  # with more, the programmes are slow and gain nothing
_MOST_TO_SOLVE_WHOLE = 64  # slots, or items. With more, rounding does about as well as an integer programme
_MILP_LIMITS: Any = {"node_limit": 200, "mip_rel_gap": 3e-4}


def by_priority(priority: Callable[[Array, int], Array], allowed: Array, room: Array) -> Array:
    """Fill each slot in turn with the items that come first, given the choice so far."""
    chosen = np.zeros_like(allowed)
    for slot, places in enumerate(room):
        order = np.argsort(priority(chosen, slot), kind="stable")
        chosen[order[allowed[order, slot]][:places], slot] = True
    return chosen


def best_choice(score: Score, rivals: Iterable[Array], allowed: Array, room: Array, effort: int) -> Array:
    """One that is no worse than the `rivals`. Pricing the slots tries about `effort` patterns."""
    items, rng = np.arange(len(allowed)), np.random.default_rng(0)

    def total(chosen: Array) -> float:
        return float(score(items, chosen).sum())

    def swept(chosen: Array) -> Array:
        return _swept(score, chosen, allowed, room, rng)

    best = max(swept(np.zeros_like(allowed)), *rivals, key=total)
    if len(room) > _MOST_SLOTS_TO_PRICE:
        return swept(swept(best))
    patterns = Patterns(score, best, allowed, room)
    patterns.generate(effort, rng)
    return swept(max(best, swept(patterns.choice() & allowed), key=total))


def _swept(score: Score, chosen: Array, allowed: Array, room: Array, rng: np.random.Generator) -> Array:
    """Give each slot to the items that gain most by it, given the others. A shuffled order beats that of time."""
    chosen, scores = chosen.copy(), score(np.arange(len(chosen)), chosen)
    for slot in rng.permutation(np.flatnonzero(allowed.any(0))):
        items = np.flatnonzero(allowed[:, slot])
        has = chosen[items, slot]
        other = score(items, chosen[items] ^ (np.arange(len(room)) == slot))
        gains = np.where(has, -1, 1) * (other - scores[items])
        wins = (gains > 0) & (np.lexsort((~has, -gains)).argsort() < room[slot])
        chosen[items, slot], scores[items] = wins, np.where(wins == has, scores[items], other)
    return chosen


def _grouped(score: Score, allowed: Array) -> list[Array]:
    """Groups that score alike under a few patterns, each with its most typical item first."""
    groups, slots = [np.arange(len(allowed))], allowed.shape[1]
    single = np.arange(slots) == np.linspace(-1, slots - 1, 5).astype(int)[:, None]
    scores = [score(groups[0], allowed & pattern) for pattern in (*single, single.any(0))]
    traits = np.column_stack([*scores, allowed.mean(1)])
    while len(groups) < _MOST_GROUPS:  # split the most varied one
        scatter = np.array([traits[own].var(0) * len(own) for own in groups])
        if scatter.max() < 1e-12:
            break
        widest, trait = divmod(int(scatter.argmax()), traits.shape[1])
        own = groups.pop(widest)
        above = traits[own, trait] > traits[own, trait].mean()
        groups += [own[above], own[~above]]
    return [own[np.argsort(np.square(traits[own] - traits[own].mean(0)).sum(1), kind="stable")] for own in groups]


class Patterns:
    """Column generation, which finds the gains that need many items to move at once.

    A linear programme shares each group of like items among the patterns known for it, and so puts a price on each
    slot. The patterns that pay best at those prices are varied at random, and the programme is solved again.
    """

    def __init__(self, score: Score, start: Array, allowed: Array, room: Array) -> None:
        self.members, self.score, self.room = _grouped(score, allowed), score, room
        self.sizes, self.typical = np.array([(len(own), own[0]) for own in self.members]).T
        self.allowed, self.prices = allowed[self.typical], np.zeros(len(room))
        self.groups, self.patterns, self.scores = np.zeros(0, int), start[:0], np.zeros(0)
        self.tried: set[tuple[int, bytes]] = set()
        every = np.arange(len(self.sizes))
        self._add(every, np.zeros_like(self.allowed))  # these stay first, so that there is always a choice that fits
        self._add(every, start[self.typical])
        self.used, self.shares = np.arange(len(self.groups)), np.zeros(len(self.groups))

    def generate(self, effort: int, rng: np.random.Generator) -> None:
        count, groups = 1 + effort // _ROUNDS, len(self.sizes)
        # An item may pay only once it has many reviews, which no small change shows.
        density = 4 * rng.random((count, 1)) * self.room / self.sizes.sum()
        self._add(rng.integers(groups, size=count), rng.random(density.shape) < density)
        self._reprice()
        for _ in range(_ROUNDS):
            sources = rng.choice(np.append(self.used[self.shares > 0], self._paying_best(len(self.room))), count)
            owners = np.where(rng.random(count) < 0.15, rng.integers(groups, size=count), self.groups[sources])
            self._add(owners, _varied(_varied(self.patterns[sources], 0.9, rng), 0.3, rng))
            self._reprice()

    def choice(self) -> Array:
        """The shares as whole items. Where they are only rounded, a slot may be over-full."""
        from scipy.optimize import Bounds, LinearConstraint, milp  # slow to import

        order = np.argsort(self.groups[self.used], kind="stable")
        used, shares = self.used[order], self.shares[order]
        counts = np.diff(np.rint(shares.cumsum()), prepend=0)
        if max(len(self.room), self.sizes.sum()) <= _MOST_TO_SOLVE_WHOLE:
            limits = [
                LinearConstraint(self.patterns[used].T, ub=self.room),
                LinearConstraint(self._by_group(used), self.sizes, self.sizes),
            ]
            near, whole = Bounds(np.maximum(np.floor(shares) - 1, 0)), np.ones_like(used)
            found = milp(-self.scores[used], integrality=whole, bounds=near, constraints=limits, options=_MILP_LIMITS)
            counts = counts if found.x is None else np.rint(found.x)
        return np.asarray(self.patterns[used.repeat(counts.astype(int))][np.argsort(np.concatenate(self.members))])

    def _by_group(self, known: Array) -> Array:
        return np.asarray(self.groups[known] == np.arange(len(self.sizes))[:, None])

    def _add(self, groups: Array, patterns: Array) -> None:
        patterns = patterns & self.allowed[groups]
        keys = zip(groups.tolist(), map(bytes, np.packbits(patterns, axis=1)), strict=True)
        untried = {key: row for row, key in enumerate(keys) if key not in self.tried}
        self.tried.update(untried)
        if new := list(untried.values()):
            self.groups, self.patterns = np.append(self.groups, groups[new]), np.vstack([self.patterns, patterns[new]])
            self.scores = np.append(self.scores, self.score(self.typical[groups[new]], patterns[new]))

    def _paying_best(self, count: int) -> Array:
        """About so many, with as many for each group."""
        order = np.lexsort((self.patterns @ self.prices - self.scores, self.groups))
        rank = np.arange(len(order)) - self.groups[order].searchsorted(self.groups[order])
        return np.asarray(order[rank <= count // len(self.sizes)])

    def _reprice(self) -> None:
        from scipy.optimize import linprog

        self.used = used = np.union1d(self.used, self._paying_best(_PATTERNS_IN_A_PROGRAMME))
        relaxed = linprog(-self.scores[used], self.patterns[used].T, self.room, self._by_group(used), self.sizes)
        self.prices, shares, losses = -relaxed.ineqlin.marginals, np.asarray(relaxed.x).clip(0), relaxed.lower.marginals
        stays = (shares > 0) | (used < len(self.sizes)) | (losses.argsort().argsort() < _PATTERNS_IN_A_PROGRAMME)
        kept = np.union1d(used[stays], self._paying_best(_PATTERNS_KEPT))
        self.used, self.shares = kept.searchsorted(used[stays]), shares[stays]
        self.groups, self.patterns, self.scores = self.groups[kept], self.patterns[kept], self.scores[kept]


def _varied(patterns: Array, chance: float, rng: np.random.Generator) -> Array:
    """With this chance for each: shift a review a little, move it anywhere, drop it, or add one."""
    count, slots = patterns.shape
    change = np.where(rng.random(count) < chance, rng.choice(["shift", "shift", "move", "drop", "add"], count), "")
    old, anywhere = (rng.random(patterns.shape) * patterns).argmax(1), rng.integers(slots, size=count)
    new = np.where(change == "shift", np.rint(rng.laplace(old, 2)).clip(0, slots - 1), anywhere)
    dropped = np.isin(change, ["shift", "move", "drop"])[:, None] & (np.arange(slots) == old[:, None])
    added = np.isin(change, ["shift", "move", "add"])[:, None] & (np.arange(slots) == new[:, None])
    return np.asarray(patterns & ~dropped | added)
