"""Keys that have no effect in a run. A scenario may have them, since a live simulation or a copy might use them."""

from neurosim.errors import InputError, refusal
from neurosim.io.durations import ticks
from neurosim.laws.formulas import words_in
from neurosim.laws.named import RULES
from neurosim.scenario.keys import NotAdaptive
from neurosim.scenario.presets import PRESETS
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.settings import as_list
from neurosim.scenario.tables.network_kinds import Traces
from neurosim.scenario.tables.reinforcement import Reinforcement


def refuse_unused_keys(scenario: Scenario) -> None:
    if not any(cell.schedules for cell in scenario._unlike_cells()):
        for family in scenario._families():
            for position in (min(family.cells), max(family.cells)):  # which cannot both repeat the preset
                _refuse_keys_of_practice(family.cell(position))
    refuse_unused_new_per_day(scenario)
    refuse_unused_retrieval(scenario)


def refuse_unused_new_per_day(scenario: Scenario) -> None:
    cells = scenario._unlike_cells()
    for name, schedule in scenario.schedules.items():
        if (count := getattr(schedule, "new_per_day", None)) and not any(_has_new_items(cell, name) for cell in cells):
            problem = "has no effect: every item has a history. Remove it, or add new items to network.items."
            raise refusal(f"schedules.{name}.new_per_day", count, problem)


def refuse_unused_retrieval(scenario: Scenario) -> None:
    own, cells = scenario.reinforcement.retrieval, scenario._unlike_cells()
    swept = "reinforcement.retrieval" in scenario.sweep or any(cell.reinforcement.retrieval != own for cell in cells)
    chosen = swept or own not in (0, _from_preset(scenario, "retrieval"))
    if chosen and scenario.reinforcement.rule in RULES and all(map(_only_studies, cells)):
        problem = 'has no effect: every session is study. Set practice = "review" or "recall", or remove it.'
        raise refusal("reinforcement.retrieval", own, problem)


def refuse_late_lesions(scenario: Scenario) -> None:
    cells = scenario._unlike_cells()
    for name, lesion in scenario.lesions.items():
        if not any(name in with_timely_lesions(cell).lesions for cell in cells):
            problem = "has no effect: it is after the last probe. Probe later, or remove the lesion."
            raise refusal(f"lesions.{name}.time", lesion.time, problem)


def with_timely_lesions(cell: Scenario) -> Scenario:
    """Without those that come after its last probe."""
    unit, end = cell.time_unit, cell.probes.ticks(cell.time_unit)[-1]
    timely = {name: lesion for name, lesion in cell.lesions.items() if ticks(lesion.time, unit) <= end}
    return cell if timely == cell.lesions else cell.replace({"lesions": timely})


def _refuse_keys_of_practice(cell: Scenario) -> None:
    """In a cell that has no schedule."""
    problem = "has no effect without practice. Add a schedule, or remove it."
    if cell.learning:
        raise InputError(f"[learning] {problem}")
    used = words_in(cell.reinforcement.rule) | words_in(cell.reinforcement.recruit)
    if isinstance(cell.network, Traces):
        used |= {"rule", "recruit"}  # by their one study at 0
    for key, value in cell.reinforcement.given().items():
        if key not in used and value not in (_from_preset(cell, key), Reinforcement.model_fields[key].default):
            raise refusal(f"reinforcement.{key}", value, problem)


def _from_preset(scenario: Scenario, key: str) -> object:
    return PRESETS[scenario.preset]["reinforcement"].get(key) if scenario.preset else None


def _has_new_items(cell: Scenario, schedule: str) -> bool:
    if not (isinstance(cell.network, Traces) and cell.network.history and schedule in cell.schedules):
        return True
    items = cell.schedules[schedule].named_items() or cell.network.named_items().names
    return not cell.network.history.keys() >= set(map(str, items))


def _only_studies(cell: Scenario) -> bool:
    """Whether it is sure to hold no recall and no review."""
    schedules, usual = cell.schedules.values(), cell.reinforcement.practice
    if getattr(cell.network, "history", None) or not all(isinstance(own, NotAdaptive) for own in schedules):
        return False
    return all(practice == "study" for own in schedules for practice in as_list(own.practice or usual))
