"""The one error that bad input raises, and the helpers that word it."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral

import psutil


class InputError(ValueError):
    """Bad input. The message names the key, its value and a fix; the command line exits with status 2.

    >>> import neurosim as ns
    >>> try:
    ...     ns.load("spacing", {"replicats": 5})
    ... except InputError as error:
    ...     print(error)
    replicats = 5: unknown key. Did you mean 'replicates'?
    """


def refusal(key: str, value: object, problem: str) -> InputError:
    """An error in the usual form, `key = value: problem`."""
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 200
    return InputError(f"{key} = {brief.repr(value)}: {problem}")


def nearest(word: object, names: Iterable[str]) -> str:
    """A sentence that offers the name that `word` may be a slip for, if there is one."""
    by_lower_case = {name.lower(): name for name in names}
    near = get_close_matches(str(word).lower(), by_lower_case, n=1, cutoff=0.7)
    return f"Did you mean {by_lower_case[near[0]]!r}?" if near else ""


def suggest(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    names = [str(choice) for choice in choices]
    return nearest(word, names) or f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def require_count(key: str, value: int, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= value <= most:
        raise refusal(key, value, f"should be a whole number from {least} to {most:,}.")


def memory_budget() -> int:
    """The bytes that a run may plan to use: half of the machine's, which leaves room for copies."""
    return int(psutil.virtual_memory().total) // 2


def require_memory(needed: float, sizes: str, fix: str) -> None:
    """Refuse a job before it allocates more than the budget."""
    if needed > (budget := memory_budget()):
        raise InputError(
            f"{sizes}: this needs about {needed / 1e9:,.1f} GB of memory, "
            f"and a run may use {budget / 1e9:,.1f} GB here. {fix}"
        )
