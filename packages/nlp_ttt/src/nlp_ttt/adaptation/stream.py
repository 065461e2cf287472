"""The test phase: try each setting on source validation data, then meet the test sets once."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import product, starmap
from typing import Any, NamedTuple

import numpy as np

from nlp_ttt.adaptation.adapted import Adapted
from nlp_ttt.adaptation.adapters import Adapter, Choice, LowRankAdapter, PlainAdapter
from nlp_ttt.adaptation.frozen import purpose_of
from nlp_ttt.adaptation.online import OnlineAdapter
from nlp_ttt.diagnosis import step_cosine
from nlp_ttt.evaluation import Evaluator
from nlp_ttt.problems import Answer
from transferbench import Update, plots
from transferbench.interfaces import Scores

_SEPARATE_EXAMPLES = 64  # Between two chances to save a checkpoint.

Example = tuple[str, int]
"""A split, and an index into it."""


class Unit(NamedTuple):
    """Examples that are answered in one go. `trying` indexes the choices; none means the best."""

    examples: list[Example]
    trying: tuple[int, ...]
    opens_a_pass: bool


class Stream(Adapted):
    """A step is one example. Weights that are never reset still start afresh on each pass.

    The stream sees labels in order to choose and to score. Its adapter sees only tokens.
    """

    def __init__(self, adapter: Adapter, trained: Evaluator) -> None:
        super().__init__(trained)
        self.adapter, self.method = adapter, adapter.method
        self.is_low_rank = isinstance(adapter, LowRankAdapter)
        self.validates = "validation" in self.data.splits
        # The splits on which every choice is tried.
        self.swept = ["validation"] * self.validates
        self.swept += self.data.tested * self.method.sweep_test_sets
        middle = self.method.middle_step_size
        sizes = sorted(self.method.step_sizes) if self.swept else [middle]
        self.choices = list(starmap(Choice, product(sizes, self._thresholds())))
        self.best: int | None = None if self.validates else sizes.index(middle)
        # By split, and on a swept one by choice. Each maps an example's index to its answer.
        self.answers: dict[str, dict[int, Answer]] = {}
        self.units: dict[int, Unit] = {}  # By the step at which they start.
        self.steps = 0
        for unit in self._plan():
            self.units[self.steps] = unit
            self.steps += len(unit.examples)

    def _thresholds(self) -> list[float]:
        shares = sorted(self.method.adapted_shares)
        if shares == [1]:
            return [math.inf]
        confidences = self.adapter.model.confidences(self.trained.inputs["validation"])
        return [
            float(np.quantile(confidences, share)) if share < 1 else math.inf for share in shares
        ]

    def _plan(self) -> Iterator[Unit]:
        tried, tested = range(len(self.choices)), self.data.tested
        at_once = [tuple(tried)] if self.is_low_rank else [(index,) for index in tried]
        passes: list[tuple[list[str], tuple[int, ...]]] = [
            (["validation"], trying) for trying in at_once if self.validates
        ]
        mixed = self.method.order == "mixed"
        passes += product(
            [tested] if mixed else [[name] for name in tested],
            at_once if self.method.sweep_test_sets else [()],
        )
        size = _SEPARATE_EXAMPLES if self.is_low_rank else self.method.arrival
        for splits, trying in passes:
            examples = self._ordered(splits)
            for start in range(0, len(examples), size):
                yield Unit(examples[start : start + size], trying, opens_a_pass=not start)

    def _ordered(self, splits: list[str]) -> list[Example]:
        inputs = self.trained.inputs
        examples = [(name, index) for name in splits for index in range(len(inputs[name]))]
        if self.is_low_rank:  # Order changes nothing, so save on padding.
            return sorted(examples, key=lambda example: inputs[example[0]][example[1]].size)
        examples = [examples[index] for index in self.trained.order(len(examples))]
        if self.method.order == "by-label":
            examples.sort(key=lambda example: self.data.splits[example[0]].labels[example[1]])
        return examples

    def update(self, step: int) -> Update:
        unit, adapter = self.units[step], self.adapter
        if self.best is None and unit.examples[0][0] != "validation":
            self.best = max(range(len(self.choices)), key=self._validation_score)
        choices = [self.choices[index] for index in unit.trying or (self.best or 0,)]
        if isinstance(adapter, PlainAdapter) and unit.opens_a_pass:
            adapter.reset()
        by_choice = self._answer_unit(unit, choices)
        for tried, answers in zip(unit.trying or (None,), by_choice, strict=True):
            for (name, index), answer in zip(unit.examples, answers, strict=True):
                self.answers.setdefault(_key(name, tried), {})[index] = answer.brief()
        return Update(steps=len(unit.examples), updates=0)

    def _answer_unit(self, unit: Unit, choices: list[Choice]) -> list[list[Answer]]:
        """For each choice. A step size of 0 declines to adapt, so the adapter never sees it."""
        stepping = [choice for choice in choices if choice.step_size]
        stepped = iter(self._answers_after_steps(unit, stepping) if stepping else ())
        return [
            next(stepped)
            if choice.step_size
            else [self.unadapted_answers(name)[index] for name, index in unit.examples]
            for choice in choices
        ]

    def _answers_after_steps(self, unit: Unit, choices: list[Choice]) -> list[list[Answer]]:
        """Where seeds are only orders, they share what no order changes."""
        adapter, trained = self.adapter, self.trained
        inputs = [trained.inputs[name][index] for name, index in unit.examples]
        if not isinstance(adapter, LowRankAdapter):
            return [adapter.answer(inputs, choice) for choice in choices]
        compute = partial(adapter.answers, inputs, choices)
        if not trained.task.seeds_are_orders:
            return compute()
        purpose = f"{purpose_of(self.method)} {choices} {trained.model.rounds}"
        kept = trained.frozen.once(purpose, inputs, compute)
        return [list(starmap(Answer, answers)) for answers in kept]

    def _validation_score(self, tried: int) -> float:
        value = self._score("validation", self._answers("validation", tried))
        return value if math.isfinite(value) else -math.inf

    def _score(self, name: str, answers: Sequence[Answer]) -> float:
        """The main metric, with the sign that makes more of it better."""
        problem, predictions = self.data.problem, [answer.prediction for answer in answers]
        value = problem.score(predictions, self.data.splits[name].labels)[problem.main_metric]
        return problem.metric.direction * value

    def _answers(self, name: str, tried: int | None = None) -> list[Answer]:
        if name in self.swept and tried is None:
            tried = self.best
        return [Answer(*fields) for _, fields in sorted(self.answers[_key(name, tried)].items())]

    def chosen_answers(self) -> dict[str, list[Answer]]:
        return {name: self._answers(name) for name in self.data.scored}

    def evaluate(self) -> Sequence[Scores]:
        (scores,) = super().evaluate()
        for name in ["validation"] if self.validates else self.data.tested:
            scores[name]["step_size"] = self.choices[self.best or 0].step_size
        return [scores]

    @cached_property
    def _gains_by_step_size(self) -> dict[str, dict[float, float]]:
        """On each swept split, with the gate that was chosen."""
        threshold, gains = self.choices[self.best or 0].threshold, {}
        for name in self.swept:
            before = self._score(name, list(map(Answer, self.unadapted[name])))
            gains[name] = {
                choice.step_size: self._score(name, self._answers(name, tried)) - before
                for tried, choice in enumerate(self.choices)
                if choice.threshold == threshold and choice.step_size
            }
        return gains

    def diagnose(self) -> Scores:
        found = super().diagnose()
        for name in self.data.tested:
            found[name] |= self._step_cosine(name)
        for name, gains in self._gains_by_step_size.items():
            by_name = {f"gain_at_{size:g}": gain for size, gain in gains.items()}
            found[name] = found.get(name, {}) | by_name
        return found

    def _step_cosine(self, name: str) -> dict[str, float]:
        if not self.adapter.takes_gradients:
            return {}
        return step_cosine(
            self.adapter.model,
            self.method.test_losses,
            self.trained.inputs[name],
            self.data.splits[name].labels,
            size=self.trained.diagnosis.size,
            arrival=self.method.arrival,
            norms_only=self.method.weights == "norms",
            rows=self.method.rows_per_example,
            grouped=self.adapter.groups,
        )

    def charts(self) -> list[Mapping[str, Any]]:
        curves = [
            plots.curve(
                "Gain against step size",
                name,
                ("log₁₀ of the step size", np.log10(list(gains))),
                (f"gain in {self.data.problem.main_metric}", list(gains.values())),
            )
            for name, gains in self._gains_by_step_size.items()
            if len(gains) > 1 and np.isfinite(list(gains.values())).all()
        ]
        return [*super().charts(), *curves]

    def model_state(self, index: int) -> Mapping[str, Any]:
        source = self.data.splits["train"].texts if self.method.retrieval != "none" else []
        return {"choice": tuple(self.choices[self.best or 0]), "source_texts": source}

    def state_dict(self) -> dict[str, Any]:
        state = {"answers": self.answers, "best": self.best, "weights": self._drifting_weights()}
        return state | (
            self.adapter.state_dict() if isinstance(self.adapter, OnlineAdapter) else {}
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.answers, self.best = state["answers"], state["best"]
        for weight, saved in zip(self._drifting_weights(), state["weights"], strict=True):
            weight.data.copy_(saved)
        if isinstance(self.adapter, OnlineAdapter):
            self.adapter.load_state_dict(state)

    def _drifting_weights(self) -> list[Any]:
        adapter = self.adapter
        return (
            adapter.weights if isinstance(adapter, PlainAdapter) and not self.method.reset else []
        )


def _key(split: str, tried: int | None) -> str:
    return split if tried is None else f"{split} {tried}"
