"""`run` and `read_result`: from a scenario, or from a folder, to a result."""

from concurrent.futures import Executor
from functools import partial
from numbers import Integral
from pathlib import Path

import pandas as pd

from neurosim.description.loading import as_scenario
from neurosim.description.scenario import Scenario
from neurosim.engine.memory import Level
from neurosim.engine.plan import make_plan
from neurosim.engine.simulation import seeded
from neurosim.errors import InputError, refusal
from neurosim.reports.result import Result
from neurosim.runs.blocks import available_cores
from neurosim.runs.collect import Progress, collect, require_room
from neurosim.runs.folder import RunFolder, table_name
from neurosim.runs.tables import trajectories
from neurosim.theory.checks import check_summary


def run(
    scenario: Scenario | str | Path,
    *,
    replicates: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Result:
    """Simulate every schedule of a scenario many times. The numbers never depend on `workers` or `executor`.

    `replicates` and `seed` override the scenario's. `workers` defaults to every core. With `out`, trajectories go to
    that folder as they are made, and an unfinished run there is resumed. `progress(done, total)` follows the work.

    >>> summary = run("ebbinghaus", replicates=2000).summary
    >>> summary.query("metric == 'retained' and time == 2")["mean"].round(2).item()
    0.5
    """
    scenario = as_scenario(scenario)
    scenario.refuse_unused_reinforcement()
    if workers is not None and (not isinstance(workers, Integral) or workers < 1):
        raise refusal("workers", workers, "should be a whole number from 1.")
    folder = None if out is None else RunFolder(out)
    if folder and folder.holds_a_run() and seed is None and scenario.seed is None:
        seed = folder.manifest()["seed"]
    scenario = seeded(scenario if replicates is None else scenario.replace({"replicates": replicates}), seed)
    assert scenario.seed is not None
    plan = make_plan(scenario, scenario.seed)
    if folder:
        folder.open(scenario, plan)
    else:
        require_room(plan, scenario.replicates)
    # Threads beyond the cores would only hold more blocks in memory.
    workers = (workers or 4 * available_cores()) if executor else min(workers or 2**16, available_cores())
    summary, blocks = collect(plan, scenario.replicates, folder, workers, executor, progress)
    summaries = {level: summary.table(level) for level in plan.metrics}
    checks = partial(check_summary, plan, summaries["all"].copy())
    if folder is None:
        return Result(scenario, summaries, partial(trajectories, plan, blocks=blocks), checks)
    result = Result(scenario, summaries, partial(_stored_trajectories, folder), checks)
    _finish(folder, result, summaries)
    return result


def _finish(folder: RunFolder, result: Result, summaries: dict[Level, pd.DataFrame]) -> None:
    from neurosim.reports.plots import new_axes  # matplotlib is slow to import

    for level, summary in summaries.items():
        folder.write_table(table_name("summary", level), summary)
    folder.write_table("checks", result.checks)
    figure = result.plot(ax=new_axes(managed=False)).get_figure(root=True)
    assert figure is not None
    folder.write("plot.png", partial(figure.savefig, dpi=150))
    folder.mark_complete()


def _stored_trajectories(folder: RunFolder, level: Level) -> pd.DataFrame:
    return folder.read_table(table_name("trajectories", level))


def read_result(path: str | Path) -> Result:
    """Open a run folder. Its trajectories are read when they are first asked for.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = run("ebbinghaus", replicates=10, seed=3, out=folder)
    ...     read_result(folder).seed
    3
    """
    folder = RunFolder(path)
    if not folder.manifest()["complete"]:
        raise InputError(f"{folder.path} holds an unfinished run. Run the same command again to finish it.")
    scenario = folder.scenario()
    levels: list[Level] = ["all", *scenario.probes.by]
    summaries = {level: folder.read_table(table_name("summary", level)) for level in levels}
    return Result(scenario, summaries, partial(_stored_trajectories, folder), folder.read_table("checks").copy)
