"""The `[reinforcement]` table of a scenario."""

from typing import Any

from neurosim.errors import InputError
from neurosim.io.columns import Practice
from neurosim.laws.named import RULES
from neurosim.scenario.distributions import law_keys
from neurosim.scenario.settings import Key

_Parameters: Any = law_keys("reinforcement")


class Reinforcement(_Parameters):  # type: ignore[misc]
    """What practice does to the neurons that fire.

    >>> Reinforcement(gain=4, recruit=0.6).rule
    'spacing'
    """

    rule: str = Key("spacing", f"{', '.join(map(repr, RULES))}, or a formula for a retained neuron's new stability.")
    practice: Practice = Key(
        "study",
        "the kind of a session, unless its schedule has one: shown (study), tested so that only "
        "survivors fire (recall), or tested and then shown (review).",
    )

    def require_complete(self) -> None:
        """Practice needs the numbers that its rule has no default for."""
        for name in RULES[self.rule].parameters if self.rule in RULES else ():
            if getattr(self, name) is None:
                raise InputError(
                    f'reinforcement.{name} is missing. Practice under rule = "{self.rule}" needs it: '
                    'give one, choose a `preset`, or set rule = "reset".'
                )
