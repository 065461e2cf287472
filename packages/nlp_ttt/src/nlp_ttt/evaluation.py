"""Scores a model on a task's splits. Training and test-time adaptation both build on it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from numpy.random import default_rng

from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.corpora.downloads import cache_folder
from nlp_ttt.diagnosis import Diagnosis
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer, Classification, Problem, Questions
from nlp_ttt.task import TextTask
from transferbench import Learner, Update
from transferbench.interfaces import Scores, Stateful

_COLLAPSED_SHARE, _FEWEST_COLLAPSED = 0.2, 50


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
        is_shared = self.task.seeds_are_orders and not self.model.rounds
        model = self.frozen if is_shared else self.model
        answers = {name: model.answers(self.inputs[name]) for name in self.data.scored}
        self.predictions = column(answers, "prediction")
        return [self.scores(answers)]

    @cached_property
    def frozen(self) -> Frozen:
        """For use once training is over. It is in fp32, since bf16 rounds a small change away."""
        model = self.model.in_fp32()
        if not self.task.seeds_are_orders:
            return Frozen(model)
        return Frozen(replace(model, seed=0), _shared_folder(self.task, model))

    def order(self, count: int) -> list[int]:
        """The indices of a shuffled stream, as they arrive under this seed."""
        return default_rng(self.model.seed).permutation(count).tolist()

    def scores(self, answers: Mapping[str, Sequence[Answer]]) -> Scores:
        problem, splits = self.data.problem, self.data.splits
        return {
            name: {
                **problem.score(predictions, splits[name].labels),
                **problem.calibration(answers[name], splits[name].labels),
                **collapse(problem, [predictions[i] for i in self.order(len(predictions))]),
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


def collapse(problem: Problem, predictions: Sequence[Any]) -> dict[str, float]:
    """Whether the last fifth of a stream, and at least its last 50 examples, got a single answer.

    For a tagger, that is one tag for every word.
    """
    count = max(_FEWEST_COLLAPSED, round(_COLLAPSED_SHARE * len(predictions)))
    if count > len(predictions) or not isinstance(problem, Classification | Questions):
        return {}
    last = predictions[-count:]
    distinct = {tag for tags in last for tag in tags} if problem.by_word else set(last)
    return {"collapsed": float(len(distinct) == 1)}


def _shared_folder(task: TextTask, model: TextModel) -> Path:
    """It is named after all that a result can depend on, apart from the method."""
    libraries = list(map(version, ("torch", "transformers")))
    device = next(model.network.parameters()).device.type
    content = repr((task.prepare(), task.values(), task.version, libraries, device))
    return cache_folder() / "outputs" / hashlib.sha256(content.encode()).hexdigest()[:16]


def column(answers: Mapping[str, Sequence[Answer]], field: str) -> dict[str, list[Any]]:
    """One field of every answer, by split."""
    return {name: [getattr(answer, field) for answer in split] for name, split in answers.items()}
