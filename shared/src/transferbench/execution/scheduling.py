"""Groups the runs that are not done into jobs."""

import math
from collections import defaultdict
from functools import cache, partial

import numpy as np

from transferbench.execution.jobs import Job
from transferbench.planning.recipes import Run
from transferbench.storage.store import RunFolder, Store


def make_jobs(
    runs: list[Run], store: Store, workers: int, cores: int, mirrors: tuple[str, ...] = ()
) -> list[Job]:
    """Stacks and thread counts are worked out from all the runs, done or not, so that repeating a
    command repeats its arithmetic."""
    trainings: dict[str, dict[int, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        trainings[run.recipe.training_id][run.seed].append(run)
    fewest_stacks = math.ceil(workers / len(trainings))
    busy = min(workers, sum(map(len, trainings.values())))
    finished = cache(store.finished_trainings)

    def donor(own: list[Run], left: list[Run]) -> RunFolder | None:
        """A finished run with the same model, if all that is left is to test it in other ways."""
        if any(run.recipe.method.training() == run.recipe.method for run in left):
            return None
        siblings = (store.folder(run) for run in own if run not in left)
        sibling = next((folder for folder in siblings if folder.checkpoint.exists()), None)
        return sibling or finished().get((left[0].recipe.training_id, left[0].seed))

    jobs = []
    # Experiments list their plain baseline first. Starting from the other end puts the slow jobs
    # first, and leaves the quick ones to fill the gaps.
    for training_id, by_seed in reversed(trainings.items()):
        recipe = next(iter(by_seed.values()))[0].recipe
        shared = max(1, cores // (busy * recipe.processes))
        threads = shared if recipe.method.is_heavy(recipe.task) else 1
        job = partial(Job, store, threads=threads, mirrors=mirrors)
        pending = {
            seed: left
            for seed, own in by_seed.items()
            if (left := [run for run in own if not store.folder(run).is_done()])
        }
        for seeds in store.interrupted_stacks(training_id):
            if own_runs := [run for seed in seeds for run in pending.pop(seed, ())]:
                jobs.append(job(seeds, tuple(own_runs)))
        for seed in list(pending):
            if folder := donor(by_seed[seed], pending[seed]):
                jobs.append(job((seed,), tuple(pending.pop(seed)), donor=folder))
        count = max(fewest_stacks, math.ceil(len(by_seed) / recipe.method.most_stacked_seeds))
        for part in np.array_split(list(by_seed), count):
            if seeds := tuple(seed for seed in part.tolist() if seed in pending):
                jobs.append(job(seeds, tuple(run for seed in seeds for run in pending[seed])))
    return jobs
