"""The environments of CARL (Benjamins et al., 2023), through their own interface for contexts."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from transferbench.control.simulator import Array


# CARL divides infinities whenever it lists its features, since many of them are unbounded.
@np.errstate(invalid="ignore")
def carl_features(env: gymnasium.Env) -> dict[str, Any]:
    """The context features of one of CARL's environments, by name. Any other has none."""
    if not all(map(env.has_wrapper_attr, ("get_context_features", "context_selector"))):
        return {}
    return env.get_wrapper_attr("get_context_features")()


class CarlContexts(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A context gives the features `variables`. CARL fills in its defaults for the others."""

    def __init__(self, env: gymnasium.Env, variables: Sequence[str]) -> None:
        super().__init__(env)
        self._variables = variables

    @np.errstate(invalid="ignore")
    def set_context(self, context: Array) -> None:
        from carl.context.selection import StaticSelector

        env, values = self.env, dict(zip(self._variables, context.tolist(), strict=True))
        env.set_wrapper_attr("contexts", {0: values})
        env.set_wrapper_attr("context_selector", StaticSelector(env.get_wrapper_attr("contexts")))
        # A reset applies a context only if its number has changed. This setter always does.
        env.set_wrapper_attr("context_id", 0)

    @np.errstate(invalid="ignore")
    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if options and "context" in options:
            self.set_context(options["context"])
        return self.env.reset(seed=seed, options=options)
