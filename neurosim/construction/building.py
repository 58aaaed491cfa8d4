"""From a scenario's `[network]` and `[task]` to a network with weights and its examples."""

import numpy as np

from neurosim.construction.functions import TARGETS
from neurosim.construction.polynomials import basis_layer, polynomial_task
from neurosim.construction.training import sample, trained
from neurosim.errors import InputError, refusal
from neurosim.io.arrays import require_order
from neurosim.network.network import Network
from neurosim.scenario.tables.constructed_kinds import Constructed, Polynomial, Trained
from neurosim.scenario.tables.network_kinds import NetworkFile
from neurosim.scenario.tables.task import Examples, Task


def network_and_examples(source: Network | NetworkFile | Constructed, task: Task) -> tuple[Network, Examples]:
    """A network that is made from a function has that function for its task, unless the task has its own examples."""
    own = bool(task.given().keys() - {"tolerance"})
    if isinstance(source, Polynomial):
        examples = (task if own else polynomial_task(source)).examples()
        if (reach := float(np.abs(examples.x).max())) > source.radius:
            raise refusal(
                "network.radius", source.radius, f"the layer fits only that far, but task.x reaches {reach}. Raise it."
            )
        return basis_layer(source), examples
    if isinstance(source, Trained) and source.target is not None:
        function = TARGETS[source.target]
        if own and "held_out" in source.given():
            raise refusal("network.held_out", source.held_out, "has no effect: [task] gives the examples. Remove it.")
        examples = task.examples() if own else sample(function, source, "held_out")
        return trained(source, sample(function, source, "examples")), examples
    if isinstance(source, Trained):
        if not own:
            raise InputError(f"network.target is missing. Name one of {', '.join(TARGETS)}, or give a task.path.")
        return trained(source, examples := task.examples()), examples
    network, examples = source if isinstance(source, Network) else source.build(), task.examples()
    require_order(examples.columns, network.columns)
    return network, examples
