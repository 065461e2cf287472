"""Replays a function as a CUDA graph: small networks otherwise spend their time on launches."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

_CALLS_BEFORE_CAPTURE = 3  # They create the optimisers' state, and finish any compiling.


class Graphed:
    """`function`, with a graph for each combination of its tensors' shapes and other arguments.

    What it returns is overwritten by the next call.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._stream = function, torch.cuda.Stream()
        self._calls: Counter[object] = Counter()
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        leaves = tree_leaves(arguments)
        kind = tuple(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        self._calls[kind] += 1
        if self._calls[kind] <= _CALLS_BEFORE_CAPTURE:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._function(*arguments)
            torch.cuda.current_stream().wait_stream(self._stream)
            return result
        if kind not in self._graphs:
            graph, copies = torch.cuda.CUDAGraph(), tree_map_only(Tensor, torch.clone, arguments)
            with torch.cuda.graph(graph, stream=self._stream):
                self._graphs[kind] = graph, _tensors(tree_leaves(copies)), self._function(*copies)
        graph, inputs, result = self._graphs[kind]
        torch._foreach_copy_(inputs, _tensors(leaves))
        graph.replay()
        return result


def _tensors(leaves: list[Any]) -> list[Tensor]:
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]
