"""The `[lesions.NAME]` tables of a scenario."""

from itertools import combinations

from neurosim.io.durations import Duration
from neurosim.scenario.settings import Count, ItemName, Key, Number, Settings, Some


class Lesion(Settings):
    """Damage at a set time. Without `layer`, `vertices`, `items` or `neurons`, it may strike any neuron."""

    time: Duration = Key(..., "when it strikes.")
    share: Number = Key(1.0, "the chance that each chosen neuron is struck.", ge=0, le=1)
    layer: Some[Count] | None = Key(None, "the number of a layer, from 1, or a list of them.")
    vertices: Some[ItemName] | None = Key(None, "a list of vertices of the graph.")
    items: Some[ItemName] | None = Key(
        None, "a list of items: their traces, or the neurons of the intact network that fire on them."
    )
    neurons: Some[Count] | None = Key(None, "a list of the numbers of neurons, from 0, as in an event log.")
    permanent: bool = Key(True, "whether no practice can bring a struck neuron back.")

    exclusive_keys = tuple(combinations(("layer", "vertices", "items", "neurons"), 2))
