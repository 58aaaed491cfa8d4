"""Sharing out the places in slots among items, so that the sum of their scores is highest.

A choice flags the slots in which an item is reviewed, as [item, slot]. Items compete only for places.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from neurosim.compiled.vectors import Array

Score: TypeAlias = Callable[[Array, Array], Array]
"""From some items, and a row of flags for each, to their scores."""

_SWEEPS, _ROUNDS, _WIDEST_BEAM = 3, 6, 8
_ROWS_IN_A_PROGRAMME = 600
_MOST_NODES = 200


def by_priority(priority: Callable[[Array, int], Array], allowed: Array, room: Array) -> Array:
    """Fill each slot in turn with the items that come first, given the choice so far."""
    chosen = np.zeros_like(allowed)
    for slot, places in enumerate(room):
        order = np.argsort(priority(chosen, slot), kind="stable")
        chosen[order[allowed[order, slot]][:places], slot] = True
    return chosen


def swept(score: Score, allowed: Array, room: Array) -> Array:
    """Give each slot to the items that gain most by it, given the other slots, and then do so again.

    A shuffled order finds better plans than that of time, forwards or backwards.
    """
    chosen = np.zeros_like(allowed)
    scores = score(np.arange(len(chosen)), chosen)
    for slot in np.random.default_rng(0).permuted(np.tile(np.flatnonzero(allowed.any(0)), (_SWEEPS, 1)), axis=1).flat:
        items = np.flatnonzero(allowed[:, slot])
        has = chosen[items, slot]
        other = score(items, chosen[items] ^ (np.arange(len(room)) == slot))
        gains = np.where(has, -1, 1) * (other - scores[items])
        wins = (gains > 0) & (np.lexsort((~has, -gains)).argsort() < room[slot])
        chosen[items, slot], scores[items] = wins, np.where(wins == has, scores[items], other)
    return chosen


def polished(score: Score, chosen: Array, allowed: Array, room: Array, effort: int) -> Array:
    """Column generation, which finds the gains that need several items to move at once.

    A linear programme over the rows known so far puts a price on each slot. The neighbours of the rows that pay best
    at those prices, about `effort` of them, join the known ones. At the end an integer programme picks a row for each.
    """
    from scipy.optimize import Bounds, LinearConstraint, linprog, milp  # slow to import

    count, slots = chosen.shape
    few = count * 2**slots <= 4 * effort
    beam = min(_WIDEST_BEAM, effort // int((chosen.sum(1) + 1) @ (allowed.sum(1) + 1)))
    if count > _ROWS_IN_A_PROGRAMME // 6 or not (beam or few):
        return chosen
    items, rows, flags = np.arange(count), chosen, np.eye(slots + 1, slots, dtype=bool)
    scores, prices, tried = score(items, rows), np.zeros(slots), np.zeros(count, bool)
    known = {(item, row.tobytes()) for item, row in enumerate(rows)}

    def paying_best(among: Array, each: int) -> Array:
        order = among[np.lexsort((rows[among] @ prices - scores[among], items[among]))]
        return np.asarray(order[np.arange(len(order)) - items[order].searchsorted(items[order]) < each])

    used = np.arange(count)  # the first choice stays among them, so that there is always one that fits
    # An item may pay only once it has many reviews, which no single step shows. So begin with all rows, or with runs.
    runs = [
        (np.arange(slots) < end) & (np.arange(slots) >= end - 2**power)
        for end in range(slots, 0, -1 - slots // 8)
        for power in range(5)
    ]
    seeds = np.array(list(product([False, True], repeat=slots)) if few else runs)
    new = {(item, own.tobytes()): own for item in range(count) for own in seeds & allowed[item]}
    for _ in range(_ROUNDS):
        tried[sources := paying_best(np.flatnonzero(~tried), beam)] = True
        for item, row in zip(items[sources].tolist(), rows[sources], strict=True):  # drop a review, add one, or both
            near = (row & ~flags[np.append(row, True)])[:, None] | flags[np.append(allowed[item], True)]
            new |= {(item, own.tobytes()): own for own in near.reshape(-1, slots)}
        if not (new := {key: own for key, own in new.items() if key not in known}):
            break
        known.update(new)
        owners, added = np.array([item for item, _ in new]), np.array(list(new.values()))
        items, rows, tried = np.append(items, owners), np.vstack([rows, added]), np.pad(tried, (0, len(new)))
        scores = np.append(scores, score(owners, added))
        for _ in range(10 if few else 3):  # the rows that pay best change with the prices
            used = np.union1d(used, paying_best(np.arange(len(items)), _ROWS_IN_A_PROGRAMME // count // 3))
            one_each = items[used] == np.arange(count)[:, None]
            relaxed = linprog(-scores[used], rows[used].T, room, one_each, np.ones(count))
            prices, used = -relaxed.ineqlin.marginals, used[(np.asarray(relaxed.x) > 0) | (used < count)]
    used = np.union1d(used, paying_best(np.arange(len(items)), (5 if few else 1) * _ROWS_IN_A_PROGRAMME // count))
    limits = [LinearConstraint(rows[used].T, ub=room), LinearConstraint(items[used] == items[:count, None], 1, 1)]
    options: Any = {"node_limit": _MOST_NODES, "mip_rel_gap": 2e-4}
    found = milp(
        -scores[used], integrality=np.ones_like(used), bounds=Bounds(0, 1), constraints=limits, options=options
    )
    if found.x is None or -found.fun <= scores[:count].sum():
        return chosen
    return np.asarray(rows[sorted(used[found.x > 0.5], key=items.__getitem__)])
