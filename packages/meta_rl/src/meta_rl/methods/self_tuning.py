"""This project's method: PPO on a memory that is computed, and not learned.

It borrows the plan of a self-tuning regulator, which fits a linear model to the plant as it runs
and steers by that model's inverse. Two summaries of the trial so far take the place of a cell:

- Ridge regression of each change of state on the action and the state. Its coefficients bᵢ say
  what the action does here to the state's i-th entry, and ρᵢ, from 0 to 1, how well they fit. The
  network asks for a change uᵢ in each entry, and Σᵢ ρᵢ uᵢ bᵢ / (|bᵢ|² + damping²) is added to its
  action. So an actuator's sign and strength are undone by arithmetic, and not by a network that
  has seen only some of them.
- The highest reward so far, and the state in which it came.

The regression never forgets within a trial, so it follows a change in mid-episode only slowly.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from meta_rl.learner import PPOLearner
from meta_rl.methods.memoryless import PPO
from meta_rl.networks import Policy
from meta_rl.player import Player
from meta_rl.rollouts import RolloutLearner
from meta_rl.trials import CLOCK_SIZE, clock_inputs
from transferbench import Learner, Trainer, UsageError, setting
from transferbench.control import ControlTask, Need, View
from transferbench.control.simulator import Array
from transferbench.interfaces import Stateful

MOST_REGRESSORS = 256
# Until the steps can tell them apart, a change is put down to the action and not to the state.
_ACTION_RIDGE, _STATE_RIDGE = 1e-4, 1e-2
_LEAST_EFFECT = 1e-4  # Keeps the logarithm finite before the first step.
_LEAST_ERROR = 1e-3  # Of an entry's changes. Explaining less than this is no sign of an effect.


@dataclass(frozen=True, kw_only=True)
class SelfTuning(PPO):
    """Even in a test, a trial's first `probe_steps` actions are drawn with the policy's noise.

    An action that follows from the state alone would leave the regression unable to part the two.
    `damping` is in units of an entry's typical |bᵢ|, and bounds the gain where that is near zero.
    """

    probe_steps: int = setting(8, at_least=0)
    damping: float = setting(0.1, above=0)

    needs = Need.MEMORY

    @property
    def spans_episodes(self) -> bool:
        return True

    def state_size(self, family: ControlTask) -> int:
        """The observation, each log |bᵢ|, the way to the best state, its reward, and a clock."""
        return 3 * family.observation_size + 1 + CLOCK_SIZE

    def policy(self, family: ControlTask) -> Policy:
        return InvertingPolicy(self, family)

    def check(self, task: ControlTask) -> None:
        super().check(task)
        if (count := task.observation_size + task.action_size) > MOST_REGRESSORS:
            raise UsageError(
                f"self-tuning solves a regression on the observation and the action at every step. "
                f"They have {count:,} entries here, and the limit is {MOST_REGRESSORS}."
            )

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        kind = SummaryRolloutLearner if self.rollout_steps else SummaryLearner
        return kind(self, task, trainer, steps)


class Summary(NamedTuple):
    """What each lane keeps of its trial, all zeros at first. φ is (action, state, 1)."""

    gram: Array  # Σ φ φᵀ
    products: Array  # Σ φ Δsᵀ
    squares: Array  # Σ Δs²
    lowest_reward: Array
    best_reward: Array
    best_observation: Array
    observation: Array
    steps: Array

    @classmethod
    def blank(cls, lanes: int, states: int, actions: int) -> "Summary":
        size = actions + states + 1
        shapes = ((size, size), (size, states), (states,), (), (), (states,), (states,), ())
        return cls(*(np.zeros((lanes, *shape)) for shape in shapes))

    def after(self, view: View, mean: Array, std: Array) -> "Summary":
        """With the step that led to `view`. States are standardised by `mean` and `std`.

        An episode's last step is left out, since a view shows the state after the reset.
        """
        old, reward = self, view.last_reward
        if (fresh := view.new_trial).any():
            old = Summary(*(part.copy() for part in self))
            for part in old:
                part[fresh] = 0
        is_step = (view.step > 0) & (old.steps > 0)
        columns = (view.last_action.clip(-1, 1), (old.observation - mean) / std, is_step)
        regressors = (np.column_stack(columns) * is_step[:, None])[:, :, None]
        change = (view.observation - old.observation) / std * is_step[:, None]
        is_first = old.steps <= 1  # Until a reward has come, those on record are only zeros.
        is_best = is_first | is_step & (reward > old.best_reward)
        return Summary(
            old.gram + regressors * regressors.swapaxes(1, 2),
            old.products + regressors * change[:, None],
            old.squares + np.square(change),
            np.where(is_first, reward, np.minimum(old.lowest_reward, reward)),
            np.where(is_best, reward, old.best_reward),
            np.where(is_best[:, None], view.observation, old.best_observation),
            view.observation.copy(),
            old.steps + 1,
        )

    def effects(self) -> tuple[Array, Array]:
        """Each bᵢ, as `[lanes, actions, states]`, and its partial R², as `[lanes, states]`.

        That is the share which the action explains of what the state alone leaves unexplained.
        """
        size, states = self.products.shape[1:]
        actions = size - states - 1
        gram = self.gram + np.diag([_ACTION_RIDGE] * actions + [_STATE_RIDGE] * (states + 1))

        def fit(first: int) -> tuple[Array, Array]:
            products = self.products[:, first:]
            coefficients = np.linalg.solve(gram[:, first:, first:], products)
            return coefficients, self.squares - (coefficients * products).sum(axis=1)

        (coefficients, error), (_, error_without_action) = fit(0), fit(actions)
        floor = _LEAST_ERROR * self.squares + 1e-12
        explained = (error_without_action - error) / (error_without_action + floor)
        return coefficients[:, :actions], explained

    @property
    def way_to_best(self) -> Array:
        """From here to the state of the best reward, or zeros while all rewards are alike."""
        stands_out = self.best_reward > self.lowest_reward
        return (self.best_observation - self.observation) * stands_out[:, None]


def damped_inverse(effects: Array, damping: float) -> Array:
    """For each entry of the state, about the least action that would change it by 1."""
    return effects / (np.square(effects).sum(axis=-2, keepdims=True) + damping**2)


class InvertingPolicy(Policy):
    """Its inputs are the state, and then the `damped_inverse`."""

    def __init__(self, method: SelfTuning, task: ControlTask) -> None:
        super().__init__(method.policy_core(task), task, method.initial_log_std)
        self.inverse_shape = (task.action_size, task.observation_size)
        start = method.state_size(task)
        self.inverse_columns = slice(start, start + task.action_size * task.observation_size)
        self.wanted_change = nn.Linear(method.hidden_size, task.observation_size)
        with torch.no_grad():
            self.wanted_change.weight.mul_(0.01)
            self.wanted_change.bias.zero_()

    def read(self, hidden: Tensor, inputs: Tensor) -> Tensor:
        inverse = inputs[..., self.inverse_columns].unflatten(-1, self.inverse_shape)
        return self.head(hidden) + (inverse * self.wanted_change(hidden).unsqueeze(-2)).sum(dim=-1)


class SummaryPlayer(Player):
    def __init__(self, learner: "SummaryLearner", rng: Generator | None) -> None:
        super().__init__(learner.policy, learner.input_moments, learner.trainer, rng)
        self._method, self._task = learner.method, learner.task
        self._probe_rng = learner.trainer.new_rngs("evaluation of probes")[0]
        self.summary: Summary | None = None

    def start(self, repeats: int = 1) -> None:
        self.forget()

    def forget(self) -> None:
        self.summary = None

    def inputs(self, view: View) -> tuple[Array, Array]:
        """Learners also call it to look ahead, so only `act_on` moves the summary on."""
        task, size, moments = self._task, self._task.observation_size, self.moments
        summary = self.summary or Summary.blank(len(view.step), size, task.action_size)
        self._next = summary = summary.after(view, moments.mean[:size], moments.std[:size])
        effects, explained = summary.effects()
        columns = (
            view.observation,
            np.log(np.linalg.norm(effects, axis=1) + _LEAST_EFFECT),
            summary.way_to_best,
            summary.best_reward,
            clock_inputs(view.step, view.episode, task),
        )
        unscaled, inputs = super().inputs(view._replace(observation=np.column_stack(columns)))
        typical = np.exp(moments.mean[size : 2 * size])
        inverse = damped_inverse(effects / typical, self._method.damping) * explained[:, None]
        state, rest = np.split(inputs, [self._method.state_size(task)], axis=1)
        return unscaled, np.concatenate(
            [state, inverse.reshape(len(state), -1), rest], axis=1, dtype=np.float32
        )

    def act_on(self, inputs: Array, new_trial: Array) -> Array:
        self.summary, actions = self._next, super().act_on(inputs, new_trial)
        probes = self.summary.steps <= self._method.probe_steps
        if self._rng or not probes.any():
            return actions
        return np.where(probes[:, None], self.policy.act(self._outputs, self._probe_rng), actions)

    def state_dict(self) -> dict[str, Any]:
        return self.summary._asdict() if self.summary else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.summary = Summary(**state) if state else None


class SummaryLearner(PPOLearner):
    method: SelfTuning

    def player(self, rng: Generator | None = None) -> Player:
        return SummaryPlayer(self, rng)


class SummaryRolloutLearner(RolloutLearner, SummaryLearner):
    _explorer: SummaryPlayer

    def parts(self) -> Mapping[str, Stateful]:
        return {**super().parts(), "summaries": self._explorer}
