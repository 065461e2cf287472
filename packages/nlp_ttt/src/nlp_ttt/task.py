"""A text task: a pretrained model, labelled source data, and a shifted test set."""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from nlp_ttt.pretrained import Pretrained, find_pretrained
from transferbench import Task, UsageError, setting

TEST_SPLITS = ("source", "shifted")
SCORED_SPLITS = ("validation", *TEST_SPLITS)


class Split(NamedTuple):
    """Each text is one segment or a pair."""

    texts: list[tuple[str, ...]]
    labels: list[Any]


@dataclass(frozen=True, kw_only=True)
class TextTask(Task, ABC):
    """`train`, `validation` and `source` come from one domain, and `shifted` from another.

    `prepare` loads the data and finds the model. Both then travel with the task to the workers.
    """

    model: str = "google-bert/bert-base-uncased"
    max_length: int = setting(128, at_least=8)
    data_dir: str | None = setting(None, affects_results=False)

    main_metric: ClassVar[str]
    """The score by which settings are chosen on `validation`. Higher is better."""

    @abstractmethod
    def load(self, data_dir: str | None) -> dict[str, Split]: ...

    @abstractmethod
    def task_model(self) -> nn.Module:
        """The pretrained encoder under a new head."""

    @abstractmethod
    def loss(self, logits: Tensor, labels: Sequence[Any]) -> Tensor: ...

    @abstractmethod
    def decode(self, logits: Tensor) -> list[Any]:
        """A prediction for each row, in the form of a label."""

    @abstractmethod
    def score(self, predictions: Sequence[Any], labels: Sequence[Any]) -> dict[str, float]: ...

    @cached_property
    def splits(self) -> dict[str, Split]:
        return self.load(self.data_dir or os.environ.get("TRANSFERBENCH_DATA"))

    @cached_property
    def pretrained(self) -> Pretrained:
        return find_pretrained(self.model)

    def prepare(self) -> dict[str, str]:
        if self.max_length > (longest := self.pretrained.longest_input):
            raise UsageError(
                f"max_length must be at most {longest} for {self.model}, not {self.max_length}."
            )
        digests = {
            name: hashlib.sha256(json.dumps(split).encode()).hexdigest()[:16]
            for name, split in self.splits.items()
        }
        return {"model": self.pretrained.fingerprint, **digests}
