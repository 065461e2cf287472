"""The one training loop, which owns device, precision, seeding, schedule and checkpoints."""

import math
import random
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

from transferbench.errors import DamagedFileError, UsageError, unknown
from transferbench.interfaces import Learner
from transferbench.storage.checkpoint import load_checkpoint, save_checkpoint
from transferbench.training.backends import BACKENDS, Backend
from transferbench.training.hardware import resolve_device, resolve_precision
from transferbench.training.history import History
from transferbench.training.progress import Bars

T = TypeVar("T")
ModuleT = TypeVar("ModuleT", bound=nn.Module)

_PROGRESS_SECONDS = 0.25
_MOST_TIME_SPENT_SAVING = 0.05

pause = threading.Event()
"""Once it is set, `fit` saves a checkpoint after the present update and raises `Paused`."""


class Paused(BaseException):
    """Like Ctrl-C, it is no failure of the run."""


@dataclass(frozen=True)
class Shard(Generic[T]):
    """This process's part of a batch. Multiply its mean loss by `weight`, and draw from `rng`."""

    items: Sequence[T]
    weight: float
    rng: np.random.Generator


class Trainer:
    """Trains one learner, for one seed or for several side by side.

    Creating a trainer seeds the global generators from its first seed, which serves dropout and
    initialisation. A learner with several seeds keeps them independent by building through
    `per_seed` and drawing from `rngs`, one NumPy generator for each.

    If `torch.distributed` has been initialised, the processes train one model: `optimize` averages
    their gradients, and only the first evaluates and saves.
    """

    def __init__(
        self,
        seeds: Sequence[int] = (0,),
        *,
        device: str = "auto",
        precision: str = "auto",
        backend: str = "fabric",
    ) -> None:
        if backend not in BACKENDS:
            raise unknown("backend", backend, BACKENDS)
        if not seeds:
            raise UsageError("a trainer needs at least one seed.")
        self.seeds = tuple(seeds)
        together = distributed.is_available() and distributed.is_initialized()
        self._rank = distributed.get_rank() if together else 0
        self._processes = distributed.get_world_size() if together else 1
        self.device = resolve_device(device)
        if together and self.device.type == "cuda":
            self.device = resolve_device(f"cuda:{self._rank}")
        self.precision = resolve_precision(precision, self.device)
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        self._backend: Backend = BACKENDS[backend](self.device, self.precision, self._processes)
        self.rngs = self.new_rngs("training")
        _seed_globals(self.seeds[0])

    def new_rngs(self, purpose: str) -> list[np.random.Generator]:
        """A generator for each seed, which starts from the same state on every call."""
        return [np.random.default_rng([seed, zlib.crc32(purpose.encode())]) for seed in self.seeds]

    def per_seed(self, build: Callable[[], T]) -> list[T]:
        """Call `build` once for each seed, with the global generators set by that seed alone."""
        built = []
        for rng in self.new_rngs("initialisation"):
            with self._keeping_global_rngs():
                _seed_globals(int(rng.integers(2**32)))
                built.append(build())
        return built

    def place(self, module: ModuleT) -> ModuleT:
        """Move `module` to the device. Do so before creating its optimiser."""
        self._backend.place(module)
        return module

    def prepare(self, optimizer: Optimizer) -> Optimizer:
        """Hand `optimizer` to the backend, and return the one to use."""
        return self._backend.prepare(optimizer)

    def tensor(self, values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        """`values` on the device."""
        tensor = torch.as_tensor(values, dtype=dtype)
        # CUDA stages ordinary memory before it returns, so there is no need to wait for the GPU.
        staged = self.device.type == "cuda" and tensor.is_cpu and not tensor.is_pinned()
        return tensor.to(self.device, non_blocking=staged)

    def autocast(self) -> AbstractContextManager[Any]:
        """The context for forward passes. Leave it before calling `optimize`."""
        return self._backend.autocast()

    def shard(self, batch: Sequence[T]) -> Shard[T]:
        """Every process must pass the same `batch`. It also gives each its own dropout."""
        rng, count = self.rngs[0], self._processes
        if count == 1:
            return Shard(batch, 1.0, rng)
        seed = int(rng.integers(2**32, size=count)[self._rank])
        _seed_globals(seed)
        items = batch[self._rank :: count]
        # A process with nothing to do must still take part in the averaging.
        weight = len(items) * count / len(batch)
        return Shard(items or batch[:1], weight, np.random.default_rng(seed))

    def optimize(
        self, loss: Tensor | Iterable[Tensor], optimizer: Optimizer, max_norm: float | None = None
    ) -> None:
        """One step on `loss`. Gradients are computed for the optimiser's parameters only.

        Several losses are summed. From a generator, only one's activations are held at a time.
        """
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        for parameter in parameters:
            parameter.grad = None
        for term in [loss] if isinstance(loss, Tensor) else loss:
            self._backend.backward(term, [p for p in parameters if p.requires_grad])
        if self._processes > 1:
            self._average([p.grad for p in parameters if p.grad is not None])
        if max_norm is not None:
            nn.utils.clip_grad_norm_(parameters, max_norm, foreach=self.device.type != "mps")
        optimizer.step()

    def _average(self, gradients: list[Tensor]) -> None:
        """By hand, since DDP does not support losses that are made of gradients."""
        mean = self._backend.average(torch.cat([gradient.flatten() for gradient in gradients]))
        for gradient, part in zip(
            gradients, mean.split([gradient.numel() for gradient in gradients]), strict=True
        ):
            gradient.copy_(part.view_as(gradient))

    def fit(
        self,
        learner: Learner,
        steps: int,
        *,
        evaluations: int = 5,
        checkpoint: Path | str | None = None,
        checkpoint_seconds: float = 30.0,
        on_progress: Callable[[int, int], None] | None = None,
        on_evaluation: Callable[[History], None] | None = None,
        start: History | None = None,
    ) -> History:
        """Update `learner` until `steps` are spent, continuing from `checkpoint` if it exists.

        It is evaluated before training and then `evaluations` times, evenly; with 0, only at the
        end. `on_progress(step, steps)` takes the place of the progress bar. Training stops early
        when every seed has diverged. `start` is what a model that is already trained has spent.
        """
        path = None if checkpoint is None else Path(checkpoint)
        saved = _last_good_state(path) if path else None
        resuming, history = saved is not None, start or History.empty(len(self.seeds))
        if path and saved:
            history = self._restore(path, saved, learner)
        if self._rank:
            while history.step < steps:
                history.step += learner.update(history.step).steps
            return history

        def evaluate() -> None:
            started = time.perf_counter()
            with self._keeping_global_rngs():
                scores = learner.evaluate()
            history.add_evaluation(scores, time.perf_counter() - started)
            if on_evaluation:
                on_evaluation(history)

        with ExitStack() as stack:
            show = on_progress or partial(stack.enter_context(Bars()).show, "training")
            show(history.step, steps)
            if (evaluations or not steps) and not resuming:
                evaluate()
            elif history.step >= steps:
                # The scores are on record, but the learner's `outputs` were not saved.
                with self._keeping_global_rngs():
                    learner.evaluate()
            shown = time.perf_counter()
            save_at = shown + checkpoint_seconds
            while history.step < steps and not all(history.failures):
                before, started, used = history.step, time.perf_counter(), time.process_time()
                update = learner.update(before)
                history.add_update(
                    update, time.perf_counter() - started, time.process_time() - used
                )
                finished = history.step >= steps
                if finished or history.step * evaluations // steps > before * evaluations // steps:
                    evaluate()
                now = time.perf_counter()
                pausing = pause.is_set()
                if path and (finished or pausing or now >= save_at):
                    self._save(path, learner, history, finished)
                    rest = (time.perf_counter() - now) / _MOST_TIME_SPENT_SAVING
                    save_at = now + (checkpoint_seconds and max(checkpoint_seconds, rest))
                if pausing:
                    raise Paused
                if finished or now - shown >= _PROGRESS_SECONDS:
                    show(min(history.step, steps), steps)
                    shown = now
        return history

    def _save(self, path: Path, learner: Learner, history: History, last: bool) -> None:
        state = {
            "seeds": self.seeds,
            "history": history.state_dict(),
            "rngs": [rng.bit_generator.state for rng in self.rngs],
            "global_rngs": self._global_rng_state(),
            "parts": {name: part.state_dict() for name, part in learner.parts().items()},
        }
        _previous(path).unlink(missing_ok=True)  # Never more than two on the disk.
        save_checkpoint(path, state, backup=None if last else _previous(path))

    def _restore(self, path: Path, state: dict[str, Any], learner: Learner) -> History:
        if state["seeds"] != self.seeds:
            raise UsageError(f"{path} holds seeds {state['seeds']}, not {self.seeds}.")
        for name, part in learner.parts().items():
            part.load_state_dict(state["parts"][name])
        for rng, saved in zip(self.rngs, state["rngs"], strict=True):
            rng.bit_generator.state = saved
        self._set_global_rng_state(state["global_rngs"])
        # A checkpoint from before processor time was counted leaves the total unknown.
        return History(**{"train_core_seconds": math.nan, **state["history"]})

    def _global_rng_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {
            "python": random.getstate(),
            "numpy": np.random.get_state(),
            "torch": torch.get_rng_state(),
        }
        if self.device.type != "cpu":
            state["device"] = torch.get_device_module(self.device).get_rng_state(self.device)
        return state

    def _set_global_rng_state(self, state: dict[str, Any]) -> None:
        random.setstate(state["python"])
        np.random.set_state(state["numpy"])
        torch.set_rng_state(state["torch"])
        if self.device.type != "cpu" and "device" in state:
            torch.get_device_module(self.device).set_rng_state(state["device"], self.device)

    @contextmanager
    def _keeping_global_rngs(self) -> Iterator[None]:
        state = self._global_rng_state()
        try:
            yield
        finally:
            self._set_global_rng_state(state)


def _previous(path: Path) -> Path:
    return path.with_suffix(f".previous{path.suffix}")


def _last_good_state(path: Path) -> dict[str, Any] | None:
    """During training, the checkpoint before the latest is kept in case that one is damaged."""
    if not path.exists():
        return None
    try:
        return load_checkpoint(path)
    except DamagedFileError:
        if not _previous(path).exists():
            raise
    print(f"warning: {path} is damaged. Going on from the one before.", file=sys.stderr)
    return load_checkpoint(_previous(path))


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
