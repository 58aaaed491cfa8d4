"""The base of every table of a scenario: frozen, strict about its keys, and with errors that name a fix."""

import re
from collections.abc import Callable, Iterator, Mapping, Set
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar, get_args, get_origin

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from neurosim.errors import InputError, nearest, refusal, suggest

Converted = TypeVar("Converted")
Entry = TypeVar("Entry")

TOO_LARGE = "is too large. Give a smaller number."

# By the start of the name that pydantic gives a problem. The first that fits is taken.
_WORDS = {
    "int_parsing_size": TOO_LARGE,
    "int_": "should be a whole number.",
    "float_": "should be a number.",
    "finite_number": "should be a finite number.",
    "greater_than_equal": "should be at least {ge:,.15g}.",
    "greater_than": "should be above {gt:,.15g}.",
    "less_than_equal": "should be at most {le:,.15g}.",
    "less_than": "should be below {lt:,.15g}.",
    "bool_": "should be true or false.",
    "string_": "should be text, in quotes.",
    "path_": "should be the path of a file, in quotes.",
    "literal_": "should be {expected}.",
    "tuple_": "should be a list, in brackets.",
    "dict_": "should be a table.",
    "callable_": "should be a Python function.",
    "is_instance_of": "should be a {class}.",
    "too_short": "has too few entries. Give at least {min_length:,}.",
    "too_long": "has too many entries. Give at most {max_length:,}.",
    "missing": "has too few entries.",
    "": "is not allowed here.",
}


def _not_boolean(value: object) -> object:
    if type(value) is str:  # the names of thousands of items, and the tests below are slow
        return value
    if isinstance(value, bool | np.bool_):
        raise ValueError("should be a number.")
    if isinstance(value, int) and abs(value) > 1e100:
        raise ValueError(TOO_LARGE)
    return int(value) if isinstance(value, Integral) else value


