"""The base of every table of a scenario: frozen, strict about its keys, and with errors that name a fix."""

from collections.abc import Callable, Iterator, Mapping, Set
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar, get_args

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from neurosim.errors import InputError, refusal
from neurosim.scenario.error_messages import TOO_LARGE, explained

Converted = TypeVar("Converted")


def _not_boolean(value: object) -> object:
    if type(value) is str:  # the names of thousands of items, and the tests below are slow
        return value
    if isinstance(value, bool | np.bool_):
        raise ValueError("should be a number.")
    if isinstance(value, int) and abs(value) > 1e100:
        raise ValueError(TOO_LARGE)
    return int(value) if isinstance(value, Integral) else value


def is_array(value: object) -> bool:
    """Whether it is an array, a Series, an Index or a tensor."""
    return hasattr(value, "tolist") and not isinstance(value, np.generic)


def as_list(value: Any) -> list[Any]:
    """Let an array, a range or a single value stand for a list."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "m":
        value = value.astype("timedelta64[us]")  # `tolist` would give nanoseconds as bare numbers
    if is_array(value):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple | range | Set | Iterator) else [value]


def by_text(given: Any) -> Any:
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
    """A table of keys. A field's description says what it takes, and ends the message when it gets something else."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)

    exclusive_keys: ClassVar[tuple[tuple[str, str], ...]] = ()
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
