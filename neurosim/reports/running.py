"""`run` and `read_result`: from a scenario, or from a folder, to a result."""

from concurrent.futures import Executor
from functools import partial
from numbers import Integral
from pathlib import Path

import pandas as pd

from neurosim.description.keys import plain
from neurosim.description.loading import as_scenario
from neurosim.description.scenario import Scenario
from neurosim.engine.memory import Level
from neurosim.engine.plan import make_plan
from neurosim.engine.simulation import seeded
from neurosim.errors import InputError, refusal
from neurosim.reports.result import Result
from neurosim.runs.blocks import Finished, available_cores
from neurosim.runs.collect import Progress, collect, require_room
from neurosim.runs.comparison import Comparer, pieces_of
from neurosim.runs.folder import RunFolder, table_name
from neurosim.runs.precision import FIRST_REPLICATES, Precision, more_replicates, precision_of
from neurosim.runs.tables import trajectories
from neurosim.theory.checks import check_summary


def run(
    scenario: Scenario | str | Path,
    *,
    replicates: int | None = None,
    precision: float | None = None,
    max_replicates: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Result:
    """Simulate every schedule of a scenario many times. The numbers never depend on `workers` or `executor`.

    `replicates` and `seed` override the scenario's. `workers` defaults to every core. With `out`, trajectories go to
    that folder as they are made, and an unfinished run there is resumed. `progress(done, total)` follows the work.

    With `precision` in place of `replicates`, the run grows until no 95% interval of its first metric reaches further
    than that from its estimate, for any mean or paired difference at any probe, or until `max_replicates`. It then
    equals a plain run of that many replicates, and `result.precision.reached` says whether it got there.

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
    sizes = {"replicates": replicates, "precision": precision, "max_replicates": max_replicates}
    sizes = {key: value for key, value in sizes.items() if value is not None}
    scenario = seeded(scenario.replace(sizes) if sizes else scenario, seed)
    assert scenario.seed is not None
    plan = make_plan(scenario, scenario.seed)
    if folder:
        folder.open(scenario, plan)
    # Threads beyond the cores would only hold more blocks in memory.
    workers = (workers or 4 * available_cores()) if executor else min(workers or 2**16, available_cores())
    count = min(FIRST_REPLICATES, scenario.max_replicates) if scenario.precision else scenario.replicates
    count = folder.manifest().get("replicates", count) if folder else count
    blocks: list[Finished] = []
    while True:
        if folder:
            folder.record(replicates=count)
        else:
            require_room(plan, count)
        summary, blocks = collect(plan, count, folder, workers, executor, progress, blocks)
        summaries = {level: summary.table(level) for level in plan.metrics}
        pieces = partial(folder.pieces, plan) if folder else partial(pieces_of, blocks)
        comparer = Comparer(plan, summaries["all"].copy(), pieces)
        found = precision_of(comparer, scenario.precision) if scenario.precision else None
        if found is None or found.reached or count == scenario.max_replicates:
            break
        count = min(more_replicates(count, found), scenario.max_replicates)
    result = Result(
        scenario.replace({"replicates": count}) if found else scenario,
        summaries,
        partial(_stored_trajectories, folder) if folder else partial(trajectories, plan, blocks=blocks),
        partial(check_summary, plan, comparer.summary),
        comparer.table,
        found,
    )
    if folder:
        _finish(folder, result, summaries)
    return result


def _finish(folder: RunFolder, result: Result, summaries: dict[Level, pd.DataFrame]) -> None:
    from neurosim.reports.plots import plot_summary  # matplotlib is slow to import

    for level, summary in summaries.items():
        folder.write_table(table_name("summary", level), summary)
    folder.write_table("checks", result.checks)
    figure = plot_summary(result.summary, result.scenario, managed=False).get_figure(root=True)
    assert figure is not None
    folder.write("plot.png", partial(figure.savefig, dpi=150))
    folder.record(precision=result.precision and result.precision._asdict(), complete=True)


def _stored_comparison(
    folder: RunFolder, scenario: Scenario, summary: pd.DataFrame, first: str, second: str
) -> pd.DataFrame:
    schedules = plain(scenario.schedules)
    for schedule in schedules.values():  # a user's function was stored by name, and nothing here will call it
        schedule |= {key: lambda _: None for key in schedule.keys() & {"function", "process"}}
    plan = make_plan(scenario.replace({"schedules": schedules} if schedules else {}), folder.manifest()["seed"])
    return Comparer(plan, summary, partial(folder.pieces, plan)).table(first, second)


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
    if not (manifest := folder.manifest())["complete"]:
        raise InputError(f"{folder.path} holds an unfinished run. Run the same command again to finish it.")
    scenario = folder.scenario()
    levels: list[Level] = ["all", *scenario.probes.by]
    summaries = {level: folder.read_table(table_name("summary", level)) for level in levels}
    return Result(
        scenario.replace({"replicates": manifest["replicates"]}) if scenario.precision else scenario,
        summaries,
        partial(_stored_trajectories, folder),
        folder.read_table("checks").copy,
        partial(_stored_comparison, folder, scenario, summaries["all"].copy()),
        Precision(**manifest["precision"]) if scenario.precision else None,
    )
