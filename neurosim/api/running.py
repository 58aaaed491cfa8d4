"""`run` and `read_result`: from a scenario, or from a folder, to a result."""

from concurrent.futures import Executor
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from neurosim.api.result import Result
from neurosim.engine.live.simulation import fresh_seed
from neurosim.engine.model import Level
from neurosim.errors import InputError, refusal, require_count
from neurosim.runs.collect import Progress, collect
from neurosim.runs.compare.comparison import Comparer
from neurosim.runs.executors import workers_for
from neurosim.runs.folder.folder import RunFolder, table_files
from neurosim.runs.folder.scenario_file import without_history
from neurosim.runs.folder.shards import ShardStore, stored
from neurosim.runs.precision import Precision, first_replicates, more_replicates, precision_of
from neurosim.runs.stores import InMemory, Store
from neurosim.runs.study import Study
from neurosim.runs.tables import Summary, table_name
from neurosim.runs.workers import Workers
from neurosim.scenario.loading import as_scenario
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.unused_keys import refuse_unused_keys


def run(
    scenario: Scenario | str | Path,
    *,
    replicates: int | None = None,
    precision: float | None = None,
    max_replicates: int | None = None,
    seed: int | None = None,
    draws: pd.DataFrame | str | Path | None = None,
    workers: int | None = None,
    out: str | Path | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Result:
    """Simulate every schedule of a scenario many times. The numbers never depend on `workers` or `executor`.

    `replicates` and `seed` override the scenario's. `workers` defaults to every core. With `out`, trajectories go to
    that folder as they are made, an unfinished run there is resumed, and a finished one is extended to more
    `replicates`. `executor` may be a Dask client's `get_executor()`. `progress(done, total)` follows the work.

    `draws` is a table with dotted keys as columns: replicate k takes its parameters from row k.

    With `precision` in place of `replicates`, the run grows until no 95% interval of its first metric reaches further
    than that from its estimate, for any mean or paired difference at any probe, or until `max_replicates`. It then
    equals a plain run of that many replicates, and `result.precision.reached` says whether it got there.

    >>> summary = run("ebbinghaus", replicates=2000).summary
    >>> summary.query("metric == 'retained' and time == 2")["mean"].round(2).item()
    0.5
    """
    scenario = as_scenario(scenario)
    require_count("workers", 1 if workers is None else workers, 1, 10**6)
    if executor is not None and not isinstance(executor, Executor):
        raise refusal("executor", executor, "is not an Executor. For Dask, give `client.get_executor()`.")
    folder = None if out is None else RunFolder(out)
    earlier = folder.earlier_run() if folder else None
    if seed is None and scenario.seed is None:
        seed = earlier["seed"] if earlier else fresh_seed()
    given = {"replicates": replicates, "precision": precision, "max_replicates": max_replicates, "seed": seed}
    if changes := {key: value for key, value in {**given, "draws": draws}.items() if value is not None}:
        scenario = scenario.replace(changes)
    if not earlier:  # a folder takes only its own scenario, which an earlier release may have let through
        refuse_unused_keys(scenario)
    study = Study(scenario, manifest=earlier)
    if scenario.precision:
        study.resize(first_replicates(scenario, earlier["replicates"] if earlier else 0))
    _ = study.layout  # a bad cell is refused before anything is written or run
    with stored(study, folder) if folder else nullcontext(InMemory(study)) as store:
        store.prepare()
        with workers_for(study.plans, workers, executor) as working:
            summaries, found = _simulate(store, working, progress)
        result = Result(_as_run(scenario, study.replicates[0]), store, summaries, found)
        if isinstance(store, ShardStore):
            store.set_aside()
            store.folder.finish(_final_files(result, summaries, store.folder), precision=found and found._asdict())
    return result


def _simulate(
    store: Store, workers: Workers, progress: Progress | None
) -> tuple[dict[Level, pd.DataFrame], Precision | None]:
    study, scenario, summary = store.study, store.study.scenario, Summary(store.study)
    while True:
        collect(summary, store, workers, progress)
        overall, count = summary.table("all"), study.replicates[0]
        found = precision_of(Comparer(store, overall), scenario.precision) if scenario.precision else None
        if found is None or found.reached or count == scenario.max_replicates:
            return {level: overall if level == "all" else summary.table(level) for level in study.levels}, found
        study.resize(min(more_replicates(count, found.widest, found.asked), scenario.max_replicates))
        store.prepare()


def _as_run(scenario: Scenario, replicates: int) -> Scenario:
    return scenario.replace({"replicates": replicates}) if scenario.precision else scenario


def _final_files(result: Result, summaries: dict[Level, pd.DataFrame], folder: RunFolder) -> dict[str, bytes]:
    from neurosim.reports.report import run_report  # a run that is not stored need not load its libraries

    files = table_files("checks", result.checks)
    for level, summary in summaries.items():
        files |= table_files(table_name("summary", level), summary)
    return files | {"report.html": run_report(result, without_history(folder.scenario_text)).encode()}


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
    study = Study(folder.scenario(), read=True, manifest=manifest)
    summaries = {level: folder.read_table(table_name("summary", level)) for level in study.levels}
    precision = Precision(**manifest["precision"]) if manifest.get("precision") else None
    return Result(
        study.scenario, ShardStore(study, folder, manifest), summaries, precision, folder.read_table("checks")
    )
