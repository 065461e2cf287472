"""The settings of PPO (Schulman et al., 2017) for policies that read a trial step by step."""

from abc import abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn

from meta_rl.learner import PPOLearner
from meta_rl.networks import Policy
from meta_rl.rollouts import RolloutLearner
from transferbench import Learner, Range, Trainer, UsageError, setting
from transferbench.control import ControlMethod, ControlTask, Simulator
from transferbench.training.memory import parameter_bytes

MOST_BATCH_STEPS = 10_000_000
# An LSTM keeps about 8 arrays of [steps, units] for its backward pass, and there are two networks.
_ACTIVATION_ARRAYS = 16


@dataclass(frozen=True, kw_only=True)
class TrialPPO(ControlMethod):
    """What every method of the suite can set. A method adds the cores of its two networks.

    An update follows whole trials in `trials` lanes, or with `rollout_steps` that many steps in
    each. With `anneal_lr`, the rate falls linearly to zero.
    """

    hidden_size: int = setting(64, at_least=1, at_most=4096)
    trials: int = setting(100, at_least=1, at_most=100_000)
    epochs: int = setting(5, at_least=1, at_most=1000)
    minibatches: int = setting(1, at_least=1)
    lr: float = setting(1e-3, above=0, search=Range(1e-3, 1e-2, log=True))
    clip: float = setting(0.2, above=0)
    gamma: float = setting(0.99, at_least=0, at_most=1, search=(0.9, 0.97, 0.99))
    gae_lambda: float = setting(0.95, at_least=0, at_most=1, search=(0.8, 0.9, 0.95))
    entropy_weight: float = setting(0.0, at_least=0)
    initial_log_std: float = setting(0.0, at_least=-10, at_most=5, search=Range(-1.5, 0.0))
    max_grad_norm: float = setting(0.5, above=0)
    rollout_steps: int | None = setting(None, at_least=1, at_most=100_000)
    anneal_lr: bool = False

    @property
    def spans_episodes(self) -> bool:
        """Whether PPO maximises the trial's return, or else each episode's."""
        return False

    @abstractmethod
    def policy_core(self, family: ControlTask) -> nn.Module:
        """A core, as `networks` describes it, on `Trials.inputs`."""

    @abstractmethod
    def critic_core(self, family: ControlTask) -> nn.Module:
        """The same, on `Trials.inputs` followed by `Trials.clock`."""

    def policy(self, family: ControlTask) -> Policy:
        return Policy(self.policy_core(family), family, self.initial_log_std)

    def auxiliary_loss(self, guess: Tensor, labels: Tensor) -> Tensor | float:
        """A term for the policy's loss, from its guesses at the task and the true labels."""
        return 0.0

    def simulator(self, family: ControlTask, count: int) -> Simulator:
        return family.open_simulator(count)

    def state_size(self, family: ControlTask) -> int:
        return family.observation_size + (family.context_size if self.told else 0)

    def batch_steps(self, task: ControlTask) -> int:
        return self.trials * (self.rollout_steps or task.episodes * task.horizon)

    def check(self, task: ControlTask) -> None:
        super().check(task)
        if self.minibatches > self.trials:
            raise UsageError(
                f"minibatches ({self.minibatches}) must be at most trials ({self.trials})."
            )
        if (steps := self.batch_steps(task)) > MOST_BATCH_STEPS:
            length = "rollout_steps" if self.rollout_steps else "episodes × horizon"
            raise UsageError(
                f"trials × {length} is {steps:,} steps a batch, "
                f"and the limit is {MOST_BATCH_STEPS:,}."
            )

    def memory_bytes(self, task: ControlTask, steps: int) -> int:
        # A weight comes with its gradient and Adam's two moments.
        weights = 4 * parameter_bytes(
            lambda: nn.ModuleList([self.policy(task), self.critic_core(task)])
        )
        rows = self.batch_steps(task)
        activations = _ACTIVATION_ARRAYS * self.hidden_size * rows // self.minibatches
        inputs = 3 * rows * (self.state_size(task) + task.action_size)
        return weights + 4 * (activations + inputs)

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        kind = RolloutLearner if self.rollout_steps else PPOLearner
        return kind(self, task, trainer, steps)
