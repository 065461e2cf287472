"""Add a test-time method to the `nlp` suite: make the prediction survive a cut to the text.

python examples/own_test_time.py --preset smoke
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from nlp_ttt import TestTimeMethod, TextModel
from transferbench import Registry, main


def without_a_token(tokens: Any, rng: Generator) -> Any:
    gone = rng.permutation(tokens.ordinary)[:1]
    return tokens._replace(
        ids=np.delete(tokens.ids, gone), segments=np.delete(tokens.segments, gone)
    )


@dataclass(frozen=True, kw_only=True)
class Consistency(TestTimeMethod):
    """For texts and pairs. A tagger's logits would not line up after the cut."""

    def test_losses(
        self, model: TextModel, groups: Sequence[Sequence[Any]], rngs: Sequence[Generator]
    ) -> torch.Tensor:
        examples = [group[0] for group in groups]
        whole = torch.cat(model.logits(examples))
        cut = torch.cat(model.logits(list(map(without_a_token, examples, rngs))))
        return (whole - cut).square().sum(dim=1)


def register(registry: Registry) -> None:
    registry.add_method("nlp", "consistency", Consistency, "agree with a shortened copy")


if __name__ == "__main__":
    arguments = ["run", "--suite", "nlp", "--methods", "finetune,consistency", *sys.argv[1:]]
    sys.exit(main(arguments, [register]))
