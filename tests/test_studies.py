"""The studies in analysis/."""

from analysis import cepeda2008


def test_lab_follows_cepeda_2008_and_the_papers_rule_does_not():
    cells = cepeda2008.read_cells()
    spacing, count = (cepeda2008.simulate(cells, keys) for keys in ({}, cepeda2008.papers_rule(cells)))
    assert len(cells) == 37
    assert cepeda2008.rmse(cells, spacing) <= 3.6
    assert cepeda2008.rmse(cells, count) > 10
    best_gaps = cells.assign(model=spacing).query("gap > 0").sort_values("model").groupby("delay")["gap"].last()
    assert best_gaps.is_monotonic_increasing
    assert best_gaps.between(1, 70).all()
