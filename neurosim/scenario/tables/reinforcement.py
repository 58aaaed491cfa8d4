"""The `[reinforcement]` table of a scenario."""

from typing import Any, Literal

from pydantic import Field

from neurosim.errors import InputError
from neurosim.laws.named import RULES
from neurosim.scenario.tables.law_keys import law_keys

_Parameters: Any = law_keys("reinforcement")


class Reinforcement(_Parameters):  # type: ignore[misc]
    """What practice does to the neurons that fire.

    >>> Reinforcement(gain=4, recruit=0.6).rule
    'spacing'
    """

    rule: str = Field(
        "spacing", description=f"{', '.join(map(repr, RULES))}, or a formula for a retained neuron's new stability."
    )
    practice: Literal["study", "recall"] = Field(
        "study", description="whether lost neurons can be relearned (study), or only survivors fire (recall)."
    )

    def require_complete(self) -> None:
        """Practice needs the numbers that its rule has no default for."""
        for name in RULES[self.rule].parameters if self.rule in RULES else ():
            if getattr(self, name) is None:
                raise InputError(
                    f'reinforcement.{name} is missing. Practice under rule = "{self.rule}" needs it: '
                    'give one, choose a `preset`, or set rule = "reset".'
                )
