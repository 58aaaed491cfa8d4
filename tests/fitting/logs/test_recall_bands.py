"""The bands of the share recalled in a review log."""

import numpy as np

from neurosim.fitting.logs.analysis import recall_by


def test_the_band_covers_when_reviews_of_an_item_go_together():
    """Each group is an experiment: 40 items, some far easier than others, with 20 reviews each."""
    rng, (groups, items, _) = np.random.default_rng(0), np.indices((500, 40, 20))
    recalled = rng.random(groups.shape) < rng.beta(2, 0.5, (500, 40, 1))
    table = recall_by(groups.ravel(), recalled.ravel(), items.ravel())
    assert 0.92 < np.mean((table["ci_low"] <= 0.8) & (table["ci_high"] >= 0.8)) < 0.98
