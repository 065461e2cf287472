"""A finished run, or a fine-tuned checkpoint, as a model that predicts new texts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from nlp_ttt.adaptation.adapters import Adapter, Choice
from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.adaptation.target import Target
from nlp_ttt.heads import Weights
from nlp_ttt.methods.base import TextMethod
from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.methods.setwise import SetwiseMethod
from nlp_ttt.methods.source import Source
from nlp_ttt.methods.testtime import TestTimeMethod
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer, Problem, Questions, Regression, described
from nlp_ttt.task import Data, Split, TextTask
from nlp_ttt.tokens import Text
from transferbench import Trainer, UsageError
from transferbench.errors import unknown
from transferbench.registry import Plugin, discover
from transferbench.storage.files import user_path
from transferbench.storage.saved import SavedRun, open_run
from transferbench.storage.store import TEST_PHASE

_TASK_SETTINGS = ("max_length", "windows", "parent")
_RUN_FILES = ("provenance.json", "status.json", "checkpoint.safetensors")

Texts = Iterable[str | Sequence[str]]


@dataclass(frozen=True)
class Predictor:
    """Made by `load`. A method that never resets goes on adapting from call to call. One that
    is written for a whole set, such as `t3a`, takes each call's texts as a new set.

    `_segments` is how many texts an example has, where the run or the problem says.
    """

    _model: TextModel
    _segments: int | None
    _adaptation: tuple[Adapter, Choice] | None = None
    _setwise: SetwiseMethod | None = None

    @property
    def problem(self) -> Problem:
        return self._model.problem

    @property
    def takes_pairs(self) -> bool | None:
        """None if either will do."""
        return None if self._segments is None else self._segments == 2 and not self.problem.by_word

    @property
    def arrival(self) -> int:
        """How many texts take a step together."""
        return self._adaptation[0].method.arrival if self._adaptation else 1

    def predict(self, texts: Texts, adapt: bool = True) -> list[Any]:
        """A label for each text or pair. A tagger takes lists of words, and returns lists of tags.

        A question and its passage give the answer's text, and a language model gives bits.
        """
        return [answer.prediction for answer, _ in self._answers(self._checked(texts), adapt)]

    def predict_with_probabilities(self, texts: Texts, adapt: bool = True) -> list[dict[str, Any]]:
        """For each text, its `prediction`, the `probability` of that, and whether the model saw
        the text only `truncated`.

        Where there are classes, `probabilities` maps each to its probability. A tagger's entries
        are lists, by word, and typed tags are also joined into `entities`. A regression and a
        language model give no probability.
        """
        checked = self._checked(texts)
        return [
            {**self.problem.explained(answer, text), "truncated": truncated}
            for text, (answer, truncated) in zip(
                checked, self._answers(checked, adapt), strict=True
            )
        ]

    def _answers(self, texts: list[Text], adapt: bool) -> Iterator[tuple[Answer, bool]]:
        """Each text's answer, and whether it was truncated."""
        model = self._model
        by_text = model.tokenizer.pieces(texts)
        inputs = model.tokenizer.encode(joined := [piece for pieces in by_text for piece in pieces])
        if adapt and self._setwise and inputs:
            target = Target(joined, inputs, range(len(inputs)), Split([], []))
            answers = self._setwise.answers(Frozen(model.in_fp32()), target)
        elif adapt and self._adaptation:
            adapter, choice = self._adaptation
            answers = adapter.answer(inputs, choice)
        else:
            answers = model.answers(inputs)
        for start, stop in pairwise(accumulate(map(len, by_text), initial=0)):
            truncated = any(tokens.truncated for tokens in inputs[start:stop])
            yield model.problem.of_pieces(answers[start:stop]), truncated

    def _checked(self, texts: Texts) -> list[Text]:
        if isinstance(texts, str):
            raise UsageError("predict takes a list of texts, not one text.")
        problem, segments, checked = self._model.problem, self._segments, []
        for index, text in enumerate(texts):
            if isinstance(text, str):
                text = text.split() if problem.by_word else [text]
            parts = tuple(text) if isinstance(text, Iterable) else ()
            segments = segments or (2 if len(parts) == 2 else 1)
            fits = len(parts) > 0 if problem.by_word else len(parts) == segments
            if not fits or not all(isinstance(part, str) and part.strip() for part in parts):
                wanted = "words" if problem.by_word else ("a text", "a pair of texts")[segments - 1]
                raise UsageError(f"texts[{index}] must be {wanted}, with nothing empty.")
            # A language model pays for white space too.
            checked.append(parts if problem.is_causal else tuple(part.strip() for part in parts))
        return checked


