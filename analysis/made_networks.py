"""How well networks are trained and polynomials built: python analysis/made_networks.py"""

import numpy as np

import neurosim as ns

SHAPES = {"tree": 6, "shallow": 17}  # the units that give both about as many parameters
SEEDS = 20
DEGREES = (3, 5, 8, 12)
LAYERS = {
    "The defaults": {},
    '`basis = "minimal"`': {"basis": "minimal"},
    '`solver = "differences"`': {"solver": "differences"},
}


def trained_row(shape, units):
    """The error at time 0 of the scenario `tree`, whose task is points that training never saw."""
    keys = {"network.shape": shape, "network.units": units, "probes": {"times": [0], "metrics": ["error"]}}
    scenario = ns.load("tree", keys | {"replicates": 1, "sweep": {"network.seed": range(SEEDS)}})
    errors = ns.run(scenario).summary["mean"]
    vertices = ns.train("tree", shape, units=units).graph.nodes.values()
    parameters = sum(data[name].size for data in vertices if "w" in data for name in "wba")
    return [f"`{shape}`", units, parameters, *(f"{error:.3f}" for error in errors.quantile([0, 0.5, 1]))]


def polynomial_error(degree, **keys):
    """The largest error for 1 + x + … + xᵐ."""
    x, coefficients = np.linspace(-1, 1, 5001), np.ones(degree + 1)
    network = ns.polynomial_basis(coefficients, accuracy=1, **keys)
    error = np.abs(network.predict(x)[:, 0] - np.polyval(coefficients, x)).max()
    return f"{error:.0e}".replace("e-0", "e-") if error >= 1e-9 else "under 1e-9"  # where rounding sets the digit


def print_table(columns, rows):
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    print(*(f"| {' | '.join(map(str, row))} |" for row in rows), "", sep="\n")


def main():
    columns = ["`shape`", "`units`", "Parameters", "Least error", "Median", "Largest"]
    print_table(columns, [trained_row(*shape) for shape in SHAPES.items()])
    rows = [[name, *(polynomial_error(degree, **keys) for degree in DEGREES)] for name, keys in LAYERS.items()]
    print_table(["Layer", *(f"m = {degree}" for degree in DEGREES)], rows)


if __name__ == "__main__":
    main()
