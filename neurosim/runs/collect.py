"""Running every replicate of a plan, into memory or into a folder."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from itertools import islice
from typing import TypeAlias

from neurosim.engine.plan import Plan
from neurosim.errors import require_memory
from neurosim.runs.blocks import Finished, Job, run_blocks, split
from neurosim.runs.folder import RunFolder
from neurosim.runs.tables import Summary

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the replicates done and their total, over all schedules."""


def require_room(plan: Plan, replicates: int) -> None:
    """Refuse a run whose trajectories could not be held."""
    rows = sum(len(plan.probes) * len(plan.groups(level)) for level in plan.metrics)
    needed = replicates * len(plan.timetables) * (16 * plan.scores_in_a_replicate + 24 * rows)
    sizes = f"replicates = {replicates:,}, with {len(plan.probes):,} probes"
    require_memory(needed, sizes, "Store the run with --out (`out=` in Python), or lower one of them.")


def collect(
    plan: Plan,
    replicates: int,
    folder: RunFolder | None,
    workers: int,
    executor: Executor | None,
    progress: Progress | None,
    earlier: Sequence[Finished] = (),
) -> tuple[Summary, list[Finished]]:
    """The summary and, without a folder, the blocks. Stored parts and `earlier` blocks are not simulated again."""
    size = folder.part_size(plan) if folder else plan.block_size
    parts = [part for schedule in plan.timetables for part in split(Job(schedule, range(replicates)), size)]
    stored = {part for part in parts if folder and folder.has_part(plan, part)}
    known = {block.job: block for block in earlier}
    jobs = (job for part in parts if part not in stored and part not in known for job in split(part, plan.block_size))
    summary, kept, done = Summary(plan), [], 0
    with closing(run_blocks(plan, jobs, workers, executor)) as fresh:
        for part in parts:
            blocks: Iterable[Finished] = islice(fresh, len(part.replicates[:: plan.block_size]))
            if folder and part in stored:
                blocks = folder.read_part(plan, part)
            for block in [known[part]] if part in known else blocks:
                summary.add(block)
                kept.append(block)
                done += len(block.job.replicates)
                if progress:
                    progress(done, replicates * len(plan.timetables))
            if folder:
                if part not in stored:
                    folder.write_part(plan, part, kept)
                kept = []
    return summary, kept
