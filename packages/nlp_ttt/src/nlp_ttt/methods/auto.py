"""One recipe for any shift: find out without labels what kind it is, then adapt to that or decline.

It is this project's. Its parts and its two thresholds were chosen on the text track's development
parts.
"""

from dataclasses import dataclass

from nlp_ttt.adaptation.adapters import Choice
from nlp_ttt.adaptation.frozen import Frozen, purpose_of
from nlp_ttt.adaptation.target import Target
from nlp_ttt.methods.dynamic import Dynamic
from nlp_ttt.methods.prior import Prior, label_shift
from nlp_ttt.methods.restore import Restore
from nlp_ttt.methods.setwise import SetwiseMethod
from nlp_ttt.problems import Answer
from nlp_ttt.task import Split, TextTask
from transferbench import setting

_CORRUPTED_SHARE = 0.05  # In clean text, rare words make `restore` change about one in a hundred.
_MIX_DISTANCE = 0.25  # A change of domain alone moves EM's estimate by up to about 0.15.
_DYNAMIC_STEP_SIZE = 1e-4


def corrupted_share(frozen: Frozen, target: Target) -> float:
    """Of the words, those that `restore` would change."""
    restored = Restore().restored(frozen.model, target.texts)
    before, after = (" ".join(map(" ".join, texts)).split() for texts in (target.texts, restored))
    return sum(old != new for old, new in zip(before, after, strict=True)) / max(1, len(before))


def mix_distance(frozen: Frozen, target: Target) -> float:
    """The total variation between the source's mix of classes and the target's estimated one.

    It is 0 where there is no such mix, or no source data. A tagger's mix is left alone: entities
    that it misses look to EM like entities that are not there.
    """
    if frozen.model.problem.kind != "classification" or not target.extra.texts:
        return 0
    _, source_mix, target_mix = label_shift(frozen, target)
    return (source_mix - target_mix).abs().sum().item() / 2


@dataclass(frozen=True, kw_only=True)
class Auto(SetwiseMethod):
    """`sensitivity` multiplies the evidence. With 0 it always declines."""

    sensitivity: float = setting(1.0, at_least=0)

    def extra(self, task: TextTask) -> Split:
        """Source data, if there is any."""
        return task.source_examples()

    def answers(self, frozen: Frozen, target: Target) -> list[Answer]:
        if not self.sensitivity:
            return frozen.answers(target.inputs)
        if frozen.model.problem.is_causal:
            return _dynamic_answers(frozen, target)
        if self.sensitivity * corrupted_share(frozen, target) > _CORRUPTED_SHARE:
            return Restore().answers(frozen, target)
        if self.sensitivity * mix_distance(frozen, target) > _MIX_DISTANCE:
            return Prior().answers(frozen, target)
        return frozen.answers(target.inputs)


def _dynamic_answers(frozen: Frozen, target: Target) -> list[Answer]:
    method = Dynamic(step_sizes=(_DYNAMIC_STEP_SIZE,))
    stream = [target.inputs[index] for index in target.order]

    def compute() -> list[Answer]:
        return method.adapter(frozen.model, []).answer(stream, Choice(_DYNAMIC_STEP_SIZE))

    found = frozen.answers_once(purpose_of(method), stream, compute)
    by_index = dict(zip(target.order, found, strict=True))
    return [by_index[index] for index in range(len(stream))]
