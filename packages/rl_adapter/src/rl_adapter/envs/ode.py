"""The paper's ODE: steer x to zero, where the context gives the coefficients of a polynomial.

With z = gain · (a₀ + i·a₁), a step adds 0.01 · Re Σⱼ cⱼ z^(j+1) to x. The paper omits the gain. Its
code has 100 in one dimension and 10 in two, which is 100^(1/n), and we use that for any n.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from rl_adapter.task import Contexts, ContextTask, linear_axis
from transferbench import setting
from transferbench.control import Outcome, Simulator
from transferbench.control.canvas import BLACK, BLUE, GREY, ORANGE, Canvas
from transferbench.control.simulator import Array

_TIME_STEP = 0.01
_STATE_LIMIT = 20.0
_BAND_EDGES = np.array([0.05, 0.1, 0.2, 0.5, 2.0])
_BAND_REWARDS = np.array([1, 1 / 2, 1 / 3, 1 / 4, 1 / 20, 0])
_STARTS = (1.0, 0.5, -0.5, -1.0)
UNIT_CONTEXTS_2D = ((1, 1), (1, 0), (1, -1), (-1, 1), (-1, 0), (-1, -1), (0, 1), (0, -1))


@dataclass(frozen=True, kw_only=True)
class ODE(ContextTask):
    """Settings left as `None` take the paper's values for `dimensions`."""

    dimensions: int = setting(1, at_least=1, at_most=100)
    gain: float | None = setting(None, above=0)
    train_contexts: Contexts | None = None  # type: ignore[assignment]
    test_axes: tuple[tuple[float, ...], ...] | None = None  # type: ignore[assignment]
    divisor: tuple[float, ...] | None = None  # type: ignore[assignment]

    observation_size = 1
    action_size = 2
    visits = len(_STARTS)
    deterministic = True

    def __post_init__(self) -> None:
        self.check_bounds()
        for name, value in _defaults(self.dimensions).items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)
        super().__post_init__()

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(f"c{power}" for power in range(self.dimensions))

    def simulator(self, count: int) -> Simulator:
        assert self.gain is not None
        return ODESimulator(count, self.dimensions, self.gain)


def _defaults(dimensions: int) -> dict[str, Any]:
    if dimensions == 1:
        contexts, axes = [(-5.0,), (-1.0,), (1.0,), (5.0,)], [linear_axis(-10, 10, 201)]
    else:
        units = np.concatenate([np.eye(dimensions), -np.eye(dimensions)])
        units = np.array(UNIT_CONTEXTS_2D, dtype=float) if dimensions == 2 else units
        contexts = [tuple(row) for row in np.concatenate([units, 5 * units]).tolist()]
        # A full grid grows exponentially, so only the first four variables vary.
        axis = linear_axis(-10, 10, 21 if dimensions == 2 else 5)
        axes = [axis if index < 4 else (0.0,) for index in range(dimensions)]
    return {
        "gain": 100 ** (1 / dimensions),
        "train_contexts": tuple(contexts),
        "test_axes": tuple(axes),
        "divisor": (5.0,) * dimensions,
    }


class ODESimulator(Simulator):
    def __init__(self, count: int, dimensions: int, gain: float) -> None:
        self.x = np.zeros(count)
        self.coefficients = np.zeros((count, dimensions))
        self._gain = gain
        self._starts = _STARTS[::-1] if dimensions == 2 else _STARTS  # As in the authors' code.

    def set_contexts(self, ids: Array, contexts: Array) -> None:
        self.coefficients[ids] = contexts

    def reset(self, ids: Array, rng: Generator) -> Array:
        return self.place(ids, np.ones((len(ids), 1)))

    def reset_for_training(self, ids: Array, rng: Generator, visits: Array) -> Array:
        return self.place(ids, np.take(self._starts, visits)[:, None])

    def step(self, ids: Array, actions: Array) -> Outcome:
        actions = actions.astype(float)
        z = self._gain * (actions[:, :1] + 1j * actions[:, 1:])
        powers = np.arange(1, self.coefficients.shape[1] + 1)
        rate = (self.coefficients[ids] * (z**powers).real).sum(axis=1)
        x = self.x[ids] = np.clip(self.x[ids] + _TIME_STEP * rate, -_STATE_LIMIT, _STATE_LIMIT)
        rewards = _BAND_REWARDS[np.searchsorted(_BAND_EDGES, np.abs(x), side="right")]
        return Outcome.of(x[:, None], rewards)

    def place(self, ids: Array, states: Array) -> Array:
        self.x[ids] = states[:, 0]
        return self.x[ids, None]

    def picture(self) -> Array:
        """x on a line, with a tick at each edge of a band of reward. The best band is orange.

        The line is scaled by arcsinh, so that both that narrow band and the limits can be seen.
        """
        x, limit, *edges = np.arcsinh(10 * np.array([self.x[0], _STATE_LIMIT, *_BAND_EDGES]))
        canvas = Canvas(1.1 * limit, width=480, height=96)
        canvas.box((0, 0), (edges[0], 24 * canvas.pixel), ORANGE)
        for place in np.outer((-1, 1), edges[1:]).flat:
            canvas.box((place, 0), (canvas.pixel, 24 * canvas.pixel), GREY)
        canvas.box((0, 0), (limit, canvas.pixel), BLACK)
        canvas.disc((x, 0), 8 * canvas.pixel, BLUE)
        return canvas.image
