"""The experiments that are not from Beukman et al.: Gymnasium's pendulum, and the user's."""

from rl_adapter.presets import presets
from transferbench import Experiment

_METHODS = ("unaware", "concat", "adapter")

EXPERIMENTS = (
    Experiment(
        name="pendulum",
        summary="Swing up at unseen gravities, masses and lengths; the motor may be inverted.",
        task="pendulum",
        methods=_METHODS,
        presets=presets("pendulum", 300_000, 50_000, ()),
    ),
    Experiment(
        name="gymnasium",
        summary="Any Gymnasium environment, with a --config that names what varies in it.",
        task="gymnasium",
        methods=_METHODS,
        presets=presets("gymnasium", 1_000_000, 100_000, ()),
    ),
)
