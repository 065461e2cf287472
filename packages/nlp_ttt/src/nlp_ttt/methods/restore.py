"""Adapt the input and not the weights: restore a text's case and spelling, and then answer.

For case, see Mayhew et al. (2019), and for spelling, the noisy channel of Kernighan et al. (1990).
"""

from collections.abc import Sequence
from dataclasses import dataclass

from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.adaptation.lexicon import Lexicon
from nlp_ttt.adaptation.target import Target
from nlp_ttt.methods.setwise import SetwiseMethod
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer, Questions
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Text
from transferbench import setting
from transferbench.errors import UnsuitedError


@dataclass(frozen=True, kw_only=True)
class Restore(SetwiseMethod):
    """`typo_odds` are the odds, before it is read, that a word is one given edit away from the word
    that was meant. With 0, nothing is restored, and no case either."""

    typo_odds: float = setting(1e-5, at_least=0, at_most=1)

    def check(self, task: TextTask) -> None:
        if task.data.problem.is_causal:
            raise UnsuitedError("a language model is scored on the text as it was written.")
        super().check(task)

    def answers(self, frozen: Frozen, target: Target) -> list[Answer]:
        answers = frozen.answers(target.inputs)
        if not self.typo_odds:
            return answers
        model = frozen.model
        restored = model.tokenizer.encode(self.restored(model, target.texts))
        changed = {
            index: new
            for index, (old, new) in enumerate(zip(target.inputs, restored, strict=True))
            if [w.ids.tolist() for w in old.windows] != [w.ids.tolist() for w in new.windows]
            # Restored words may take more tokens, and a tagger must not lose the last of them.
            if not (model.problem.by_word and new.truncated)
        }
        fresh = frozen.answers(list(changed.values()))
        for index, answer in zip(changed, fresh, strict=True):
            answers[index] = answer._replace(adapted=True)
        return answers

    def restored(self, model: TextModel, texts: Sequence[Text]) -> list[Text]:
        lexicon = Lexicon(model.tokenizer.subwords, self.typo_odds)
        if model.problem.by_word:
            return [tuple(lexicon.restored_words(words)) for words in texts]
        if isinstance(model.problem, Questions):  # An answer quotes its passage as it was written.
            return [(lexicon.restored(question), passage) for question, passage in texts]
        return [tuple(map(lexicon.restored, text)) for text in texts]
