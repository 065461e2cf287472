"""FLAP (Peng et al., 2021), as Beukman et al. adapt it to a known context.

Actor and critics share their trunks across the training contexts and have a linear head for each.
A predictor learns to map a context to its actor head, and supplies the head at test time.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rl_adapter.actor_critic import ActorCritic, Batch, SoftActorCritic
from rl_adapter.collector import Collector
from rl_adapter.networks import ContextNetwork, sample_action
from transferbench import Learner, Trainer, Update, setting
from transferbench.control import ControlTask, Need, View
from transferbench.control.grouped import GroupedAgent
from transferbench.interfaces import Stateful
from transferbench.nn import Head, stack, stacked_mlp


@dataclass(frozen=True, kw_only=True)
class FLAP(SoftActorCritic):
    """A round is `round_steps` in every context, then as many updates on `batch_size` from each."""

    round_steps: int = setting(1000, at_least=1, at_most=1_000_000)
    critic_lr: float = setting(3e-4, above=0)
    temperature_lr: float = setting(3e-4, above=0)

    needs = SoftActorCritic.needs | Need.FIXED_CONTEXTS

    def actor(self, task: ControlTask) -> ContextNetwork:
        return HeadsActor(task, self.scaled(120))

    def critic(self, task: ControlTask) -> ContextNetwork:
        return HeadsCritic(task, self.scaled(120))

    def predictor(self, task: ControlTask) -> nn.Module:
        hidden, outputs = self.scaled(240), (self.scaled(120) + 1) * task.action_size
        return nn.Sequential(stacked_mlp(task.context_size, *[hidden] * 3), Head(hidden, outputs))

    def batch_rows(self, task: ControlTask) -> int:
        return self.batch_size * _head_count(task)

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        return FLAPLearner(self, task, trainer, steps)


def _head_count(task: ControlTask) -> int:
    assert task.fixed_contexts is not None
    return len(task.fixed_contexts)


class Heads(nn.Module):
    """A linear head for each group. A head is a vector: its matrix by rows, then its biases."""

    def __init__(self, groups: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = inputs**-0.5
        vectors = torch.empty(1, groups, (inputs + 1) * outputs).uniform_(-bound, bound)
        self.vectors, self.outputs = nn.Parameter(vectors), outputs

    def forward(self, rows: Tensor, vectors: Tensor | None = None) -> Tensor:
        vectors = self.vectors if vectors is None else vectors
        matrix = vectors[..., : -self.outputs].unflatten(-1, (self.outputs, -1))
        with torch.autocast(rows.device.type, enabled=False):
            return rows.float() @ matrix.mT + vectors[..., None, -self.outputs :]


class HeadsActor(ContextNetwork):
    """The k-th group of rows belongs to the k-th training context."""

    def __init__(self, task: ControlTask, width: int) -> None:
        super().__init__()
        self.trunk = stacked_mlp(task.observation_size, width, width, width)
        self.means = Heads(_head_count(task), width, task.action_size)
        self.log_std = Head(width, task.action_size)

    def forward(self, observation: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(observation)
        return self.means(features), self.log_std(features)


class HeadsCritic(ContextNetwork):
    def __init__(self, task: ControlTask, width: int) -> None:
        super().__init__()
        self.trunk = stacked_mlp(task.observation_size + task.action_size, width, width, width)
        self.heads = Heads(_head_count(task), width, 1)

    def forward(self, observation: Tensor, action: Tensor, context: Tensor) -> Tensor:
        return self.heads(self.trunk(torch.cat([observation, action], dim=-1)))


class PredictedHeads(GroupedAgent):
    """As in the authors' code, the first training context's head takes the opening action."""

    def __init__(self, actor: HeadsActor, predictor: nn.Module, trainer: Trainer) -> None:
        super().__init__(trainer)
        self.actor, self.predictor = actor, predictor

    def condition(self, contexts: Tensor) -> Tensor:
        return self.predictor(contexts)

    def decide(self, observations: Tensor, condition: Tensor, view: View | None = None) -> Tensor:
        features, heads = self.actor.trunk(observations), self.actor.means
        means = heads(features, condition)
        if view and not view.step.all():
            opens = self.trainer.tensor(view.step == 0, torch.bool).view(*means.shape[:3], 1)
            means = torch.where(opens, heads(features, heads.vectors[:, :1]), means)
        return means.tanh()


class FLAPLearner(ActorCritic):
    method: FLAP
    actor: HeadsActor

    def __init__(self, method: FLAP, task: ControlTask, trainer: Trainer, steps: int) -> None:
        self.contexts, self.steps = _head_count(task), steps
        collector = Collector(
            task,
            trainer.rngs,
            lanes=self.contexts,
            capacity=min(method.replay_size * self.contexts, steps),
            strata=self.contexts,
            pinned=True,
        )
        super().__init__(method, task, trainer, collector)
        self.predictor = trainer.place(stack(trainer.per_seed(lambda: method.predictor(task))))
        self.predictor_optimizer = self.adam(self.predictor, method.actor_lr)
        self._learn = self.graphed(self.learn)

    def update(self, step: int) -> Update:
        length = min(self.method.round_steps, -(-(self.steps - step) // self.contexts))
        for taken in range(length):
            self.collector.step(self.explore(step + taken * self.contexts))
        self.collector.abandon_episodes()
        steps = length * self.contexts
        if step + steps <= self.refilled_at:
            return Update(steps=steps, updates=0, env_steps=steps)
        for _ in range(length):
            metrics = self._learn(self.sample())
        return Update(steps=steps, updates=length, env_steps=steps, metrics=metrics)

    def sample(self) -> Batch:
        rows = self.method.batch_size * self.contexts
        pairs = zip(self.collector.replays, self.trainer.rngs, strict=True)
        samples = [replay.sample_grouped(rows, self.contexts, rng) for replay, rng in pairs]
        batch = self.collate(samples, draws=3)
        return batch._replace(weight=batch.weight * self.contexts)  # Summed over contexts.

    def learn(self, batch: Batch) -> dict[str, Tensor]:
        critic_loss = self.update_critics(batch)
        condition, policy = self.critic_condition(batch), self.policy(batch)
        draws = [sample_action(*policy, noise) for noise in batch.noise[1:]]
        actor_loss = torch.add(*(self.actor_loss(batch, *draw, condition) for draw in draws))
        shortfall = torch.add(*(self.temperature_loss(batch, log_prob) for _, log_prob in draws))
        self.trainer.optimize(actor_loss.sum(), self.actor_optimizer)
        self.trainer.optimize(shortfall.sum(), self.temperature_optimizer)
        with self.trainer.autocast():
            errors = self.predictor(batch.context) - self.actor.means.vectors.detach()
        predictor_loss = errors.square().mean(dim=2).sum(dim=1)
        self.trainer.optimize(predictor_loss.sum(), self.predictor_optimizer)
        self.update_targets()
        losses = {"critic": critic_loss, "actor": actor_loss, "predictor": predictor_loss}
        return {f"{name}_loss": loss.detach() for name, loss in losses.items()}

    def agent(self) -> GroupedAgent:
        return PredictedHeads(self.actor, self.predictor, self.trainer)

    def parts(self) -> dict[str, Stateful]:
        return {
            **super().parts(),
            "predictor": self.predictor,
            "predictor_optimizer": self.predictor_optimizer,
        }
