"""The kinds of `[network]` that are made to order: by training, or as a polynomial basis layer."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from neurosim.errors import InputError, refusal
from neurosim.laws.activations import ActivationName
from neurosim.scenario.settings import Count, Filled, ItemName, Listed, Number, Settings, as_list

TargetName = Literal["tree", "crossed", "cubic", "sine", "abs", "bump"]
ShapeName = Literal["shallow", "tree", "layered", "dense", "graph"]
Positive = Annotated[Count, Field(ge=1)]

_SHAPES_WITH = {
    "units": ("shallow", "tree", "layered", "graph"), "arity": ("tree",), "widths": ("layered", "dense"),
    "edges": ("graph",), "inputs": ("graph",),
}  # fmt: skip


class Trained(Settings):
    """A network of some shape, trained on a bundled target or on the scenario's task.

    >>> Trained(target="tree", shape="tree", units=6).activation
    'tanh'
    """

    kind: Literal["trained"] = "trained"
    target: TargetName | None = Field(None, description="a bundled function. Without it, [task] is what is learned.")
    shape: ShapeName = Field("shallow", description="the graph on which the neurons sit.")
    units: Positive = Field(8, description="the number of neurons in each vertex.")
    arity: Count = Field(2, ge=2, le=100_000, description="the number of in-edges of each vertex of a tree.")
    widths: Annotated[tuple[Positive, ...], Listed, Filled] | None = Field(
        None, description="a list with the size of each hidden layer: its vertices, or if dense its neurons."
    )
    edges: Annotated[tuple[tuple[ItemName, ItemName], ...], Listed, Filled] | None = Field(
        None, description='a list of [from, to] pairs, as in [["x1", "g"], ["x2", "g"], ["g", "f"], ["x3", "f"]].'
    )
    inputs: Annotated[tuple[ItemName, ...], Listed] | None = Field(
        None, description="a list of the graph's sources, in the order of the task's columns."
    )
    activation: Literal["tanh", "sigmoid", "relu", "softplus"] = Field("tanh", description="that of every neuron.")
    classify: bool | None = Field(
        None, description="whether task.y holds class numbers. By default it does if its values are 0, 1, 2 and so on."
    )
    examples: Positive = Field(2000, description="the number of points of the target to train on.")
    held_out: Positive = Field(1000, description="the number of other points of the target, which make the task.")
    starts: Positive = Field(3, le=1000, description="the number of random starts, of which the best is kept.")
    steps: Positive | None = Field(None, le=10**6, description="the most steps of the optimiser from the best start.")
    weight_decay: Number = Field(1e-6, ge=0, le=1e3, description="the penalty on the sum of the squared parameters.")
    seed: Count = Field(0, ge=0, lt=2**63, description="the seed of training, which the run's seed does not touch.")

    @classmethod
    def void_keys(cls, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        for key, shapes in _SHAPES_WITH.items():
            if keys.get("shape", "shallow") not in shapes:
                yield key, f'this shape has none. Remove it, or set shape = "{shapes[0]}"'
        if keys.get("target") is None:
            for key in ("examples", "held_out"):
                yield key, "it counts points of a bundled `target`. Remove it, or name one"
        else:
            yield "classify", "a bundled target has no classes. Remove it"

    @model_validator(mode="after")
    def _shape_is_complete(self) -> Self:
        for key in ("widths", "edges"):
            if self.shape in _SHAPES_WITH[key] and getattr(self, key) is None:
                takes = type(self).model_fields[key].description
                raise InputError(f'network.{key} is missing. shape = "{self.shape}" needs {takes}')
        return self


def _rows(value: object) -> object:
    """Let one row stand for a list of rows."""
    rows: Any = as_list(value)
    return list(map(as_list, rows)) if any(hasattr(row, "__len__") for row in rows[:1]) else [rows]


class Polynomial(Settings):
    """The polynomial basis layer of section 5: one layer of neurons, and a read-out for each polynomial.

    >>> Polynomial(coefficients=[1, 1, 3, 1]).coefficients
    ((1.0, 1.0, 3.0, 1.0),)
    """

    kind: Literal["polynomial"] = "polynomial"
    coefficients: Annotated[tuple[Annotated[tuple[Number, ...], Filled], ...], BeforeValidator(_rows)] = Field(
        description="a list of those of 1, x, x² and so on, or a list of such lists for several polynomials."
    )
    powers: (
        Annotated[tuple[Annotated[tuple[Annotated[Count, Field(ge=0)], ...], Listed, Filled], ...], Listed] | None
    ) = Field(None, description="the exponents of each coefficient's monomial: [[1, 1], [1, 2]] is xy and xy².")
    basis: Literal["paper", "minimal"] = Field("paper", description="2m + 1 neurons for degree m, or only m + 1.")
    solver: Literal["least_squares", "differences"] = Field(
        "least_squares", description="how the read-outs are found. Finite differences are far less accurate."
    )
    activation: ActivationName = Field(
        "exp", description="that of every neuron: 'exp', 'sigmoid', 'tanh' or 'softplus'."
    )
    bias: Number | None = Field(None, ge=-30, le=30, description="the b of every neuron. The default is searched for.")
    step: Number | None = Field(None, gt=0, description="the h that spaces the weights. The default is searched for.")
    radius: Number = Field(1.0, gt=0, description="how far from 0 each variable goes.")
    accuracy: Number = Field(
        1e-6, gt=0, description="the largest error that is accepted, as a share of the polynomial's largest value."
    )

    @model_validator(mode="after")
    def _powers_match(self) -> Self:
        if self.powers is not None:
            powers = list(map(list, self.powers))
            if any(len(row) != len(powers) for row in self.coefficients):
                raise refusal("network.powers", powers, "should have one entry for each coefficient of a polynomial.")
            if len(set(map(len, powers))) > 1 or len(set(self.powers)) < len(powers):
                raise refusal("network.powers", powers, "list each monomial once, with an exponent for every variable.")
        return self


Constructed: TypeAlias = Trained | Polynomial
