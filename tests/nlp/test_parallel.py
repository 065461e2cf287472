"""Data parallelism with two processes on the CPU."""

import copy
import multiprocessing
import os
import signal
from functools import partial

import numpy as np
import torch

from nlp_ttt.methods.aligned import Aligned
from nlp_ttt.methods.finetune import FineTune
from parallel import first_gradients, quiet_tuner
from support import assert_close, results
from transferbench.execution.processes import team

BACKENDS = ("fabric", "accelerate")
UNCLIPPED = {"batch_size": 5, "max_grad_norm": 1e9, "diagnosed": 0}


def by_hand(task, method):
    """One process computes both shards' losses, and weighs them three to two."""
    tuner = quiet_tuner(task, method, "fabric")
    batch, labels = tuner._batches[0], task.data.splits["train"].labels
    seeds = copy.deepcopy(tuner.trainer.rngs[0]).integers(2**32, size=2)
    for seed, shard in zip(seeds, (batch[::2], batch[1::2]), strict=True):
        inputs, rng = [tuner.inputs["train"][i] for i in shard], np.random.default_rng(seed)
        loss, _ = method.objective(tuner.model, inputs, [labels[i] for i in shard], rng)
        (loss * len(shard) / 5).backward()
    return [weight.grad for weight in tuner.model.network.parameters()]


def test_both_backends_average_to_the_reference_gradients(task):
    methods = (FineTune(**UNCLIPPED), Aligned(**UNCLIPPED, alignment_weight=5))
    work = partial(first_gradients, task, methods, BACKENDS)
    with team(2, False, work):
        for helper in multiprocessing.active_children():  # As Slurm warns a job's processes.
            os.kill(helper.pid, signal.SIGUSR2)
        together = work()
    (alone,) = first_gradients(task, methods[:1], BACKENDS[:1]).values()
    for backend in BACKENDS:
        assert_close(together[backend, FineTune], alone)
        assert_close(together[backend, Aligned], by_hand(task, methods[1]))
    assert not torch.distributed.is_initialized()


def test_a_team_trains_and_its_leader_tests(run_nlp, tmp_path):
    assert run_nlp("--methods", "aligned-ttt", "--set", "processes=2") == 0
    assert ("shifted", "gain") in {
        (row["split"], row["metric"]) for row in results(tmp_path / "out")
    }
