"""What pydantic finds wrong with a table, in our own words: the key, the value and a fix."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from neurosim.errors import InputError, nearest, refusal, suggest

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
    if cause:
        return str(refusal(prefix + name, value, str(cause)))
    words = next(words for start, words in _WORDS.items() if problem["type"].startswith(start)).format_map(context)
    slip = nearest(value, re.findall(r"'([^']*)'", context.get("expected", ""))) if isinstance(value, str) else ""
    return str(refusal(prefix + name, value, f"{words} {takes} {slip}".rstrip()))
