"""Groups the runs that are not done into jobs."""

import math
from collections import defaultdict
from contextlib import suppress
from functools import cache, partial

import numpy as np

from transferbench.errors import DamagedFileError
from transferbench.execution.jobs import Job
from transferbench.planning.recipes import Recipe, Run
from transferbench.storage.store import RunFolder, Store

_LONGEST_FOLDER_NAME = 240  # A job's folder is named after its seeds.


def make_jobs(
    runs: list[Run],
    store: Store,
    workers: int,
    cores: int,
    mirrors: tuple[str, ...] = (),
    job_bytes: float = math.inf,
) -> list[Job]:
    """Stacks and thread counts are worked out from all the runs, done or not, so that repeating a
    command repeats its arithmetic. A stack of seeds is kept within `job_bytes` of memory."""
    trainings: dict[str, dict[int, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        trainings[run.recipe.training_id][run.seed].append(run)
    fewest_stacks = math.ceil(workers / len(trainings))
    busy = min(workers, sum(map(len, trainings.values())))
    finished = cache(store.finished_trainings)

    def donor(left: list[Run]) -> RunFolder | None:
        """A finished run with the same model, if all that is left is to test it in other ways."""
        if any(run.recipe.method.training() == run.recipe.method for run in left):
            return None
        recipe, seed = left[0].recipe, left[0].seed
        for training_id in (recipe.training_id, *recipe.stored_training_ids):
            for folder in finished().get((training_id, seed), ()):
                with suppress(DamagedFileError):
                    folder.verify()
                    if folder.checkpoint.exists():
                        return folder
        return None

    jobs = []
    # Experiments list their plain baseline first. Starting from the other end puts the slow jobs
    # first, and leaves the quick ones to fill the gaps.
    for training_id, by_seed in reversed(trainings.items()):
        recipe = next(iter(by_seed.values()))[0].recipe
        shared = max(1, cores // (busy * recipe.processes))
        threads = shared if recipe.method.is_heavy(recipe.task) else 1
        job = partial(Job, store, threads=threads, mirrors=mirrors, cores=shared)
        pending = {
            seed: left
            for seed, seed_runs in by_seed.items()
            if (left := [run for run in seed_runs if not store.folder(run).is_done()])
        }
        for stored_id in set(recipe.stored_training_ids) - {training_id}:
            store.rename_jobs(stored_id, training_id)
        for seed in list(pending):
            if parent := pending[seed][0].parent:
                jobs.append(job((seed,), tuple(pending.pop(seed)), donor=parent))
        for seeds in store.interrupted_stacks(training_id):
            if resumed := [run for seed in seeds for run in pending.pop(seed, ())]:
                jobs.append(job(seeds, tuple(resumed)))
        for seed in list(pending):
            if folder := donor(pending[seed]):
                jobs.append(job((seed,), tuple(pending.pop(seed)), donor=folder))
        largest = _largest_stack(recipe, max(by_seed), job_bytes)
        count = max(fewest_stacks, math.ceil(len(by_seed) / largest))
        for part in np.array_split(list(by_seed), count):
            if seeds := tuple(seed for seed in part.tolist() if seed in pending):
                jobs.append(job(seeds, tuple(run for seed in seeds for run in pending[seed])))
    return jobs


def _largest_stack(recipe: Recipe, last_seed: int, job_bytes: float) -> int:
    fitting = job_bytes / max(1, recipe.memory_bytes)
    nameable = _LONGEST_FOLDER_NAME / len(f"{last_seed}_")
    return max(1, int(min(recipe.method.most_stacked_seeds, fitting, nameable)))
