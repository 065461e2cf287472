"""Scores a model on a task's splits. Training and test-time adaptation both build on it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from nlp_ttt.diagnosis import Diagnosis
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer
from nlp_ttt.task import TextTask
from transferbench import Learner, Update
from transferbench.interfaces import Scores, Stateful


class Evaluator(Learner):
    """By itself it is the learner of a run with a budget of 0, and stores no weights."""

    def __init__(self, model: TextModel, task: TextTask, diagnosed: int) -> None:
        self.model, self.task, self.data = model, task, task.data
        encode = model.tokenizer.encode
        self.inputs = {name: encode(split.texts) for name, split in self.data.splits.items()}
        self.diagnosis = Diagnosis(model, self.data, self.inputs, diagnosed)
        self.predictions: dict[str, list[Any]] = {}

    def update(self, step: int) -> Update:
        raise ValueError("a model that is tested as it comes has a budget of 0 steps")

    def evaluate(self) -> Sequence[Scores]:
        answers = {name: self.model.answers(self.inputs[name]) for name in self.data.scored}
        self.predictions = column(answers, "prediction")
        return [self.scores(answers)]

    def scores(self, answers: Mapping[str, Sequence[Answer]]) -> Scores:
        problem, splits = self.data.problem, self.data.splits
        return {
            name: {
                **problem.score(predictions, splits[name].labels),
                **problem.calibration(answers[name], splits[name].labels),
                "examples": len(predictions),
                "truncated": self.truncated(name),
            }
            for name, predictions in column(answers, "prediction").items()
        }

    def truncated(self, name: str) -> int:
        return self.data.splits[name].cut + sum(tokens.truncated for tokens in self.inputs[name])

    def diagnostics(self, index: int) -> Scores:
        return self.diagnosis.scores()

    def outputs(self, index: int) -> Mapping[str, Iterable[Mapping[str, Any]]]:
        rows = self.prediction_rows(prediction=self.predictions)
        return {"predictions": rows, "plots": self.diagnosis.plots()}

    def prediction_rows(self, **columns: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
        """Each test example, with its entry in each of `columns`, which are given by split."""
        for name in self.data.tested:
            cosines = self.diagnosis.cosines(name)
            for index, (text, label) in enumerate(self.data.splits[name].examples):
                yield {
                    "split": name,
                    "index": index,
                    **self.data.problem.shown(text),
                    "label": label,
                    **{heading: values[name][index] for heading, values in columns.items()},
                    "cosine": cosines.get(index),
                }

    def description(self) -> dict[str, Any]:
        """What a checkpoint must say so that the model can predict without the task's data."""
        first = next(iter(self.data.splits.values())).texts[0]
        return {"problem": self.data.problem.description(), "segments": len(first)}

    def parts(self) -> Mapping[str, Stateful]:
        return {}

    def model_state(self, index: int) -> Mapping[str, Any]:
        """The weights are the task's model's, so its fingerprints stand in for a copy."""
        return {"unchanged": self.task.pretrained.fingerprints, **self.description()}

    def load_model_state(self, state: Mapping[str, Any]) -> None:
        self.task.pretrained.check_unchanged(state["unchanged"])


def column(answers: Mapping[str, Sequence[Answer]], field: str) -> dict[str, list[Any]]:
    """One field of every answer, by split."""
    return {name: [getattr(answer, field) for answer in split] for name, split in answers.items()}
