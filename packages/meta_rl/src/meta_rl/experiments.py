"""The suite's experiments, as data: the main ones, then those of the thesis's chapter 4."""

from typing import Any

from transferbench import Experiment, Preset
from transferbench.registry import PresetName, Variants

_MAIN = ("ppo", "rl2", "rl2-stacked")
_CELLS = ("rl2", "rl2-stacked")
_IDENTIFIERS = ("rl2", "rl2-embedding", "rl2-sysid", "oracle")

# Small batches and a short credit horizon, shared by all methods. The defaults are the paper's.
_FRUGAL = {
    "trials": 40,
    "minibatches": 4,
    "lr": 2e-3,
    "gamma": 0.97,
    "gae_lambda": 0.9,
    "initial_log_std": -0.5,
}
# Walker must feel a fall coming, and must not count on the episode after it.
_BALANCING = {**_FRUGAL, "trials": 20, "gamma": 0.99, "returns": "episode"}
# Whole trials give the ant too few updates. With more noise, acting would cost it more than staying
# upright pays.
_CRAWLING = {
    **_FRUGAL,
    "trials": 32,
    "rollout_steps": 32,
    "maml.rollout_steps": None,  # It differentiates through whole trials.
    "lr": 1e-3,
    "initial_log_std": -1.2,
}
_SEARCHING = {
    "gamma": 0.97,
    "trials": 128,
    "minibatches": 4,
    "epochs": 3,
    "lr": 3e-3,
    "entropy_weight": 0.01,
}
# For each task: the `standard` budget, the `paper` budget, and the settings outside `paper`.
_SIZES: dict[str, tuple[int, int, dict[str, Any]]] = {
    "cheetah-direction": (5_000_000, 20_000_000, _FRUGAL),
    "cheetah-velocity": (5_000_000, 20_000_000, _FRUGAL),
    "cheetah-ranges": (2_000_000, 20_000_000, _FRUGAL),
    "hopper-params": (2_000_000, 20_000_000, _FRUGAL),
    "hopper-ranges": (2_000_000, 20_000_000, _FRUGAL),
    "walker-params": (2_500_000, 40_000_000, _BALANCING),
    "ant-direction": (2_000_000, 20_000_000, _CRAWLING),
    "ant-goal": (2_000_000, 20_000_000, _CRAWLING),
    "point-goal": (1_000_000, 20_000_000, _SEARCHING),
    "maze": (1_000_000, 20_000_000, _SEARCHING),
}

GUEST_SETTINGS: dict[PresetName, dict[str, Any]] = {
    "smoke": {"trials": 4},
    "quick": {**_FRUGAL, "trials": 8, "lr": 3e-3},
    "standard": {**_FRUGAL, "trials": 8},
}
"""What this suite's methods start from in the experiments of another, whose budgets are smaller."""


