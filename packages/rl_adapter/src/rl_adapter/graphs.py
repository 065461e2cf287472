"""Replays an update as a CUDA graph: small networks otherwise spend their time on launches."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

from rl_adapter.agent import Batch

Metrics = dict[str, Tensor]

_CALLS_BEFORE_CAPTURE = 3  # They create the optimisers' state, and finish any compiling.


class Graphed:
    """`learn(batch, with_actor)`, with a graph for each kind of call and shape of batch."""

    def __init__(self, learn: Callable[[Batch, bool], Metrics]) -> None:
        self._learn, self._stream = learn, torch.cuda.Stream()
        self._calls: Counter[object] = Counter()
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, Batch, Metrics]] = {}

    def __call__(self, batch: Batch, with_actor: bool) -> Metrics:
        kind = (with_actor, batch.action.shape)
        self._calls[kind] += 1
        if self._calls[kind] <= _CALLS_BEFORE_CAPTURE:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                metrics = self._learn(batch, with_actor)
            torch.cuda.current_stream().wait_stream(self._stream)
            return metrics
        if kind not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), Batch(*(part.clone() for part in batch))
            with torch.cuda.graph(graph, stream=self._stream):
                self._graphs[kind] = graph, inputs, self._learn(inputs, with_actor)
        graph, inputs, metrics = self._graphs[kind]
        torch._foreach_copy_(list(inputs), list(batch))
        graph.replay()
        return metrics
