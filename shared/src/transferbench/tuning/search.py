"""Proposes a method's next trials from its finished ones, with Optuna's TPE sampler.

Nothing is kept between rounds. A round's proposals follow from the scores so far, and those are in
the trials' run folders, so repeating the command retraces the search and trains only what is new.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from transferbench.settings import Range, Search

_RANDOM_TRIALS = 8  # Fewer scores than these tell the sampler too little about the space.
_MOST_REPEATS = 200  # After so many proposals that were all tried before, the space is used up.


@dataclass(frozen=True)
class Trial:
    """One choice of the searched `settings`, with the mean `value` of `metric` on `split`.

    `score` is that mean on the task's scale, where higher is better. A trial with an `error` has
    the lowest score that there is, so that a setting under which one seed diverges cannot win.
    """

    settings: dict[str, Any]
    score: float = -math.inf
    split: str = ""
    metric: str = ""
    value: float | None = None
    error: str | None = None


def propose(
    space: Mapping[str, Search], finished: Sequence[Trial], count: int, seed: int
) -> list[dict[str, Any]]:
    """Up to `count` choices of settings, none of which has been tried."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    distributions = {name: _distribution(search) for name, search in sorted(space.items())}
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial in finished:
        # The first trial has the method's present settings, which may lie outside the space.
        if all(_holds(space[name], value) for name, value in trial.settings.items()):
            point = {name: _encoded(space[name], value) for name, value in trial.settings.items()}
            study.add_trial(
                optuna.create_trial(params=point, distributions=distributions, value=trial.score)
            )
    tried = [trial.settings for trial in finished]
    proposals: list[dict[str, Any]] = []
    for _ in range(count + _MOST_REPEATS):
        if len(proposals) == count:
            break
        point = study.ask(distributions).params
        settings = {name: _decoded(search, point[name]) for name, search in space.items()}
        if settings in (*tried, *proposals):
            # TPE would go on proposing its favourite, so the rest of this round is random.
            study.sampler = optuna.samplers.RandomSampler(seed=seed + len(study.trials))
        else:
            proposals.append(settings)
    return proposals


def _is_whole(search: Range) -> bool:
    return isinstance(search.low, int) and isinstance(search.high, int)


def _distribution(search: Search) -> BaseDistribution:
    if not isinstance(search, Range):
        # Optuna takes only plain values as choices, and a setting may be a list of layer sizes.
        return CategoricalDistribution(range(len(search)))
    if _is_whole(search):
        return IntDistribution(int(search.low), int(search.high), log=search.log)
    return FloatDistribution(search.low, search.high, log=search.log)


def _holds(search: Search, value: Any) -> bool:
    if not isinstance(search, Range):
        return value in search
    return value is not None and search.low <= value <= search.high


def _encoded(search: Search, value: Any) -> Any:
    return value if isinstance(search, Range) else list(search).index(value)


def _decoded(search: Search, drawn: Any) -> Any:
    if not isinstance(search, Range):
        return search[drawn]
    if _is_whole(search):
        return drawn
    # Three digits are finer than any score can tell apart, and keep best.yaml readable.
    return float(min(max(float(f"{drawn:.3g}"), search.low), search.high))
