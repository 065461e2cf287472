"""PEARL (Rakelly et al., ICML 2019, arXiv 1903.08254).

An encoder turns each transition into a Gaussian factor, and their product is the posterior q(z | c)
over a latent task. The agent explores by acting on a draw from it, at first from N(0, I). The
encoder learns from the critics' Bellman error and a KL term, and the actor gets z detached.

Departures:
- A task is one trial. The encoder's transitions come from a random opening stretch of the trial
  that fills the batch, and not from a second buffer of a listed task's latest data.
- z is drawn anew after each episode, as in the paper. Where a trial has only one, it is drawn at
  every step. A test has the task's episodes, so usually one explores where the authors have two.
- Transitions always include the next state, so an agent cannot use the last one of an episode.
- SAC is that of `concat`: a learned temperature, no value network, no scaling of rewards, and
  updates between steps. The encoder shares the critics' optimiser.
- The KL term is a mean over tasks, where the authors' code sums it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import softplus

from rl_adapter.conditioning.plain import Concatenation
from rl_adapter.latent_sac import LatentAgent, LatentLearner, LatentSAC
from rl_adapter.networks import ContextNetwork, Sizes
from transferbench import Learner, Range, Trainer, setting
from transferbench.control import ControlTask, View
from transferbench.control.recording import Steps
from transferbench.control.simulator import Array
from transferbench.interfaces import Stateful
from transferbench.nn import stacked_mlp
from transferbench.nn.gaussians import gaussian_kl

_ENCODER_WIDTH = 200
_LEAST_VARIANCE = 1e-7


@dataclass(frozen=True, kw_only=True)
class PEARL(LatentSAC):
    """In training, a posterior rests on up to `context_steps` transitions."""

    latent_size: int = setting(5, at_least=1, at_most=1024)
    kl_weight: float = setting(0.1, at_least=0, search=Range(0.001, 1.0, log=True))
    context_steps: int = setting(64, at_least=1, at_most=10_000)

    def actor(self, task: Any) -> ContextNetwork:
        return Concatenation().actor(self._sizes(task))

    def critic(self, task: Any) -> ContextNetwork:
        return Concatenation().critic(self._sizes(task))

    def _sizes(self, task: ControlTask) -> Sizes:
        actions = task.action_size
        return Sizes(task.observation_size, self.latent_size, actions, actions, self.width_scale)

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        return PEARLLearner(self, task, trainer, steps)


def natural_parameters(mean: Tensor, variance: Tensor) -> Tensor:
    """μ/σ² and 1/σ², side by side. Multiplying Gaussians adds these."""
    precision = 1 / variance.clamp(min=_LEAST_VARIANCE)
    return torch.cat([mean * precision, precision], dim=-1)


def posterior(summed: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and variance from a sum of `natural_parameters`. An empty sum gives the prior."""
    weighted_means, precision = summed.chunk(2, dim=-1)
    variance = 1 / torch.where(precision == 0, 1, precision)
    return weighted_means * variance, variance


class PEARLLearner(LatentLearner):
    method: PEARL

    def __init__(self, method: PEARL, task: ControlTask, trainer: Trainer, steps: int) -> None:
        super().__init__(method, task, trainer, steps)
        inputs = 2 * task.observation_size + task.action_size + 1
        sizes = (inputs, *[method.scaled(_ENCODER_WIDTH)] * 3, 2 * method.latent_size)
        self.encoder = trainer.place(stacked_mlp(*sizes, closing_relu=False))
        trained_together = nn.ModuleList([self.critics, self.encoder])
        self.critic_optimizer = self.adam(trained_together, method.critic_lr)

    def factors(self, steps: Steps) -> Tensor:
        """The `natural_parameters` of each transition's Gaussian."""
        parts = (steps.observation, steps.action, steps.reward, steps.next_observation)
        outputs = self.encoder(self.trainer.tensor(np.concatenate(parts, axis=-1))[None])[0]
        mean, raw_variance = outputs.chunk(2, dim=-1)
        return natural_parameters(mean, softplus(raw_variance))

    def learn(self, starts: Array, lengths: Array) -> dict[str, Tensor]:
        method, rng, tensor = self.method, self.rng, self.trainer.tensor
        opening = 1 + rng.integers(lengths)[:, None]
        drawn = rng.integers(opening, size=(len(starts), method.context_steps))
        # No more draws count than the stretch has steps, or its posterior would be too sure.
        counts = tensor(np.arange(method.context_steps) < opening)[..., None]
        factors = self.factors(self.buffer.steps(starts[:, None] + drawn))
        mean, variance = posterior((counts * factors).sum(dim=1))
        latents = mean + variance.sqrt() * tensor(rng.standard_normal(mean.shape))

        batch, zeros = self.batch(starts, lengths, latents[None]), torch.zeros_like(mean)
        critic_loss = self.critic_loss(batch)
        kl = gaussian_kl(mean, variance.log(), zeros, zeros).mean()
        self.trainer.optimize(critic_loss.sum() + method.kl_weight * kl, self.critic_optimizer)
        return {"critic_loss": critic_loss, "belief_kl": kl, **self.update_policy(batch)}

    def new_agent(self, rng: Generator, explores: bool) -> LatentAgent:
        return PosteriorSampler(self, rng, explores)

    def parts(self) -> dict[str, Stateful]:
        return super().parts() | {"encoder": self.encoder}


class PosteriorSampler(LatentAgent):
    learner: PEARLLearner

    def blank_memory(self, lanes: int) -> dict[str, Array]:
        size = self.learner.method.latent_size
        return {
            "summed": np.zeros((lanes, 2 * size)),
            "latent": np.zeros((lanes, size)),
            "has_latent": np.zeros(lanes, bool),
        }

    def remember(self, lanes: Array, steps: Steps) -> None:
        self.memory["summed"][lanes] += self.learner.factors(steps).cpu().numpy()

    def infer(self, view: View) -> Tensor:
        memory, learner = self.memory, self.learner
        due = (view.step == 0) | (learner.task.episodes == 1) | ~memory["has_latent"]
        mean, variance = (part.numpy() for part in posterior(torch.tensor(memory["summed"][due])))
        memory["latent"][due] = mean + np.sqrt(variance) * self.rng.standard_normal(mean.shape)
        memory["has_latent"][due] = True
        return learner.trainer.tensor(memory["latent"])[None]
