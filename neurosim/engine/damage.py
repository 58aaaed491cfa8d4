"""From a scenario's lesions and contagion to the neurons that they reach."""

import numpy as np

from neurosim.compiled.draws import stream
from neurosim.compiled.vectors import Array
from neurosim.engine.model import Model
from neurosim.engine.neurons.contagion import links_of
from neurosim.engine.neurons.interventions import SetLesion
from neurosim.errors import refusal, suggest
from neurosim.io.durations import ticks
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import checked
from neurosim.scenario.tables.lesions import Lesion


def with_damage(model: Model, scenario: Scenario) -> Model:
    """The model, with the scenario's lesions and contagion."""
    lesions, rate = [], scenario.forgetting.contagion
    for name, lesion in scenario.lesions.items():
        place, key = f"lesions.{name}", stream(model.dynamics.seed, f"lesion {name}")
        model.require_lesions(f"[{place}]" + " with permanent = false" * (not lesion.permanent), lesion.permanent)
        chosen = _chosen(lesion, place, model).reshape(1, -1, len(model.dynamics.initial)).transpose(2, 0, 1).copy()
        lesions.append(SetLesion(ticks(lesion.time, scenario.time_unit), chosen, lesion.share, lesion.permanent, key))
    model.lesions = sorted(lesions, key=lambda lesion: lesion.tick)
    if rate or "forgetting.contagion" in model.dynamics.draws.sources:
        model.require_lesions("forgetting.contagion", permanent=False)
        model.contagion, model.links = scenario.typical().forgetting.contagion, links_of(model.graph())
        if not model.links:
            problem = "has no effect: no neuron of this network feeds another. Remove it, or use a deeper network."
            raise refusal("forgetting.contagion", model.contagion, problem)
    if model.is_damaged or any(getattr(schedule, "batch", False) for schedule in scenario.schedules.values()):
        model.expose_all()
    return model


def _chosen(lesion: Lesion, place: str, model: Model) -> Array:
    """A flag for each neuron, by its number."""
    count = sum(model.layers)
    if lesion.layer:
        _require_within(f"{place}.layer", lesion.layer, 1, len(model.layers))
        return np.repeat([number in lesion.layer for number in range(1, len(model.layers) + 1)], model.layers)
    if lesion.neurons:
        _require_within(f"{place}.neurons", lesion.neurons, 0, count - 1)
        return np.isin(np.arange(count), lesion.neurons)
    if lesion.items:
        fires = model.firing_pattern(checked(f"{place}.items", lesion.items, model.items.choose)) > 0
        if not fires.any():
            raise refusal(f"{place}.items", list(lesion.items), "no neuron fires on these. Choose others.")
        return np.repeat(fires, len(model.dynamics.initial))
    chosen = np.full(count, not lesion.vertices)
    if lesion.vertices:
        held = {str(vertex): data["neurons"] for vertex, data in model.graph().nodes.items() if len(data["neurons"])}
        for name in map(str, lesion.vertices):
            if name not in held:
                problem = f"no vertex {name!r} has neurons. {suggest(name, list(held)[:1000])}"
                raise refusal(f"{place}.vertices", list(lesion.vertices), problem)
            chosen[held[name]] = True
    return chosen


def _require_within(key: str, numbers: tuple[int, ...], first: int, last: int) -> None:
    for number in numbers:
        if not first <= number <= last:
            raise refusal(key, number, f"this network has none of that number. Choose from {first} to {last:,}.")
