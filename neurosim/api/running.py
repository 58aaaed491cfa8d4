"""`run` and `read_result`: from a scenario, or from a folder, to a result."""

from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path

import pandas as pd

from neurosim.api.result import Result
from neurosim.engine.live.simulation import fresh_seed
from neurosim.errors import InputError, refusal, require_count
from neurosim.runs.collect import Precision, Progress, collect
from neurosim.runs.executors import workers_for
from neurosim.runs.folder.folder import RunFolder
from neurosim.runs.folder.provenance import SCENARIO, without_history
from neurosim.runs.stores import Store
from neurosim.runs.study import Study
from neurosim.runs.tables import table_name
from neurosim.scenario.loading import as_scenario
from neurosim.scenario.scenario import Scenario
from neurosim.scenario.unused_keys import refuse_late_lesions, refuse_unused_keys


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
        refuse_late_lesions(scenario)
    study = Study(scenario, manifest=earlier)
    _ = study.layout  # a bad cell is refused before anything is written or run

    def simulated(store: Store) -> Result:
        with workers_for(study.plans, workers, executor) as working:
            return Result(store, *collect(store, working, progress))

    return _stored(study, folder, simulated) if folder else simulated(Store(study))


def _stored(study: Study, folder: RunFolder, simulated: Callable[[Store], Result]) -> Result:
    from neurosim.reports.report import run_report  # a run that is not stored loads neither templates nor Parquet
    from neurosim.runs.folder.shards import stored

    with stored(study, folder) as store:
        result = simulated(store)
        store.set_aside()
        summaries = {table_name("summary", level): table for level, table in result._summaries.items()}
        report = run_report(result, without_history(folder.started.files[SCENARIO].decode()))
        facts = {"replicates": max(study.replicates), "precision": result.precision and result.precision._asdict()}
        folder.finish({"checks": result.checks} | summaries, report, **facts)
    return result


def read_result(path: str | Path) -> Result:
    """Open a run folder. Its trajectories are read when they are first asked for.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = run("ebbinghaus", replicates=10, seed=3, out=folder)
    ...     read_result(folder).seed
    3
    """
    from neurosim.runs.folder.shards import ShardStore  # Parquet is slow to import

    folder = RunFolder(path)
    if not (manifest := folder.manifest())["complete"]:
        raise InputError(f"{folder.path} holds an unfinished run. Run the same command again to finish it.")
    study = Study(folder.scenario(), read=True, manifest=manifest)
    summaries = {level: folder.read_table(table_name("summary", level)) for level in study.levels}
    precision = Precision(**manifest["precision"]) if manifest.get("precision") else None
    return Result(ShardStore(study, folder, manifest), summaries, precision, folder.read_table("checks"))
