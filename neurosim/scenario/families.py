"""A family is some cells of a sweep that differ only in numbers which the engine can take lane by lane.

It is checked and planned once, and its cells share blocks. Any other cell is a family by itself.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any, Generic, NamedTuple, TypeVar, cast

from neurosim.errors import refusal
from neurosim.scenario.distributions import BOUNDS
from neurosim.scenario.keys import Keys, nested
from neurosim.scenario.overrides import Drafts
from neurosim.scenario.sweep import Axes, Option, in_cell, places

Built = TypeVar("Built")
_TIMING = ("start", "gap", "first", "factor")


class Family(NamedTuple, Generic[Built]):
    scenario: Built
    """That of its first cell, which has the lowest values."""
    cells: dict[int, dict[str, float]]
    """By each cell's position in the sweep, its values of the keys that differ."""

    def cell(self, position: int) -> Built:
        return with_numbers(self.scenario, self.cells[position])


def with_numbers(scenario: Built, values: Mapping[str, float]) -> Built:
    """A copy with numbers for some dotted keys. They are not checked."""

    def updated(table: Any, changes: Keys) -> Any:
        old = table if isinstance(table, dict) else vars(table)
        new = {key: updated(old[key], own) if isinstance(own, dict) else own for key, own in changes.items()}
        return table | new if table is old else table.model_copy(update=new)

    return cast(Built, updated(scenario, nested(values))) if values else scenario


def families_of(
    base: Keys, axes: Axes, build: Callable[..., Built], can_differ: Callable[[Built, str], bool]
) -> list[Family[Built]]:
    """A bad cell is refused. Each key takes a range of numbers, so only a family's lowest and highest are built."""
    drafts, stride, offsets = Drafts(base, axes), 1, {}
    for key, place in places(axes).items():
        if place in drafts.unused:
            listed = [option.label for option in axes[key]]
            raise refusal(f"sweep.{key}", listed, f"has no effect in any cell: {drafts.unused[place]}.")
    for key, options in reversed(axes.items()):
        offsets[key] = {option.label: stride * number for number, option in enumerate(options)}
        stride *= len(options)

    def built(group: Axes, end: int) -> Built:
        with in_cell({key: options[end].label for key, options in group.items()}):
            return build(**drafts.keys({key: options[end] for key, options in group.items()}))

    def of_group(group: Axes) -> Iterator[Family[Built]]:
        lowest, differing = built(group, 0), [key for key, options in group.items() if len(options) > 1]
        if apart := [key for key in differing if not can_differ(lowest, key)]:
            for chosen in product(*(group[key] for key in apart)):
                yield from of_group(group | {key: [option] for key, option in zip(apart, chosen, strict=True)})
            return
        if differing:
            built(group, -1)
        positions = product(*([offsets[key][option.label] for option in options] for key, options in group.items()))
        values = product(*([(key, float(option.value)) for option in group[key]] for key in differing))
        yield Family(lowest, dict(zip(map(sum, positions), map(dict, values), strict=True)))

    groups = product(*(_groups(key, options) for key, options in axes.items()))
    return [family for group in groups for family in of_group(dict(zip(axes, group, strict=True)))]


def _groups(key: str, options: list[Option]) -> list[list[Option]]:
    """The ordinary numbers of a key that may differ by lane, in order, and each other value alone."""
    table, name = key.partition(".")[0], key.rpartition(".")[2]
    by_lane = key in BOUNDS or table == "parameters" or (table == "schedules" and name in _TIMING)
    numbers = sorted((one for one in options if by_lane and one.is_ordinary), key=lambda one: one.value)
    return [numbers] * bool(numbers) + [[one] for one in options if not (by_lane and one.is_ordinary)]
