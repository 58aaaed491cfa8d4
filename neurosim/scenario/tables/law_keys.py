"""The parameters of the named curves and rules, as keys of a table."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field, WrapValidator, create_model

from neurosim.io.durations import Duration
from neurosim.laws.named import PARAMETERS
from neurosim.scenario.distributions import bounded, drawable
from neurosim.scenario.settings import Number, Settings


def _or_a_formula(given: Any, handler: Callable[[Any], Any]) -> Any:
    """Text that is a number stands for it, as it does in other keys."""
    if isinstance(given, str):
        try:
            float(given)
        except ValueError:
            return given
    return handler(given)


def law_keys(table: str) -> Any:
    """A base class that has the keys for this table."""
    fields: dict[str, Any] = {}
    for name, parameter in PARAMETERS[table].items():
        kind: Any = (
            Annotated[Duration, drawable(0, duration=True)]
            if parameter.is_duration
            else Annotated[Number, bounded(**parameter.bounds)]
        )
        if name == "recruit":
            kind = Annotated[kind, WrapValidator(_or_a_formula)]
        fields[name] = kind | None, Field(parameter.default, description=parameter.description)
    return create_model(f"{table.title()}Parameters", __base__=Settings, **fields)
