"""The base of every table of a scenario: frozen, strict about its keys, and with errors that name a fix."""

import re
from collections.abc import Callable, Iterator, Mapping, Set
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from neurosim.errors import InputError, nearest, refusal, suggest

Converted = TypeVar("Converted")
_QUOTED = r"'([^']*)'"


def _not_boolean(value: object) -> object:
    if isinstance(value, bool | np.bool_):
        raise ValueError("should be a number.")
    if isinstance(value, int) and abs(value) > 1e100:
        raise ValueError("is too large. Give a smaller number.")
    return int(value) if isinstance(value, Integral) else value


def as_list(value: object) -> object:
    """Let an array, a range or a single value stand for a list."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "m":
        value = value.astype("timedelta64[us]")  # `tolist` would give nanoseconds as bare numbers
    if isinstance(value, np.ndarray | pd.Series | pd.Index):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range | Set | Iterator) else [value]


def by_text(given: Any) -> Any:
    """Let the names in a table of items be numbers."""
    return {str(name): times for name, times in given.items()} if isinstance(given, Mapping) else given


Count = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
ItemName = Annotated[int | str, BeforeValidator(_not_boolean)]


if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)


class _ExplainsErrors(ModelMetaclass):
    def __call__(cls, *unnamed: object, **keys: Any) -> Any:
        if unnamed:
            names = ", ".join(f"{name}=" for name in cls.model_fields if name != "kind")  # type: ignore[attr-defined]
            raise InputError(f"{cls.__name__} takes its keys by name: {names}. To read a file, use `neurosim.load`.")
        try:
            return super().__call__(**keys)
        except ValidationError as error:
            raise _explain(cls, error) from None  # type: ignore[arg-type]


class Settings(BaseModel, metaclass=_ExplainsErrors):
    """A table of keys. A field's description says what it takes, and ends the message when it gets something else."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)

    rivals: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Pairs of keys that say the same thing in two ways, so that only one may be given."""

    @classmethod
    def void_keys(cls, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """The keys on which this table's other keys leave no effect, each with the reason."""
        yield from ()

    def __setattr__(self, key: str, value: object) -> None:
        if not key.startswith("_"):
            raise refusal(key, value, "cannot be set in place. Make a copy with `scenario.replace({key: value})`.")
        super().__setattr__(key, value)

    def given(self) -> dict[str, Any]:
        """The keys that were set, with the table's kind."""
        return {key: value for key, value in self if key in self.model_fields_set | {"kind"} and value is not None}


def build(table: type[Converted], keys: Mapping[str, Any], place: str) -> Converted:
    """Make a table that stands at `place` in a scenario, so that errors carry the whole dotted key."""
    assert issubclass(table, Settings)
    try:
        return table.model_validate(keys)
    except ValidationError as error:
        raise _explain(table, error, f"{place}.") from None


def kinds(union: Any) -> dict[str, type[Settings]]:
    """The tables of a union, by the value of their `kind`."""
    return {table.model_fields["kind"].default: table for table in get_args(union)}


def checked(key: str, value: Any, convert: Callable[..., Converted], *arguments: Any) -> Converted:
    """`convert(value, *arguments)`, with any complaint put under the key's name."""
    try:
        return convert(value, *arguments)
    except ValueError as error:
        raise refusal(key, value, str(error)) from None


def _explain(table: type[BaseModel], error: ValidationError, prefix: str = "") -> InputError:
    problems = error.errors()
    # A misspelt key is also a missing one: say the more useful thing.
    misspelt = [problem for problem in problems if problem["type"] == "extra_forbidden"]
    first_by_key = {problem["loc"][:1]: problem for problem in reversed(misspelt or problems)}
    return InputError("\n".join(_sentence(table, problem, prefix) for problem in reversed(first_by_key.values())))


def _sentence(table: type[BaseModel], problem: ErrorDetails, prefix: str) -> str:
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, InputError) or not problem["loc"]:
        return str(cause or problem["msg"])
    name = str(problem["loc"][0])
    if name not in table.model_fields:
        return str(refusal(prefix + name, problem["input"], f"unknown key. {suggest(name, table.model_fields)}"))
    takes = f"`{name}` is {table.model_fields[name].description}"
    if problem["type"] == "missing":
        return f"{prefix}{name} is missing. {takes}"
    complaint = str(cause) if cause else f"{problem['msg'].removeprefix('Input ').removeprefix('Tuple ')}. {takes}"
    if problem["type"] == "literal_error":
        complaint = f"{complaint} {nearest(problem['input'], re.findall(_QUOTED, problem['msg']))}".rstrip()
    return str(refusal(prefix + name, problem["input"], complaint))
