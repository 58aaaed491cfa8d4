"""The `[lesions.NAME]` tables of a scenario."""

from itertools import combinations
from typing import Annotated

from pydantic import Field

from neurosim.io.durations import Duration
from neurosim.scenario.settings import Count, Filled, ItemName, Listed, Number, Settings


class Lesion(Settings):
    """Damage at a set time. Without `layer`, `vertices`, `items` or `neurons`, it may strike any neuron.

    >>> Lesion(time="1 month", share=0.25, layer=1).permanent
    True
    """

    time: Duration = Field(description="when it strikes.")
    share: Number = Field(1.0, ge=0, le=1, description="the chance that each chosen neuron is struck.")
    layer: Annotated[tuple[Count, ...], Listed, Filled] | None = Field(
        None, description="the number of a layer, from 1, or a list of them."
    )
    vertices: Annotated[tuple[ItemName, ...], Listed, Filled] | None = Field(
        None, description="a list of vertices of the graph."
    )
    items: Annotated[tuple[ItemName, ...], Listed, Filled] | None = Field(
        None, description="a list of items: their traces, or the neurons of the intact network that fire on them."
    )
    neurons: Annotated[tuple[Count, ...], Listed, Filled] | None = Field(
        None, description="a list of the numbers of neurons, from 0, as in an event log."
    )
    permanent: bool = Field(True, description="whether no practice can bring a struck neuron back.")

    exclusive_keys = tuple(combinations(("layer", "vertices", "items", "neurons"), 2))
