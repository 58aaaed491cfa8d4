"""The model of one item, word for word, on many copies of it: the slow twin of the filter."""

import numpy as np
from scipy.special import expit
from scipy.stats import t


def particle_chances(parameters, table, particles=60_000):
    """Each row's chance of recall. The copies that answer as the log did live on, as likely as its grade and time."""
    rng, p, log_times = np.random.default_rng(1), parameters, []
    ease, stability, chances = rng.normal(size=particles), np.zeros((particles, 8)), []
    for gap, row in zip(table["time"].diff().fillna(0), table.to_dict("records"), strict=True):
        lost = rng.random(stability.shape) > (1 + gap / np.maximum(stability, 1e-9)) ** -p["exponent"]
        stability[lost] = 0
        count = (stability > 0).sum(1)
        margin = count + p["spread"] * ease - p["threshold"] + 0.5
        recalled = (count >= 1) & (margin + p["softness"] * rng.logistic(size=particles) > 0)
        chances.append(recalled.mean())
        weights = np.ones(particles) if row["recalled"] is None else 1.0 * (recalled == row["recalled"])
        if row.get("grade", 0) > 1:
            above = [1, *(expit((margin - p["hard_below"] - more) / p["grade_noise"]) for more in (0, 5)), 0]
            weights *= above[int(row["grade"]) - 2] - above[int(row["grade"]) - 1]
        if "seconds" in row and row["recalled"] and gap >= 0.25:
            log_times.append(np.log(row["seconds"]))
            weights *= t.pdf(log_times[-1] - np.mean(log_times), 5, p["slowness"] - p["quickening"] * margin, 0.4)
        kept = np.cumsum(weights).searchsorted((np.arange(particles) + 0.5) * weights.sum() / particles)
        ease, stability = ease[kept], stability[kept]
        recruits = p["stability"] * (rng.random(stability.shape) < p["recruit"] * (row.get("practice") != "recall"))
        stability = np.where(stability > 0, stability + p["gain"] * gap, recruits)
        ease = (1 - p["drift"]) * ease + np.sqrt(1 - (1 - p["drift"]) ** 2) * rng.normal(size=particles)
    return np.array(chances)
