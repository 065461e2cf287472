"""What every test phase reports: its scores, and what it changed of the unadapted answers."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nlp_ttt.evaluation import Evaluator, column
from nlp_ttt.problems import Answer
from transferbench import Learner, plots
from transferbench.interfaces import Scores, Stateful


class Adapted(Learner):
    def __init__(self, trained: Evaluator) -> None:
        self.trained, self.data = trained, trained.task.data
        self._unadapted_answers: dict[str, list[Answer]] = {}

    @abstractmethod
    def chosen_answers(self) -> dict[str, list[Answer]]:
        """The answers that count, by split."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def parts(self) -> Mapping[str, Stateful]:
        return {"stream": self}

    def _column(self, field: str) -> dict[str, list[Any]]:
        return column(self.chosen_answers(), field)

    def evaluate(self) -> Sequence[Scores]:
        scores = self.trained.scores(self.chosen_answers())
        for name, adapted in self._column("adapted").items():
            scores[name]["adapted_share"] = float(np.mean(adapted))
        return [scores]

    def diagnostics(self, index: int) -> Scores:
        return self._diagnostics

    @cached_property
    def _diagnostics(self) -> Scores:
        return self.diagnose()

    def unadapted_answers(self, split: str) -> list[Answer]:
        """In fp32, as the adapted ones are, so that no rounding counts as a gain."""
        if split not in self._unadapted_answers:
            trained = self.trained
            model = trained.frozen if trained.task.seeds_are_orders else trained.model.in_fp32()
            self._unadapted_answers[split] = model.answers(trained.inputs[split])
        return self._unadapted_answers[split]

    @cached_property
    def unadapted(self) -> dict[str, list[Any]]:
        """Their predictions. A run in fp32 already has them, from its last evaluation."""
        if not self.trained.model.rounds:
            return self.trained.predictions
        answers = {name: self.unadapted_answers(name) for name in self.data.scored}
        return column(answers, "prediction")

    def diagnose(self) -> Scores:
        found, after = self.trained.diagnostics(0), self._column("prediction")
        for name in self.data.tested:
            before, labels = self.unadapted[name], self.data.splits[name].labels
            compared = self.data.problem.compare(before, after[name], labels)
            found[name] = found.get(name, {}) | compared
        return found

    def outputs(self, index: int) -> Mapping[str, Iterable[Mapping[str, Any]]]:
        rows = self.trained.prediction_rows(
            prediction=self._column("prediction"),
            unadapted_prediction=self.unadapted,
            adapted=self._column("adapted"),
        )
        return {"predictions": rows, "plots": self.charts()}

    def charts(self) -> list[Mapping[str, Any]]:
        heading, found = "Predictions that test-time training changed", self._diagnostics
        changes = [
            plots.bars(heading, name, "examples", {k: found[name][k] for k in ("fixed", "broken")})
            for name in self.data.tested
        ]
        return [*self.trained.diagnosis.plots(), *changes]
