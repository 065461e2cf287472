"""Work that several methods, trials or orders of a stream have in common, done once."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from filelock import FileLock
from torch import Tensor, nn

from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer, Classification
from nlp_ttt.tokens import Tokens
from transferbench.errors import DamagedFileError
from transferbench.storage.checkpoint import load_checkpoint, save_checkpoint

T = TypeVar("T")


class Outputs(NamedTuple):
    """For each input, `[rows, classes]` and `[rows, width]`: what the head's last layer gives,
    and what it reads."""

    logits: list[Tensor]
    features: list[Tensor]


class Frozen:
    """A model whose weights no longer change. A method that adapts them works on a copy.

    Results are kept in memory. With a `folder`, which must be for this model and its task alone,
    they are also kept there for other processes and later commands.
    """

    def __init__(self, model: TextModel, folder: Path | None = None) -> None:
        self.model, self._folder = model, folder
        self._kept: dict[str, Any] = {}

    def answers(self, inputs: Sequence[Tokens]) -> list[Answer]:
        """Without adapting."""
        model = self.model
        if isinstance(model.problem, Classification):
            return list(map(model.problem.answer, self.outputs(inputs).logits, inputs))
        return self.answers_once("unadapted", inputs, lambda: model.answers(inputs))

    def outputs(self, inputs: Sequence[Tokens]) -> Outputs:
        """For a problem with classes."""
        model, classes = self.model, len(self.model.problem.classes)

        def compute() -> list[Tensor]:
            # Joined to the logits, the features go through the same choice of rows as they do.
            def join(layer: nn.Module, arguments: Any, logits: Tensor) -> Tensor:
                return torch.cat([logits, arguments[0]], dim=-1)

            with self.last_layer.register_forward_hook(join):
                return [rows.cpu() for rows in model.each(inputs, model.logits)]

        joined = self.once("outputs", inputs, compute)
        return Outputs(
            [rows[:, :classes] for rows in joined], [rows[:, classes:] for rows in joined]
        )

    @property
    def last_layer(self) -> nn.Linear:
        """The one that gives each class its logit."""
        layers = reversed(list(self.model.network.supervised.modules()))
        classes = len(self.model.problem.classes)
        return next(x for x in layers if isinstance(x, nn.Linear) and x.out_features == classes)

    def answers_once(
        self, purpose: str, inputs: Sequence[Tokens], compute: Callable[[], Sequence[Answer]]
    ) -> list[Answer]:
        return [Answer(*fields) for fields in self.once(purpose, inputs, compute)]

    def once(
        self, purpose: str, inputs: Sequence[Tokens], compute: Callable[[], T], stores: bool = True
    ) -> T:
        """What `compute` returns, which must follow from the model, `purpose` and `inputs`.

        Without `stores`, as for something as large as the model, it stays out of the folder.
        """
        key = _digest(purpose, inputs)
        if key not in self._kept:
            folder = self._folder if stores else None
            self._kept[key] = _stored(folder / key, compute) if folder else compute()
        return self._kept[key]


def purpose_of(method: Any) -> str:
    """For `Frozen.once`. It changes with the method's settings, its version and its file."""
    kind, code = type(method), ""
    with suppress(OSError, TypeError):  # A class from a notebook has no file.
        code = inspect.getsource(sys.modules[kind.__module__])
    return f"{method!r} {method.version} {code}"


def _digest(purpose: str, inputs: Sequence[Tokens]) -> str:
    digest = hashlib.sha256(purpose.encode())
    for tokens in inputs:
        windows = [(window.ids.tolist(), window.words.tolist()) for window in tokens.windows]
        digest.update(repr((windows, tokens.passage)).encode())
    return digest.hexdigest()[:24]


def _stored(stem: Path, compute: Callable[[], T]) -> T:
    """A second process that wants the same result waits for the first, and then reads it."""
    path = stem.with_suffix(".safetensors")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(stem.with_suffix(".lock")):
        with suppress(FileNotFoundError, DamagedFileError):
            return load_checkpoint(path)["result"]
        result = compute()
        save_checkpoint(path, {"result": result})
    return result
