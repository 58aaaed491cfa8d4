"""ACT-R and FSRS-6 as models of a study table, for analysis/evidence.py to set beside ours."""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

import neurosim as ns

SITTING = 1 / 48  # days
MOST_BRANCHES = 20_000
FITTED_WEIGHTS = [2, 8, 10, 11, 20]  # the first stability, its growth after a pass and after a fail, and the decay


def moments(table):
    """For each row, the days of its practices and then that of its test."""
    return [np.array([*str(row.practice_days).split(), row.test_day], float) for row in table.itertuples()]


def act_r(days, intercept, threshold, scale, noise, pace):
    """Pavlik & Anderson 2005: each practice leaves a trace, which decays faster the more active the item then was.

    Time beyond a sitting passes at a slower `pace`. The model has one kind of practice.
    """
    gaps = np.diff(days, prepend=days[0])
    seconds = 86_400 * np.cumsum(np.minimum(gaps, SITTING) + pace * np.maximum(gaps - SITTING, 0))
    decays, strength = [], 0.0
    for count, now in enumerate(seconds[1:], 1):
        decays.append(intercept + scale * strength)
        strength = (np.maximum(now - seconds[:count], 1) ** -np.array(decays)).sum()
    return expit((np.log(strength) - threshold) / noise)


def fit_act_r(table):
    """A function from a table to its recall. As in our fit, each experiment has two parameters of its own."""
    names = list(dict.fromkeys(table["experiment"]))

    def predict(point, rows):
        own = dict(zip(names, point[3:].reshape(-1, 2), strict=True))
        return np.array([act_r(days, *own[name], *np.exp(point[:3])) for days, name in rows])

    def rows_of(table):
        return list(zip(moments(table), table["experiment"], strict=True))

    rows, recall = rows_of(table), table["recall"].to_numpy()
    limits = [-9] * 3 + [0, -20] * len(names), [5, 2, 0] + [2, 5] * len(names)
    starts = [[*np.log([scale, 0.25, pace]), *[0.18, -1.5] * len(names)] for scale in (0.2, 1) for pace in (0.025, 0.5)]
    ends = [least_squares(lambda point: predict(point, rows) - recall, start, bounds=limits) for start in starts]
    best = min(ends, key=lambda end: end.cost).x
    return lambda table: predict(best, rows_of(table))


def fsrs(days, w):
    """The mean retrievability over every run of Good and Again, after a first Good."""

    def retrievability(gap):
        return (1 + (0.9 ** (-1 / w[20]) - 1) * gap / stability) ** -w[20]

    chance, stability, difficulty = np.array([[1], [w[2]], [w[4] - np.expm1(2 * w[5])]])
    for gap in np.diff(days[:-1]):
        kept, at_once = retrievability(gap), np.exp(w[17] * w[18])
        passed = 1 + np.exp(w[8]) * (11 - difficulty) * stability ** -w[9] * np.expm1(w[10] * (1 - kept))
        lapsed = w[11] * difficulty ** -w[12] * ((stability + 1) ** w[13] - 1) * np.exp(w[14] * (1 - kept))
        failed = np.minimum(lapsed / stability, 1 / at_once)
        if gap < 0.5:
            passed = np.maximum(at_once * stability ** -w[19], 1)
            failed = at_once * np.exp(-2 * w[17]) * stability ** -w[19]
        difficulty = np.append(difficulty, difficulty + 2 * w[6] * (10 - difficulty) / 9)
        difficulty = np.clip(w[7] * (w[4] - np.expm1(3 * w[5])) + (1 - w[7]) * difficulty, 1, 10)
        chance, stability = np.outer([1, 1], chance) * [kept, 1 - kept], stability * [passed, failed]
        likeliest = np.argsort(-chance.ravel())[:MOST_BRANCHES]
        chance, stability, difficulty = (part.ravel()[likeliest] for part in (chance, stability, difficulty))
    return np.average(retrievability(days[-1] - days[-2]), weights=chance)


def fit_fsrs(table=None):
    """A function from a table to its recall: at the default weights, or with five of them fitted to this table."""

    def predict(logs, table):
        weights = np.array(ns.FSRS().weights)
        weights[FITTED_WEIGHTS] *= np.exp(logs)
        return np.array([fsrs(days, weights) for days in moments(table)])

    logs = np.zeros(len(FITTED_WEIGHTS))
    if table is not None:
        logs = least_squares(lambda logs: predict(logs, table) - table["recall"], logs, bounds=(-4, 4)).x
    return lambda table: predict(logs, table)
