"""A finished run as a model that predicts new texts, and adapts as the run did."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from nlp_ttt.adaptation.adapters import Adapter, Choice
from nlp_ttt.heads import Weights
from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.methods.testtime import TestTimeMethod
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Regression, described
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Text
from transferbench import UsageError
from transferbench.registry import Plugin
from transferbench.storage.saved import open_run
from transferbench.storage.store import TEST_PHASE


@dataclass(frozen=True)
class Predictor:
    """Made by `load`. A method that never resets goes on adapting from call to call."""

    _model: TextModel
    _segments: int
    _adaptation: tuple[Adapter, Choice] | None = None

    def predict(self, texts: Iterable[str | Sequence[str]], adapt: bool = True) -> list[Any]:
        """A label for each text or pair. A tagger takes lists of words, and returns lists of tags.

        Texts past `max_length` are truncated, and sentences to tag are read in pieces.
        """
        if isinstance(texts, str):
            raise UsageError("predict takes a list of texts, not one text.")
        checked = [self._checked(text, index) for index, text in enumerate(texts)]
        if not self._model.problem.by_word:
            return self._predict(checked, adapt)
        cuts = [list(pairwise(edges)) for edges in self._model.tokenizer.cuts(checked)]
        pieces = [
            words[a:b] for words, ranges in zip(checked, cuts, strict=True) for a, b in ranges
        ]
        tags = iter(self._predict(pieces, adapt))
        return [[tag for _ in ranges for tag in next(tags)] for ranges in cuts]

    def _predict(self, texts: list[Text], adapt: bool) -> list[Any]:
        inputs = self._model.tokenizer.encode(texts)
        if adapt and self._adaptation:
            adapter, choice = self._adaptation
            return [answer.prediction for answer in adapter.answer(inputs, choice)]
        return self._model.predict(inputs)

    def _checked(self, text: Any, index: int) -> Text:
        by_word = self._model.problem.by_word
        if isinstance(text, str):
            text = text.split() if by_word else [text]
        parts = tuple(text) if isinstance(text, Iterable) else ()
        fits = len(parts) > 0 if by_word else len(parts) == self._segments
        if not fits or not all(isinstance(part, str) and part.strip() for part in parts):
            wanted = "words" if by_word else ("a text", "a pair of texts")[self._segments - 1]
            raise UsageError(f"texts[{index}] must be {wanted}, with nothing empty.")
        return tuple(part.strip() for part in parts)


def load(run: Path | str, device: str = "cpu", plugins: Iterable[Plugin] = ()) -> Predictor:
    """The model of the run in the folder `run`. It needs the pretrained model, but no data."""
    saved = open_run(run, device, plugins)
    if not isinstance(saved.task, TextTask) or not isinstance(saved.method, FineTune):
        raise UsageError(f"{run} is not a run of the nlp suite.")
    # Checkpoints without a problem come from when pair regression was the only one.
    problem = described(**saved.state["problem"]) if "problem" in saved.state else Regression()
    model = saved.method.model(saved.task, problem, saved.trainer)
    Weights(model.network).load_state_dict(saved.state["model"])
    segments, phase = saved.state.get("segments", 2), saved.state.get(TEST_PHASE)
    if not phase or not isinstance(saved.method, TestTimeMethod):
        return Predictor(model, segments)
    adapter = saved.method.adapter(model, model.tokenizer.encode(phase["source_texts"]))
    return Predictor(model, segments, (adapter, Choice(*phase["choice"])))
