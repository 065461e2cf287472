"""The acting protocol: what an agent is shown at each step, and what it must answer."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from transferbench.control.simulator import Array


class View(NamedTuple):
    """All that an agent may know, with a row for each lane. A lane plays one trial at a time.

    `context` has no columns unless the agent is told it. It stays the same object until some
    lane's context changes. `last_action` and `last_reward` are zeros when a trial begins, and carry
    over from one of its episodes to the next. `episode` and `step` count from zero. The arrays
    are overwritten by the next step, so copy what you keep.
    """

    observation: Array
    context: Array
    last_action: Array
    last_reward: Array
    episode: Array
    step: Array

    @property
    def new_trial(self) -> Array:
        return (self.step == 0) & (self.episode == 0)

    @property
    def after_reset(self) -> Array:
        """Whether the last action ended an earlier episode of the same trial."""
        return (self.step == 0) & (self.episode > 0)


class Agent(ABC):
    """Acts in many lanes at once. With stacked seeds, each has an equal run of consecutive lanes.

    Whatever it does to adapt, be it remembering or taking gradient steps, it does within `act`.
    """

    def start(self, repeats: int = 1) -> None:  # noqa: B027
        """A new batch of trials follows, in which each `repeats` lanes in a row share a context."""

    @abstractmethod
    def act(self, view: View) -> Array:
        """Actions `[lanes, size]` on a scale of ±1. Discrete ones are one-hot, or `[lanes]`.

        Lanes whose trials are over stay in the view, and their actions are ignored.
        """

    def forget(self) -> None:  # noqa: B027
        """Clear what every lane has learned in its trial so far."""

    def guess(self) -> Array | None:
        """Its estimate, as of the last `act`, of the context that it would have been told."""
        return None
