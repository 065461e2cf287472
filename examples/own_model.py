"""Train a model that has nothing to do with the suites, with the shared trainer alone.

python examples/own_model.py
"""

import torch
from torch import nn

from transferbench import Learner, Trainer, Update


class SineFit(Learner):
    """Learns a sine on [-3, 3], and is also scored on [3, 6], which it never sees."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.model = trainer.place(nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1)))
        self.optimizer = trainer.prepare(torch.optim.Adam(self.model.parameters(), 0.01))

    def error(self, x: torch.Tensor) -> torch.Tensor:
        with self.trainer.autocast():
            return (self.model(x) - x.sin()).square().mean()

    def update(self, step: int) -> Update:
        loss = self.error(self.trainer.tensor(self.trainer.rngs[0].uniform(-3, 3, (64, 1))))
        self.trainer.optimize(loss, self.optimizer)
        return Update(metrics={"loss": loss})

    def evaluate(self) -> list[dict[str, dict[str, float]]]:
        x = self.trainer.tensor(torch.linspace(0, 1, 100)[:, None])
        splits = {"source": 6 * x - 3, "shifted": 3 * x + 3}
        return [{name: {"error": self.error(inputs).item()} for name, inputs in splits.items()}]

    def parts(self) -> dict[str, nn.Module | torch.optim.Optimizer]:
        return {"model": self.model, "optimizer": self.optimizer}


if __name__ == "__main__":
    trainer = Trainer(seeds=[0], backend="accelerate")
    print(trainer.fit(SineFit(trainer), steps=1000).final_scores())
