"""What a training has cost and scored so far."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from transferbench.interfaces import Scores, Update

TRAINING_SPLIT = "train"
"""The split under which diagnostics are logged. They are not results."""


@dataclass
class History:
    """Counters for one seed, seconds for all seeds together, and each seed's records.

    A record is `{"step", "split", "metric", "value"}`. `failures` holds, for each seed, why it
    diverged, or `None`. `train_core_seconds` is processor time, summed over this process's threads,
    so other work on the machine changes it far less than it does `train_seconds`.
    """

    records: list[list[dict[str, Any]]]
    failures: list[str | None]
    step: int = 0
    updates: int = 0
    env_steps: int = 0
    train_seconds: float = 0.0
    test_seconds: float = 0.0
    metric_sums: dict[str, Any] = field(default_factory=dict)
    metric_counts: dict[str, int] = field(default_factory=dict)
    train_core_seconds: float = 0.0

    @classmethod
    def empty(cls, seeds: int) -> "History":
        return cls(records=[[] for _ in range(seeds)], failures=[None] * seeds)

    @classmethod
    def of_finished_run(cls, records: list[dict[str, Any]]) -> "History":
        """What a run's `metrics.jsonl` says about its training."""
        cost = {record["metric"]: record["value"] for record in records if record["split"] == "all"}
        return cls(
            records=[[record for record in records if record["split"] == TRAINING_SPLIT]],
            failures=[None],
            step=records[-1]["step"],
            updates=round(cost["updates"]),
            env_steps=round(cost["env_steps"]),
            train_seconds=cost["train_seconds"],
            train_core_seconds=cost.get("train_core_seconds", math.nan),
        )

    def add_update(self, update: Update, seconds: float, core_seconds: float = 0.0) -> None:
        if update.steps < 1:
            raise ValueError("an update must spend at least one step of the budget")
        self.step += update.steps
        self.updates += update.updates
        self.env_steps += update.env_steps
        self.train_seconds += seconds
        self.train_core_seconds += core_seconds
        # Summed where they lie: reading a number back from a GPU would stall every update.
        for name, value in update.metrics.items():
            tensor = torch.as_tensor(value).detach()
            total = self.metric_sums.get(name)
            self.metric_sums[name] = tensor + (0.0 if total is None else total.to(tensor.device))
            self.metric_counts[name] = self.metric_counts.get(name, 0) + 1

    def add_evaluation(self, scores: Sequence[Scores], seconds: float) -> None:
        """Record `scores`, with the mean of each diagnostic since the last evaluation."""
        self.test_seconds = seconds
        means = {
            name: (total / self.metric_counts[name]).expand(len(self.records)).tolist()
            for name, total in self.metric_sums.items()
        }
        self.metric_sums, self.metric_counts = {}, {}
        for index, (records, seed_scores) in enumerate(zip(self.records, scores, strict=True)):
            diagnostics = {name: values[index] for name, values in means.items()}
            new = as_records(self.step, {TRAINING_SPLIT: diagnostics, **seed_scores})
            broken = [record for record in new if not math.isfinite(record["value"])]
            if broken and not self.failures[index]:
                self.failures[index] = (
                    f"diverged: {broken[0]['metric']} was {broken[0]['value']} by step {self.step}"
                )
            if not self.failures[index]:
                records.extend(new)

    def final_scores(self, index: int = 0) -> Scores:
        """The latest evaluation of the `index`-th seed, by split and metric."""
        scores: Scores = {}
        for record in self.records[index]:
            if record["step"] == self.step and record["split"] != TRAINING_SPLIT:
                scores.setdefault(record["split"], {})[record["metric"]] = record["value"]
        return scores

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)


def as_records(step: int, scores: Mapping[str, Mapping[str, float]]) -> list[dict[str, Any]]:
    return [
        {"step": step, "split": split, "metric": metric, "value": float(value)}
        for split, metrics in scores.items()
        for metric, value in metrics.items()
    ]