@dataclass(frozen=True, kw_only=True)
class _TaskWithoutData(TextTask):
    """What a method needs in order to build a model. By default the problem is the checkpoint's."""

    problem: Problem | None = None

    def load(self, data_dir: str | None) -> Data:
        return Data(self.problem or self.checkpoint_problem(), {}, [])


def load(
    run: Path | str,
    device: str = "cpu",
    plugins: Iterable[Plugin] = (),
    *,
    method: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Predictor:
    """The model of the run in the folder `run`, which needs its pretrained model but no data. Or a
    fine-tuned checkpoint, by its folder or its name on the Hub.

    It adapts as the run did. `method` names another way, or `source` for none. `settings` are that
    method's, and `max_length`, `windows` and `parent`.
    """
    plugins, settings = tuple(plugins), dict(settings or {})
    chosen = _chosen_method(method, settings, plugins)
    if _is_run(user_path(run)):
        saved = open_text_run(run, device, plugins)
        task = task_of(saved, settings)
        model, segments = model_of(saved, task), saved.state.get("segments", 2)
        phase = saved.state.get(TEST_PHASE)
        if phase and not chosen and isinstance(saved.method, TestTimeMethod):
            adapter = saved.method.adapter(model, model.tokenizer.encode(phase["source_texts"]))
            return Predictor(model, segments, (adapter, Choice(*phase["choice"])))
        if not chosen and isinstance(saved.method, SetwiseMethod):
            chosen = saved.method
    else:
        task = _TaskWithoutData.from_values({"model": str(run), "max_length": None, **settings})
        problem = task.data.problem
        task.check_model(problem)
        model = Source().model(task, problem, Trainer(device=device, precision="fp32"))
        segments = 2 if isinstance(problem, Questions) else 1 if problem.is_causal else None
    if isinstance(chosen, SetwiseMethod):
        if chosen.reads:
            raise UsageError(
                f"this method reads {chosen.reads}, which only a run has. Choose another, or "
                "source for none."
            )
        chosen.check(task)
        return Predictor(model, segments, _setwise=chosen)
    if not isinstance(chosen, TestTimeMethod):
        return Predictor(model, segments)
    chosen.check(task)
    return Predictor(model, segments, (chosen.adapter(model, []), Choice(chosen.middle_step_size)))


def open_text_run(folder: Path | str, device: str, plugins: Iterable[Plugin]) -> SavedRun:
    saved = open_run(folder, device, plugins)
    if not isinstance(saved.task, TextTask) or not isinstance(saved.method, TextMethod):
        raise UsageError(f"{folder} is not a run of the nlp suite.")
    return saved


def task_of(saved: SavedRun, settings: Mapping[str, Any]) -> TextTask:
    # Checkpoints without a problem come from when pair regression was the only one.
    problem = described(**saved.state["problem"]) if "problem" in saved.state else Regression()
    task = _TaskWithoutData.from_values({**saved.task.values(), **settings})
    return replace(task, problem=problem)


def model_of(saved: SavedRun, task: TextTask) -> TextModel:
    assert isinstance(saved.method, TextMethod)
    model = saved.method.model(task, task.data.problem, saved.trainer)
    if "model" in saved.state:
        weights = Weights(model.network)
        # An MLM head that was taken from a parent only now is not in the checkpoint.
        mlm_head = {k: v for k, v in weights.state_dict().items() if k.startswith("language.")}
        weights.load_state_dict(mlm_head | saved.state["model"])
    else:
        task.pretrained.check_unchanged(saved.state["unchanged"])
    return model


def _is_run(path: Path) -> bool:
    """Any folder that is no model's counts, so that a wrong one is told what a run looks like."""
    has_run_files = any((path / name).exists() for name in _RUN_FILES)
    return has_run_files or (path.is_dir() and not (path / "config.json").exists())


def _chosen_method(
    name: str | None, settings: Mapping[str, Any], plugins: Iterable[Plugin]
) -> TextMethod | None:
    kind = discover(plugins).shelf("nlp").methods[name].load() if name else None
    valid = [*_TASK_SETTINGS, *(kind.setting_names() if kind else ())]
    for key in settings.keys() - valid:
        raise unknown("setting" if kind else "setting without a method:", key, valid)
    if kind is None:
        return None
    method = kind.from_values(settings)
    if not isinstance(method, Source) and not (isinstance(method, FineTune) and method.only_adapts):
        raise UsageError(
            f"{name} trains a model, which takes a run. Choose source, or a method that only "
            "adapts at test time, such as tent or ttt."
        )
    return method
