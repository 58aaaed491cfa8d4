"""Every kind of `[schedules.NAME]` table. The first is the default."""

from typing import TypeAlias

from neurosim.scenario.schedules.adaptive import FSRS, SM2, FormulaSchedule, Function, Leitner, Target
from neurosim.scenario.schedules.anki import Anki
from neurosim.scenario.schedules.listed import Fixed
from neurosim.scenario.schedules.series import Expanding, Massed, Poisson, Process, Uniform

Schedule: TypeAlias = (
    Fixed
    | Massed
    | Uniform
    | Expanding
    | Poisson
    | Leitner
    | SM2
    | FSRS
    | Anki
    | Target
    | FormulaSchedule
    | Function
    | Process
)
