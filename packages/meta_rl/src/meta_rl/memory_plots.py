"""Pictures of what a recurrent policy holds in its hidden state."""

import numpy as np
import torch

from meta_rl.family import TaskFamily
from meta_rl.networks import Memoryless
from meta_rl.player import Player, record
from meta_rl.trials import Sequences, Trials
from transferbench import plots
from transferbench.control import Evaluator
from transferbench.control.simulator import Array

_TRIALS_PER_VALUE = 3
_MOST_POINTS = 1500


def memory_plots(player: Player, evaluator: Evaluator) -> list[plots.Plot]:
    if isinstance(player.policy.core, Memoryless):
        return []
    family, (rng,) = evaluator.task, player.trainer.new_rngs("evaluation of memory")
    trial = record(player, evaluator.lanes([family.draw_contexts(1, "source", rng)], [rng]))
    found = [_heatmap(trial, _hidden_states(player, trial))]
    if isinstance(family, TaskFamily) and family.dial_values:
        values = np.repeat(family.dial_values, _TRIALS_PER_VALUE)
        tasks = np.array([family.dial(value) for value in values])
        trials = record(player, evaluator.lanes([tasks], [rng]))
        x, y = principal_components(_hidden_states(player, trials)).T
        shown = rng.permutation(len(x))[:_MOST_POINTS]
        scatter = plots.scatter(
            "Principal components of the hidden state, coloured by task",
            ("first component", x[shown]),
            ("second component", y[shown]),
            (family.dial_name, values[trials.trial[shown]]),
        )
        found.append(scatter)
    return found


def principal_components(rows: Array) -> Array:
    """Each row's coordinates along the two directions of most variance."""
    centred = rows - rows.mean(axis=0)
    directions = np.linalg.svd(centred, full_matrices=False).Vh[:2]
    return np.pad(centred @ directions.T, ((0, 0), (0, 2 - len(directions))))


@torch.no_grad()
def _hidden_states(player: Player, trials: Trials) -> Array:
    inputs = player.trainer.tensor(trials.inputs)
    whole = Sequences(trials.starts, trials.lengths)
    return whole.read_in_order(player.policy.core, inputs).cpu().numpy()


def _heatmap(trial: Trials, hidden: Array) -> plots.Plot:
    returns = trial.totals(trial.rewards)[:, 0]
    panels = [
        (f"{len(states)} steps\nreturn {total:.0f}", states.T)
        for episode, total in enumerate(returns)
        for states in [hidden[trial.episode == episode]]
    ]
    return plots.heatmap("The hidden state through one trial", "episodes", "unit", panels)
