"""A scenario's law: its curve, its rule and its other formulas, and which parameters each of them uses."""

from collections.abc import Iterator, Mapping
from typing import Any

from neurosim.errors import InputError, refusal
from neurosim.io.columns import PRACTICES
from neurosim.io.durations import TICKS, lifespan_ticks, ticks
from neurosim.laws.formulas import Formula, Role, words_in
from neurosim.laws.intervals import INTERVAL
from neurosim.laws.law import CURVE, FACTOR, RECRUIT, RULE, Law
from neurosim.laws.named import CURVES, PARAMETERS, RULES
from neurosim.scenario.schedules.adaptive import FormulaSchedule
from neurosim.scenario.settings import checked
from neurosim.scenario.tables.forgetting import CURVE_KEYS, Forgetting
from neurosim.scenario.tables.reinforcement import Reinforcement

_NAMED: dict[str, tuple[str, str, Mapping[str, Any], Role]] = {
    "forgetting": ("curve", "exponential", CURVES, CURVE),
    "reinforcement": ("rule", "spacing", RULES, RULE),
}
"""For each table: the key that names its law, that key's default, the names that it takes, and a formula's role."""
_OTHER_NUMBERS = ("noise", "hardwired")  # of `[forgetting]`
_RESERVED = {*CURVE.variables, *RULE.variables, *INTERVAL.variables, "recruit"}


def _table(keys: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    found = keys.get(name)
    return found if isinstance(found, dict) else {}


def _own_formulas(table: str, keys: Mapping[str, Any]) -> Iterator[Formula]:
    key, default, named, role = _NAMED[table]
    if isinstance(text := keys.get(key, default), str) and text not in named:
        yield Formula(f"{table}.{key}", text, role)
    for key in CURVE_KEYS if table == "forgetting" else ():
        if isinstance(text := keys.get(key), str):
            yield Formula(f"forgetting.{key}", text, FACTOR)
    if table == "reinforcement" and isinstance(text := keys.get("recruit"), str):
        yield Formula("reinforcement.recruit", text, RECRUIT)


def void_parameters(keys: Mapping[str, Any]) -> Iterator[tuple[tuple[str, str], str]]:
    """The parameters that no law uses, from keys that have not been checked yet. Each comes with the reason."""
    schedules = _table(keys, "schedules")
    intervals = [words_in(_table(schedules, name).get("interval")) for name in schedules]
    words = {table: [words_in(own.text) for own in _own_formulas(table, _table(keys, table))] for table in _NAMED}
    used = set().union(*intervals, *words["forgetting"], *words["reinforcement"])
    known = {*_RESERVED, *FACTOR.variables, *_table(keys, "parameters"), *_OTHER_NUMBERS, *FormulaSchedule.model_fields}
    if not used <= known.union(*(_table(keys, table) for table in _NAMED), *PARAMETERS.values()):
        return  # a formula has a misspelt name, which is the more useful thing to say
    for table, (key, default, named, _) in _NAMED.items():
        chosen = _table(keys, table).get(key, default)
        if not isinstance(chosen, str):
            continue
        own = set().union(named[chosen].parameters if chosen in named else {"recruit"}, *words[table])
        for name in PARAMETERS[table].keys() - own:
            owner = next(law for law, entry in named.items() if name in entry.parameters)
            reason = f'only {key} = "{owner}" uses it, or a formula that names it. Remove it, or choose that {key}'
            yield (table, name), reason
        for parameter, term in named[chosen].terms.items() if chosen in named and named is RULES else ():
            if _table(keys, table).get(parameter, 0) in (0, "0"):
                for name in (words_in(term) & PARAMETERS[table].keys()).difference([parameter], *words[table]):
                    yield (table, name), f"it shapes `{parameter}`, which is 0. Remove it, or give that a value"
    for name in _table(keys, "parameters").keys() - used:
        yield ("parameters", name), "no formula names it. Remove it, or use it in one"


def scenario_law(
    forgetting: Forgetting,
    reinforcement: Reinforcement,
    parameters: Mapping[str, Any],
    schedules: Mapping[str, Any],
    unit: str,
) -> Law:
    """Refuses a formula that is malformed, or names what it may not."""
    own = {
        name: checked(f"parameters.{name}", value, ticks, unit) / TICKS[unit] if isinstance(value, str) else value
        for name, value in parameters.items()
    }
    values: dict[str, Any] = {}
    tables: dict[str, Any] = {"forgetting": forgetting, "reinforcement": reinforcement}
    for table, settings in tables.items():
        key, _, named, _ = _NAMED[table]
        entry, numbers = named.get(getattr(settings, key)), _numbers(table, settings, unit)
        for name in own.keys() & {*_RESERVED, *settings.given(), *(entry.parameters if entry else ())}:
            raise refusal(f"parameters.{name}", parameters[name], "has the name of a key or a variable. Rename it.")
        for formula in _own_formulas(table, settings.given()):
            _require_numbers(table, formula.names - own.keys(), numbers, f"{formula.key} names it")
            formula.require_known([*numbers, *own], named if formula.role in (CURVE, RULE) else ())
        if entry and table == "forgetting":
            _require_numbers(table, entry.parameters.keys(), numbers, f"The {forgetting.curve} curve needs one")
        values |= dict.fromkeys(PARAMETERS[table], 0.0) | numbers  # without practice, a rule needs none of its own
    for name, schedule in schedules.items():
        if isinstance(schedule, FormulaSchedule):
            numbers = schedule.numbers(f"schedules.{name}", unit)
            Formula(f"schedules.{name}.interval", schedule.interval, INTERVAL).require_known([*numbers, *own])
    recruit = reinforcement.recruit if isinstance(reinforcement.recruit, str) else "recruit"
    practice = PRACTICES.index(reinforcement.practice)
    return Law(forgetting.curve, reinforcement.rule, recruit, values | own, TICKS[unit], practice)


def _numbers(table: str, settings: Forgetting | Reinforcement, unit: str) -> dict[str, Any]:
    """The keys that the table's formulas may name. Durations are in the scenario's unit."""
    numbers = {name: getattr(settings, name) for name in _OTHER_NUMBERS if table == "forgetting"}
    for name, parameter in PARAMETERS[table].items():
        if (value := getattr(settings, name)) is not None and parameter.is_duration:
            numbers[name] = checked(f"{table}.{name}", value, lifespan_ticks, unit) / TICKS[unit]
        elif not isinstance(value, str | None):
            numbers[name] = value
    return numbers


def _require_numbers(table: str, names: Any, numbers: Mapping[str, Any], why: str) -> None:
    for name in sorted(names & PARAMETERS[table].keys() - numbers.keys() - {"recruit"}):
        raise InputError(f"{table}.{name} is missing. {why}, such as {PARAMETERS[table][name].search.usual:g}.")
