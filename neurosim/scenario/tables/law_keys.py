"""The parameters of the named curves and rules, as keys of a table."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, create_model

from neurosim.io.durations import Duration
from neurosim.laws.named import PARAMETERS
from neurosim.scenario.settings import Number, Settings


def _number_or_formula(given: Any) -> Any:
    """Text that is a number stands for it, as it does in other keys."""
    try:
        return float(given) if isinstance(given, str) else given
    except ValueError:
        return given


def law_keys(table: str) -> Any:
    """A base class that has the keys for this table."""
    fields: dict[str, Any] = {}
    for name, parameter in PARAMETERS[table].items():
        kind: Any = Duration if parameter.is_duration else Annotated[Number, Field(**parameter.bounds)]
        if name == "recruit":
            kind = Annotated[kind | str, BeforeValidator(_number_or_formula)]
        fields[name] = kind | None, Field(parameter.default, description=parameter.description)
    return create_model(f"{table.title()}Parameters", __base__=Settings, **fields)
