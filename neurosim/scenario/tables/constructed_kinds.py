"""The kinds of `[network]` that are made to order: by training, or as a polynomial basis layer."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, model_validator

from neurosim.errors import InputError, refusal
from neurosim.laws.activations import ActivationName
from neurosim.scenario.settings import (
    Count,
    Filled,
    ItemName,
    Key,
    ListOf,
    Number,
    Positive,
    Settings,
    Some,
    Whole,
    as_list,
)

TargetName = Literal["tree", "crossed", "cubic", "sine", "abs", "bump"]
ShapeName = Literal["shallow", "tree", "layered", "dense", "graph"]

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
    target: TargetName | None = Key(None, "a bundled function. Without it, [task] is what is learned.")
    shape: ShapeName = Key("shallow", "the graph on which the neurons sit.")
    units: Positive = Key(8, "the number of neurons in each vertex.")
    arity: Count = Key(2, "the number of in-edges of each vertex of a tree.", ge=2, le=100_000)
    widths: Some[Positive] | None = Key(
        None, "a list with the size of each hidden layer: its vertices, or if dense its neurons."
    )
    edges: Some[tuple[ItemName, ItemName]] | None = Key(
        None, 'a list of [from, to] pairs, as in [["x1", "g"], ["x2", "g"], ["g", "f"], ["x3", "f"]].'
    )
    inputs: ListOf[ItemName] | None = Key(None, "a list of the graph's sources, in the order of the task's columns.")
    activation: Literal["tanh", "sigmoid", "relu", "softplus"] = Key("tanh", "that of every neuron.")
    classify: bool | None = Key(
        None, "whether task.y holds class numbers. By default it does if its values are 0, 1, 2 and so on."
    )
    examples: Positive = Key(2000, "the number of points of the target to train on.")
    held_out: Positive = Key(1000, "the number of other points of the target, which make the task.")
    starts: Positive = Key(3, "the number of random starts, of which the best is kept.", le=1000)
    steps: Positive | None = Key(None, "the most steps of the optimiser from the best start.", le=10**6)
    weight_decay: Number = Key(1e-6, "the penalty on the sum of the squared parameters.", ge=0, le=1e3)
    seed: Count = Key(0, "the seed of training, which the run's seed does not touch.", ge=0, lt=2**63)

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
    coefficients: Annotated[tuple[Annotated[tuple[Number, ...], Filled], ...], BeforeValidator(_rows)] = Key(
        ..., "a list of those of 1, x, x² and so on, or a list of such lists for several polynomials."
    )
    powers: ListOf[Some[Whole]] | None = Key(
        None, "the exponents of each coefficient's monomial: [[1, 1], [1, 2]] is xy and xy²."
    )
    basis: Literal["paper", "minimal"] = Key("paper", "2m + 1 neurons for degree m, or only m + 1.")
    solver: Literal["least_squares", "differences"] = Key(
        "least_squares", "how the read-outs are found. Finite differences are far less accurate."
    )
    activation: ActivationName = Key("exp", "that of every neuron: 'exp', 'sigmoid', 'tanh' or 'softplus'.")
    bias: Number | None = Key(None, "the b of every neuron. The default is searched for.", ge=-30, le=30)
    step: Number | None = Key(None, "the h that spaces the weights. The default is searched for.", gt=0)
    radius: Number = Key(1.0, "how far from 0 each variable goes.", gt=0)
    accuracy: Number = Key(
        1e-6, "the largest error that is accepted, as a share of the polynomial's largest value.", gt=0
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
