"""A family is some cells of a sweep that differ only in numbers which the engine can take lane by lane.

It is checked and planned once, and its cells share blocks. Any other cell is a family by itself.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Generic, NamedTuple, TypeVar

from neurosim.scenario.draws import BOUNDS
from neurosim.scenario.sweep import Axes, Option

Built = TypeVar("Built")
_TIMING = ("start", "gap", "first", "factor")


class Family(NamedTuple, Generic[Built]):
    scenario: Built
    """That of its first cell, which has the lowest values."""
    cells: dict[int, dict[str, float]]
    """By each cell's position in the sweep, its values of the keys that differ."""


def families_of(
    axes: Axes, build: Callable[[Mapping[str, Option]], Built], can_differ: Callable[[Built, str], bool]
) -> Iterator[Family[Built]]:
    """`build` refuses a bad cell. Each key takes a range of numbers, so it is given a family's lowest and highest."""
    stride, steps = 1, {}
    for key, options in reversed(axes.items()):
        steps[key] = {option.label: stride * place for place, option in enumerate(options)}
        stride *= len(options)

    def of_group(group: Axes) -> Iterator[Family[Built]]:
        lowest = build({key: options[0] for key, options in group.items()})
        differing = [key for key, options in group.items() if len(options) > 1]
        if apart := [key for key in differing if not can_differ(lowest, key)]:
            for chosen in product(*(group[key] for key in apart)):
                yield from of_group(group | {key: [option] for key, option in zip(apart, chosen, strict=True)})
            return
        if differing:
            build({key: options[-1] for key, options in group.items()})
        positions = product(*([steps[key][option.label] for option in options] for key, options in group.items()))
        values = product(*([(key, float(option.value)) for option in group[key]] for key in differing))
        yield Family(lowest, dict(zip(map(sum, positions), map(dict, values), strict=True)))

    for groups in product(*(_groups(key, options) for key, options in axes.items())):
        yield from of_group(dict(zip(axes, groups, strict=True)))


def _groups(key: str, options: list[Option]) -> list[list[Option]]:
    """The ordinary numbers of a key that may differ by lane, in order, and each other value alone."""
    table, name = key.partition(".")[0], key.rpartition(".")[2]
    by_lane = key in BOUNDS or table == "parameters" or (table == "schedules" and name in _TIMING)
    numbers = sorted((one for one in options if by_lane and one.is_ordinary), key=lambda one: one.value)
    return [numbers] * bool(numbers) + [[one] for one in options if not (by_lane and one.is_ordinary)]
