"""The experiments of Beukman et al. (2023). Each summary ends with its section of that paper."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from rl_adapter.envs.ode import UNIT_CONTEXTS_2D
from rl_adapter.presets import presets
from rl_adapter.task import linear_axis
from transferbench import Experiment
from transferbench.registry import Variants

_FIVE = ("unaware", "concat", "cgate", "flap", "adapter")
_AWARE = ("concat", "cgate", "adapter")
_MAIN = ("unaware", "concat", "adapter")
_PAIR = ("concat", "adapter")
_ADAPTER = ("adapter",)
_ABLATIONS = ("cgate", "cgate-every-layer", "adapter-no-hnet", "adapter-no-hnet-skip", "adapter")

_DISTRACTORS = (0, 1, 20, 100)
_POLE_MASSES = (
    *(0.005, 0.006, 0.007, 0.008, 0.01, 0.012, 0.016, 0.02, 0.027, 0.03, 0.04, 0.05, 0.06, 0.07),
    *(0.09, 0.11, 0.14, 0.17, 0.21, 0.25, 0.31, 0.38, 0.47, 0.58, 0.71, 0.88, 1.08, 1.32, 1.63, 2),
)
_TRAINING_SETS = {
    "±0.1": (-0.1, 0.1),
    "±0.1 ±1": (-1, -0.1, 0.1, 1),
    "1 5": (1, 5),
    "±5": (-5, 5),
    "±4 ±5": (-5, -4, 4, 5),
    "±7.5": (-7.5, 7.5),
    "±0.1 ±7.5": (-7.5, -0.1, 0.1, 7.5),
    "±1 ±5": (-5, -1, 1, 5),
}


def _experiment(
    name: str,
    summary: str,
    task: str,
    methods: tuple[str, ...],
    *,
    steps: int = 300_000,
    interval: int = 100_000,
    quick_methods: tuple[str, ...] = (),
    variants: Variants | None = None,
    **settings: Any,
) -> Experiment:
    return Experiment(
        name=name,
        summary=summary,
        task=task,
        methods=methods,
        presets=presets(task, steps, interval, quick_methods),
        settings=settings,
        variants=variants or {"": {}},
    )


def _grid(**axes: Iterable[Any]) -> Variants:
    """A variant for each combination of values, named `key=value`."""
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    return {" ".join(f"{key}={value}" for key, value in point.items()): point for point in points}


_MATCHED_DISTRACTORS = {
    f"mean={mean} distractors={count}": {
        "train_distractor_mean": mean,
        "test_distractor_mean": mean,
        "distractors": count,
    }
    for mean, count in product((0, 1), _DISTRACTORS)
}

EXPERIMENTS = (
    _experiment(
        "ode-1d",
        "Steer x to zero when the context sets the action's sign and gain (§7.1).",
        "ode",
        _FIVE,
        quick_methods=_MAIN,
    ),
    _experiment(
        "ode-2d",
        "The same with a linear and a quadratic coefficient (§7.1, F.2).",
        "ode",
        _FIVE,
        interval=50_000,
        quick_methods=_PAIR,
        dimensions=2,
    ),
    _experiment(
        "cartpole",
        "Balance poles of unseen lengths (§B.2).",
        "cartpole",
        _FIVE,
        steps=900_000,
        quick_methods=_MAIN,
    ),
    _experiment(
        "cartpole-distractors",
        "CartPole with context entries that are 1 in training and 0 in testing (§7.2).",
        "cartpole",
        _AWARE,
        steps=900_000,
        variants=_grid(distractors=_DISTRACTORS),
    ),
    _experiment("ant", "Walk at unseen body densities (§B.3).", "ant", _MAIN, steps=1_000_000),
    _experiment(
        "ant-distractors",
        "Ant with context entries that are 1 in training and 0 in testing (§7.3).",
        "ant",
        _AWARE,
        steps=1_000_000,
        variants=_grid(distractors=_DISTRACTORS),
    ),
    _experiment(
        "ode-distractors",
        "ode-1d with context entries that are 1 in training and 0 in testing (§F.5).",
        "ode",
        _AWARE,
        variants=_grid(distractors=_DISTRACTORS),
    ),
    *(
        _experiment(
            f"{task}-gaussian-distractors",
            "Random context entries whose mean moves from 1 to 0 at test time (§7.2, F.6.1).",
            task,
            _AWARE,
            variants=_grid(distractors=_DISTRACTORS),
            gaussian_distractors=True,
        )
        for task in ("ode", "cartpole")
    ),
    *(
        _experiment(
            f"{task}-matched-distractors",
            "Random context entries with the same mean in training and testing (§F.6.2).",
            task,
            _AWARE,
            variants=_MATCHED_DISTRACTORS,
            gaussian_distractors=True,
        )
        for task in ("ode", "cartpole")
    ),
    _experiment(
        "ode-one-sign",
        "ode-1d with positive contexts only, which one policy can nearly serve (§B.1).",
        "ode",
        _MAIN,
        steps=1_000_000,
        train_contexts=(1, 5),
        test_axes=(linear_axis(0, 10, 101),),
    ),
    _experiment(
        "ode-extrapolation",
        "A longer ode-1d, to be read on the interpolation and extrapolation splits (§F.1).",
        "ode",
        _FIVE,
        steps=500_000,
    ),
    _experiment(
        "ode-unseen",
        "ode-1d, to be read on the shifted split, which leaves out the training contexts (§F.4).",
        "ode",
        _FIVE,
    ),
    _experiment(
        "adapter-size",
        "The sizes of the adapter's hidden layers (§E.1).",
        "ode",
        _ADAPTER,
        variants={"": {}, **_grid(adapter_hidden=([], [8], [16], [64], [256], [32, 32]))},
    ),
    _experiment(
        "adapter-hypernetwork",
        "Chunked hypernetworks against plain ones (§E.2).",
        "ode",
        _ADAPTER,
        variants={
            "": {},
            **_grid(hypernetwork_budget=[3]),
            **_grid(unchunked_hidden=([], [100, 100], [100, 100, 100])),
        },
    ),
    _experiment(
        "adapter-skip",
        "The adapter with and without its skip connection (§E.3).",
        "ode",
        _ADAPTER,
        variants={"": {}, **_grid(skip=[False])},
    ),
    _experiment(
        "adapter-placement",
        "Where in the networks the adapter sits (§E.4).",
        "ode",
        _ADAPTER,
        variants={"": {}, **_grid(placement=("start", "base", "end", "all"))},
    ),
    _experiment(
        "adapter-activations",
        "Whether a ReLU comes before the adapter (§E.5).",
        "ode",
        _ADAPTER,
        variants={
            "": {},
            **_grid(actor_trunk_relu=("always", "log_std")),
            **_grid(critic_trunk_relu=[False]),
        },
    ),
    *(
        _experiment(
            f"ode-{dimensions}d-ablations",
            "More gating, and the adapter without its hypernetwork (§F.3).",
            "ode",
            _ABLATIONS,
            interval=100_000 // dimensions,
            dimensions=dimensions,
        )
        for dimensions in (1, 2)
    ),
    _experiment(
        "cartpole-noise",
        "CartPole with a noisy context, in training and in testing (§G.1).",
        "cartpole",
        _MAIN,
        steps=600_000,
        variants=_grid(train_noise=(0, 0.1, 0.5)),
        extra_test_noise=(0.05, 0.1, 0.2, 0.5, 1),
    ),
    _experiment(
        "ode-divisor",
        "ode-1d with the context scaled badly (§G.2.1).",
        "ode",
        _PAIR,
        variants=_grid(divisor=(0.1, 1, 2, 5, 15)),
    ),
    _experiment(
        "cartpole-mass",
        "Train on one light pole, and test on poles up to 200 times as heavy (§G.2.2).",
        "cartpole",
        _MAIN,
        steps=100_000,
        interval=20_000,
        variants={f"mass_divisor={d}": {"divisor": (9.8, 1, d, 0.5, 10)} for d in (0.01, 1)},
        train_contexts=((9.8, 1, 0.01, 0.5, 10),),
        test_axes=((9.8,), (1,), _POLE_MASSES, (0.5,), (10,)),
    ),
    _experiment(
        "ode-training-sets",
        "ode-1d trained on narrow, one-signed and widely spread contexts (§G.3).",
        "ode",
        _PAIR,
        variants={name: {"train_contexts": listed} for name, listed in _TRAINING_SETS.items()},
    ),
    _experiment(
        "ode-overfitting",
        "ode-2d with weak actions and only the unit contexts (§G.3.1).",
        "ode",
        _MAIN,
        interval=50_000,
        dimensions=2,
        gain=1,
        train_contexts=UNIT_CONTEXTS_2D,
    ),
    _experiment(
        "goal-world",
        "Reach one of four distant goals, which an unaware policy has to tour (theorem A.5).",
        "goal-world",
        _MAIN,
        steps=100_000,
        interval=20_000,
    ),
)
