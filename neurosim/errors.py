"""The one error that bad input raises, and the helpers that word it."""

import re
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from difflib import get_close_matches
from functools import cache
from numbers import Integral
from pathlib import Path

import psutil

# Control characters except tab and newline, and those that change the direction of text.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal shows them and does not obey them."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class InputError(ValueError):
    """Bad input. The message names the key, its value and a fix; the command line exits with status 2.

    >>> import neurosim as ns
    >>> try:
    ...     ns.load("spacing", {"replicats": 5})
    ... except InputError as error:
    ...     print(error)
    replicats = 5: unknown key. Did you mean 'replicates'?
    """

    def __str__(self) -> str:
        return printable(super().__str__())


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxstring = self.maxother = 200

    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to write out a very long number, and Decimal is slow to convert one.
        if x.bit_length() > 100_000:
            return f"a number of {x.bit_length():,} bits"
        return repr(x) if abs(x) < 10**30 else f"{Decimal(x):.3g}"


def refusal(key: str, value: object, problem: str) -> InputError:
    """An error in the usual form, `key = value: problem`."""
    return InputError(f"{key} = {_Brief().repr(value)}: {problem}")


@contextmanager
def prefixed(words: str) -> Iterator[None]:
    """Start any refusal from within with these words, such as the key that led to a file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{words}{error}") from error.__cause__


def nearest(word: object, names: Iterable[str]) -> str:
    """A sentence that offers the name that `word` may be a slip for, if there is one."""
    by_lower_case = {name.lower(): name for name in names}
    text = _Brief().repr(word) if isinstance(word, int | list) else str(word)
    near = get_close_matches(text.lower(), by_lower_case, n=1, cutoff=0.7)
    return f"Did you mean {by_lower_case[near[0]]!r}?" if near else ""


def suggest(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    names = [str(choice) for choice in choices]
    return nearest(word, names) or f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def require_count(key: str, value: int, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= value <= most:
        raise refusal(key, value, f"should be a whole number from {least} to {most:,}.")


_ALWAYS_THERE = 2**24  # bytes; asking the system takes longer than a job this small


@cache
def _container_limits(root: Path = Path("/")) -> list[int]:
    """The memory limits of this process's Linux control groups, version 1 or 2, and of the groups above them."""
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines():
            _, controllers, name = line.split(":", 2)
            group, file = Path(name.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # no limit is set there
                    limits.append(int((root / "sys/fs/cgroup" / controllers / folder / file).read_text()))
    return limits


def memory_budget() -> int:
    """The bytes that a run may plan to use: half of what the machine, a container and `ulimit -v` allow."""
    limits = [psutil.virtual_memory().total, *_container_limits()]
    if hasattr(psutil, "RLIMIT_AS") and (address_space := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(address_space)
    return int(min(limits)) // 2


def require_memory(needed: float, sizes: str, fix: str) -> None:
    """Refuse a job before it allocates more than the budget."""
    if needed > _ALWAYS_THERE and needed > (budget := memory_budget()):
        raise InputError(
            f"{sizes}: this needs about {needed / 1e9:,.1f} GB of memory, "
            f"and a run may use {budget / 1e9:,.1f} GB here. {fix}"
        )
