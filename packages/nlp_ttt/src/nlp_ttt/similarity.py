"""Sentence similarity from 0 to 5, trained on one source of pairs and tested on another."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification

from nlp_ttt.corpora import Corpus
from nlp_ttt.metrics import Correlations
from nlp_ttt.tables import Columns, Row
from nlp_ttt.task import Split, TextTask
from transferbench import UsageError
from transferbench.errors import unknown

_COLUMNS: Columns = {"sentence1": (), "sentence2": (), "score": (), "source": ("dataset",)}


@dataclass(frozen=True, kw_only=True)
class STSB(TextTask):
    """The STS Benchmark (Cer et al., 2017). The two domains are values of its `source` column."""

    source_domain: str = "headlines"
    shifted_domain: str = "MSRpar"

    corpus: ClassVar[Corpus] = Corpus("stsb", "mteb/stsbenchmark-sts", _COLUMNS)
    main_metric = "pearson"

    def load(self, data_dir: str | None) -> dict[str, Split]:
        if self.source_domain.casefold() == self.shifted_domain.casefold():
            raise UsageError("source_domain and shifted_domain must differ.")
        rows = self.corpus.load(data_dir)
        wanted = {
            "train": ("train", self.source_domain),
            "validation": ("validation", self.source_domain),
            "source": ("test", self.source_domain),
            "shifted": ("test", self.shifted_domain),
        }
        return {name: self._pairs(rows[part], part, own) for name, (part, own) in wanted.items()}

    def _pairs(self, rows: list[Row], part: str, domain: str) -> Split:
        name = f"{self.corpus.name}/{part}"
        own = [row for row in rows if row.text("source").casefold() == domain.casefold()]
        if rows and not own:
            raise unknown(f"domain of {name}:", domain, (row.text("source") for row in rows))
        if len(own) < 2:
            raise UsageError(f"{name} needs at least two pairs from {domain!r}.")
        return Split(
            [(row.text("sentence1"), row.text("sentence2")) for row in own],
            [row.number("score", 0, 5) for row in own],
        )

    def task_model(self) -> nn.Module:
        return AutoModelForSequenceClassification.from_pretrained(
            self.pretrained.folder, num_labels=1, use_safetensors=True, dtype="float32"
        )

    def loss(self, logits: Tensor, labels: Sequence[Any]) -> Tensor:
        return (logits[:, 0] - logits.new_tensor(labels)).square().mean()

    def decode(self, logits: Tensor) -> list[Any]:
        return logits[:, 0].tolist()

    def score(self, predictions: Sequence[Any], labels: Sequence[Any]) -> dict[str, float]:
        return Correlations(keep_in_memory=True).compute(predictions=predictions, references=labels)


@dataclass(frozen=True, kw_only=True)
class Sample(STSB):
    """Pairs that a language model wrote and labelled. They show that the code runs, no more."""

    source_domain: str = "notices"
    shifted_domain: str = "recipes"

    corpus = Corpus("sample", "", _COLUMNS)

    def load(self, data_dir: str | None) -> dict[str, Split]:
        return super().load(str(Path(__file__).parent))
