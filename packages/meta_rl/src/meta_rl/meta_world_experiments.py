"""The experiments on Meta-World, whose steps cost several times those of the other robots."""

from typing import Any

from transferbench import Experiment, Preset

_FRUGAL: dict[str, Any] = {"trials": 10, "minibatches": 5, "lr": 2e-3, "initial_log_std": -0.5}
# Those of RL² in Meta-World+, as far as this suite's RL² has them.
_PAPER = {"trials": 20, "hidden_size": 256, "lr": 5e-4, "epochs": 10, "test_trials": 50}


def _experiment(name: str, summary: str, standard_steps: int, paper_steps: int) -> Experiment:
    smoke = {"trials": 2, "horizon": 10, "test_trials": 2}
    quick = {**_FRUGAL, "horizon": 150, "gamma": 0.97, "gae_lambda": 0.9, "test_trials": 10}
    return Experiment(
        name=name,
        summary=summary,
        task=name,
        methods=("ppo", "rl2"),
        presets={
            "smoke": Preset(steps=80, seeds=1, evaluations=1, settings=smoke),
            "quick": Preset(steps=120_000, seeds=3, evaluations=4, settings=quick),
            "standard": Preset(steps=standard_steps, seeds=5, evaluations=5, settings=_FRUGAL),
            "paper": Preset(steps=paper_steps, seeds=5, evaluations=10, settings=_PAPER),
        },
    )


EXPERIMENTS = (
    _experiment(
        "metaworld-ml1",
        "A robot arm learns one skill for hidden goals; shifted has new goals. Needs Meta-World.",
        1_000_000,
        2_000_000,
    ),
    _experiment(
        "metaworld-ml10",
        "A robot arm learns ten skills; shifted has five others. Needs Meta-World.",
        2_000_000,
        20_000_000,
    ),
)