def _presets(task: str, steps: int | None) -> dict[PresetName, Preset]:
    standard_steps, paper_steps, frugal = _SIZES[task]
    smoke = {"trials": 4, "horizon": 20, "test_trials": 2}
    hurried = {} if "rollout_steps" in frugal else {"trials": frugal["trials"] // 2, "lr": 3e-3}
    quick = {**frugal, **hurried, "test_trials": 10}
    return {
        "smoke": Preset(steps=320, seeds=1, evaluations=1, settings=smoke),
        "quick": Preset(steps=480_000, seeds=3, evaluations=6, settings=quick),
        "standard": Preset(steps=steps or standard_steps, seeds=5, evaluations=5, settings=frugal),
        "paper": Preset(steps=paper_steps, seeds=5, evaluations=20),
    }


def _experiment(
    name: str,
    summary: str,
    task: str = "",
    methods: tuple[str, ...] = _MAIN,
    variants: Variants | None = None,
    standard_steps: int | None = None,
    **settings: Any,
) -> Experiment:
    return Experiment(
        name=name,
        summary=summary,
        task=task or name,
        methods=methods,
        presets=_presets(task or name, standard_steps),
        settings=settings,
        variants=variants or {"": {}},
    )


def _each(key: str, *values: Any) -> Variants:
    return {f"{key}={value}": {key: value} for value in values}


def _schedule(steps: int, *values: float) -> tuple[tuple[float, int], ...]:
    return tuple((value, steps) for value in values)


_VELOCITIES = {
    "interpolation": _schedule(50, 0, 1, 2, 3),
    "extrapolation-1": _schedule(50, 1, 2, 3, 4),
    "extrapolation-2": _schedule(100, 3, 4),
}
_ALLOCATIONS = {
    "-".join(map(str, units)): {"allocation": units, "hidden_size": sum(units)}
    for units in ((16,) * 4, (32,) * 4, (40, 8, 12, 4), (28, 4, 28, 4), (28, 28, 4, 4))
}
_ABLATIONS = {
    f"hidden_size={size} zeroed_input={name}": {"hidden_size": size, "zeroed_input": name}
    for size in (64, 128)
    for name in ("none", "state", "action", "reward", "done")
}

EXPERIMENTS = (
    _experiment(
        "cheetah-direction",
        "HalfCheetah must find out which way to run; shifted changes power, mass and friction.",
    ),
    _experiment(
        "cheetah-velocity",
        "HalfCheetah must find out how fast to run, up to 3 m/s; shifted asks for 3 to 4.",
    ),
    _experiment(
        "hopper-params",
        "Hopper with random masses, inertias, frictions and damping; shifted goes further.",
    ),
    _experiment(
        "walker-params",
        "Walker2d with random masses, inertias, frictions and damping; shifted goes further.",
    ),
    *(
        _experiment(
            f"{robot}-ranges",
            "Packer's ranges: trained on the default robot (D) or inner ones (R), tested on outer.",
            variants=_each("train_range", "D", "R"),
        )
        for robot in ("cheetah", "hopper")
    ),
    _experiment("point-goal", "A point must search for a goal that pays only when it is close."),
    _experiment("maze", "Search a 5 × 5 maze for a hidden goal; shifted has more walls."),
    _experiment("ant-direction", "Ant must find out which way to run; shifted is up to 45° off."),
    _experiment("ant-goal", "Ant must find a goal within 3 m; shifted goals are 3 to 4 m away."),
    _experiment(
        "hopper-cells",
        "Ordinary against stacked, for each kind of cell.",
        "hopper-params",
        (*_CELLS, "rl2-matched"),
        _each("cell", "rnn", "gru", "lstm"),
    ),
    _experiment(
        "hopper-rates",
        "Ordinary against stacked, at several learning rates.",
        "hopper-params",
        _CELLS,
        _each("lr", 0.0003, 0.001, 0.003),
    ),
    _experiment(
        "hopper-allocations",
        "Units for state, action, reward and done, and blocks that never mix.",
        "hopper-params",
        ("rl2-stacked",),
        {**_ALLOCATIONS, "unmixed": {"recurrence": "blocks"}},
    ),
    *(
        _experiment(
            f"{robot}-layers",
            "Domain randomisation with one hidden layer or two.",
            f"{robot}-params",
            ("ppo",),
            _each("layers", 1, 2),
        )
        for robot in ("hopper", "walker")
    ),
    *(
        _experiment(name, "One input is zeroed.", task, ("rl2-stacked",), _ABLATIONS)
        for name, task in (
            ("hopper-inputs", "hopper-params"),
            ("direction-inputs", "cheetah-direction"),
            ("velocity-inputs", "cheetah-velocity"),
        )
    ),
    _experiment(
        "hopper-episodes",
        "Episodes in a trial, scored by the last.",
        "hopper-params",
        _CELLS,
        _each("episodes", 1, 2, 3, 5),
    ),
    _experiment(
        "velocity-schedules",
        "Plain RNNs, trained on fixed velocities, meet goals that change in mid-episode.",
        "cheetah-velocity",
        _CELLS,
        standard_steps=2_000_000,
        cell="rnn",
        horizon=200,
        schedules=_VELOCITIES,
    ),
    _experiment(
        "direction-schedules",
        "Plain RNNs, trained on fixed directions, meet one that reverses in mid-episode.",
        "cheetah-direction",
        _CELLS,
        standard_steps=2_000_000,
        cell="rnn",
        horizon=200,
        schedules={
            "backward-forward": _schedule(100, -1, 1),
            "forward-backward": _schedule(100, 1, -1),
        },
    ),
    _experiment(
        "velocity-adapter",
        "A policy head that is a Decision Adapter, on fixed and changing velocities.",
        "cheetah-velocity",
        (*_MAIN, "rl2-adapter"),
        standard_steps=2_000_000,
        horizon=200,
        schedules=_VELOCITIES,
    ),
    _experiment(
        "hopper-schedules",
        "Hopper's mass changes in mid-episode.",
        "hopper-params",
        horizon=200,
        schedules={"heavier": _schedule(100, -1, 1), "lighter": _schedule(100, 1, -1)},
    ),
    *(
        _experiment(
            name,
            "Split paths, supervised identification and an oracle.",
            task,
            _IDENTIFIERS,
            standard_steps=2_000_000,
        )
        for name, task in (
            ("velocity-identification", "cheetah-velocity"),
            ("hopper-identification", "hopper-params"),
        )
    ),
)
