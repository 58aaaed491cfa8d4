"""A user's own SimPy process as a schedule: starting it, and naming it in whatever goes wrong."""

from collections.abc import Callable, Generator

from neurosim.engine.block import Block
from neurosim.engine.clock import Process
from neurosim.engine.learner import Batch, Learner
from neurosim.errors import InputError
from neurosim.scenario.schedules.series import Script

_EVENTS_TO_MOVE_ON = 50_000
_LEAST_PROGRESS = 1e-4  # of the time to the last probe


class _ScriptError(InputError):
    """A fault that already names the user's process."""


def _fault(block: Block, script: Script, error: Exception) -> _ScriptError:
    if isinstance(error, InputError):
        return _ScriptError(f"In {script.place}.process: {error}")
    first, last = block.replicates[0], block.replicates[-1]
    where = f"replicates {first} to {last}" if last > first else f"replicate {first}"
    return _ScriptError(f"{script.place}.process raised {error!r}, at time {block.clock.now:g} in {where}.")


def script_process(block: Block, script: Script) -> Process:
    try:
        steps = script.function((Batch if script.batch else Learner)(block, script.practice))
        if not isinstance(steps, Generator):
            raise InputError("it is not a generator. A SimPy process yields events: `yield learner.env.timeout(1)`.")
        yield block.clock.process(steps)
    except Exception as error:
        raise _fault(block, script, error) from error


def watchful_step(block: Block, script: Script) -> Callable[[], None]:
    """The clock's `step`, which also stops a process that would never let it reach the last probe."""
    clock, events, since = block.clock, 0, 0

    def step() -> None:
        nonlocal events, since
        try:
            clock.step()
        except _ScriptError:
            raise
        except Exception as error:  # a child process that nothing waits for fails here, not in its parent
            raise _fault(block, script, error) from error
        if (events := events + 1) % _EVENTS_TO_MOVE_ON == 0:
            if clock.tick - since <= _LEAST_PROGRESS * block.plan.probes[-1]:
                raise InputError(
                    f"{script.place}.process has hardly moved from time {clock.now:g} in "
                    f"{_EVENTS_TO_MOVE_ON:,} events. Make its timeouts longer."
                )
            since = clock.tick

    return step