def as_list(value: Any) -> list[Any]:
    """Let an array, a range or a single value stand for a list."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "m":
        value = value.astype("timedelta64[us]")  # `tolist` would give nanoseconds as bare numbers
    if hasattr(value, "tolist") and not isinstance(value, np.generic):  # also a Series, an Index or a tensor
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range | Set | Iterator) else [value]


def _by_text(given: Any) -> Any:
    """Let the names in a table of items be numbers."""
    return {str(name): times for name, times in given.items()} if isinstance(given, Mapping) else given


def _could_be_a_file(path: Path) -> Path:
    if not path.name or "\0" in str(path):
        raise ValueError("should be the path of a file. Give its name.")
    return path


Count = Annotated[int, BeforeValidator(_not_boolean)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
ItemName = Annotated[int | str, BeforeValidator(_not_boolean)]
FilePath = Annotated[Path, AfterValidator(_could_be_a_file)]
Listed = BeforeValidator(as_list)
Filled = Field(min_length=1)
Whole = Annotated[Count, Field(ge=0)]
Positive = Annotated[Count, Field(ge=1)]
ListOf = Annotated[tuple[Entry, ...], Listed]
Some = Annotated[tuple[Entry, ...], Listed, Filled]
ByItem = Annotated[dict[str, Entry], BeforeValidator(_by_text)]
Code = Callable[[Any], Any]


def Key(default: Any, description: str, **bounds: Any) -> Any:
    """A key of a table, which is required if its default is `...`. Its errors and the manual quote the description."""
    return Field(default, description=description, **bounds)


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
            raise explained(cls, error) from None  # type: ignore[arg-type]


class Settings(BaseModel, metaclass=_ExplainsErrors):
    """A table of keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)

    exclusive_keys: ClassVar[tuple[tuple[str, str], ...]] = ()
    """Pairs of keys that say the same thing in two ways, so that only one may be given."""

    @classmethod
    def void_keys(cls, keys: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """The keys on which this table's other keys leave no effect, each with the reason."""
        yield from ()

    @classmethod
    def excluded_by(cls, keys: Mapping[str, Any]) -> list[str]:
        """The keys that would say the same as one of `keys` in another way."""
        return [other for pair in cls.exclusive_keys for key, other in (pair, pair[::-1]) if keys.get(key) is not None]

    def __setattr__(self, key: str, value: object) -> None:
        if not key.startswith("_"):
            raise refusal(key, value, "cannot be set in place. Make a copy with `scenario.replace({key: value})`.")
        super().__setattr__(key, value)

    def given(self) -> dict[str, Any]:
        """The keys that were set, with the table's kind."""
        given = self.model_fields_set | {"kind"}
        return {key: value for key, value in vars(self).items() if key in given and value is not None}


def build(table: type[Converted], keys: Mapping[str, Any], place: str) -> Converted:
    """Make a table that stands at `place` in a scenario, so that errors carry the whole dotted key."""
    assert issubclass(table, Settings)
    try:
        return table.model_validate(keys)
    except ValidationError as error:
        raise explained(table, error, f"{place}.") from None


def kinds(union: Any) -> dict[str, type[Settings]]:
    """The tables of a union, by the value of their `kind`."""
    return {table.model_fields["kind"].default: table for table in get_args(union)}


def python_object(key: str, given: Converted | str, what: str = "function") -> Converted:
    """A stored scenario has only the name of a function or a module. It can be read, but not run."""
    if isinstance(given, str):
        raise refusal(key, given, f"is only a name: no code runs from a file. Give the {what} itself, in Python.")
    return given


def checked(key: str, value: Any, convert: Callable[..., Converted], *arguments: Any) -> Converted:
    """`convert(value, *arguments)`, with any complaint put under the key's name."""
    try:
        return convert(value, *arguments)
    except ValueError as error:
        raise refusal(key, value, str(error)) from None


def explained(table: type[BaseModel], error: ValidationError, prefix: str = "") -> InputError:
    """A line for each key that is wrong. `prefix` is the table's place in a scenario."""
    problems = error.errors()
    # A misspelt key is also a missing one: say the more useful thing.
    misspelt = [problem for problem in problems if problem["type"] == "extra_forbidden"]
    by_key: dict[object, list[ErrorDetails]] = {}
    for problem in misspelt or problems:
        by_key.setdefault(problem["loc"][:1], []).append(problem)
    return InputError("\n".join(_sentence(table, max(own, key=_progress), prefix) for own in by_key.values()))


def _progress(problem: ErrorDetails) -> tuple[int, bool]:
    """A key that takes several forms has a problem with each. The one that was meant got the furthest."""
    return sum(isinstance(part, int) for part in problem["loc"]), not problem["type"].endswith("_type")


def _sentence(table: type[BaseModel], problem: ErrorDetails, prefix: str) -> str:
    context: Mapping[str, Any] = problem.get("ctx", {})
    cause, value = context.get("error"), problem["input"]
    if isinstance(cause, InputError) or not problem["loc"]:
        text = str(cause or problem["msg"])
        return prefix + text if re.split("[ :.]", text)[0] in table.model_fields else text
    name = str(problem["loc"][0])
    if name not in table.model_fields:
        return str(refusal(prefix + name, value, f"unknown key. {suggest(name, table.model_fields)}"))
    takes = f"`{name}` is {table.model_fields[name].description}"
    if problem["type"] == "missing" and len(problem["loc"]) == 1:
        return f"{prefix}{name} is missing. {takes}"
    if get_origin(table.model_fields[name].annotation) is dict:
        name = ".".join(map(str, problem["loc"][:2]))
    if cause:
        return str(refusal(prefix + name, value, str(cause)))
    words = next(words for start, words in _WORDS.items() if problem["type"].startswith(start)).format_map(context)
    slip = nearest(value, re.findall(r"'([^']*)'", context.get("expected", ""))) if isinstance(value, str) else ""
    return str(refusal(prefix + name, value, f"{words} {takes} {slip}".rstrip()))
