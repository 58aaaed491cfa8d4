"""The names of the things that are practised and recalled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neurosim.compiled.vectors import Array
from neurosim.errors import suggest


@dataclass(frozen=True)
class Items:
    """Items in a fixed order. A name matches by its text, so 7 and "7" are one item and "007" is another."""

    names: Sequence[int | str]

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {str(name): position for position, name in enumerate(self.names)}

    def position(self, name: object) -> int:
        if str(name) not in self._positions:
            raise ValueError(f"there is no item {name!r}. {suggest(name, self.names[:1000])}")
        return self._positions[str(name)]

    def choose(self, names: Iterable[object] | None) -> Array:
        """A flag for each item: whether it is among `names`. None chooses all."""
        chosen = np.full(len(self), names is None)
        chosen[[self.position(name) for name in names or ()]] = True
        return chosen
