"""The track's shifts, methods and candidate settings, as data. It does not import torch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from transferbench import Experiment, Headroom, Preset, Stage, Track


class Checkpoint(NamedTuple):
    """`group` names its leaderboard, and `methods` are the built-in ones that can adapt it."""

    group: str
    methods: tuple[str, ...]
    settings: Mapping[str, Any]


class TrackShift(NamedTuple):
    """Shifts with one `corpus` never choose each other's settings."""

    checkpoint: Checkpoint
    corpus: str
    summary: str


class Candidates(NamedTuple):
    """The values that are tried for one setting of a method. The first, 0, adapts nothing."""

    setting: str
    values: tuple[float, ...]


TRIALS = 4
CANDIDATES = {
    "ttt": Candidates("step_sizes", (0, 1e-5, 1e-4, 1e-3)),
    "restore": Candidates("typo_odds", (0, 1e-6, 1e-5, 1e-4)),
    "tent": Candidates("step_sizes", (0, 1e-4, 3e-4, 1e-3)),
    "sar": Candidates("step_sizes", (0, 1e-3, 1e-2, 1e-1)),
    "t3a": Candidates("supports", (0, 5, 20, 100)),
    "lame": Candidates("nearest_neighbours", (0, 1, 3, 5)),
    "prior": Candidates("strength", (0, 0.25, 0.5, 1)),
    "self-training": Candidates("step_size", (0, 1e-5, 3e-5, 1e-4)),
    "mlm-vector": Candidates("scale", (0, 0.25, 0.5, 1)),
    "dynamic": Candidates("step_sizes", (0, 3e-5, 1e-4, 3e-4)),
    "ttt-nn": Candidates("step_size", (0, 1e-5, 3e-5, 1e-4)),
    "pool-tuned": Candidates("step_size", (0, 3e-5, 1e-4, 3e-4)),
    "auto": Candidates("sensitivity", (0, 0.5, 1, 2)),
}

_ANY = ("source", "target-tuned", "auto")
_ENCODERS = (*_ANY, "ttt", "restore", "tent", "sar", "self-training", "mlm-vector")
_CLASSES = (*_ENCODERS, "t3a", "lame", "prior", "commonest")
_SENTIMENT = Checkpoint(
    "classes and entities",
    _CLASSES,
    {
        "model": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "parent": "distilbert/distilbert-base-uncased",
    },
)
_ENTITIES = Checkpoint(
    "classes and entities",
    _CLASSES,
    {"model": "dslim/bert-base-NER", "parent": "google-bert/bert-base-cased"},
)
_QUESTIONS = Checkpoint(
    "questions",
    _ENCODERS,
    {
        "model": "distilbert/distilbert-base-cased-distilled-squad",
        "parent": "distilbert/distilbert-base-cased",
        "max_length": 384,
    },
)
_LANGUAGE = Checkpoint(
    "language models",
    (*_ANY, "dynamic", "ttt-nn", "pool-tuned"),
    {"model": "distilbert/distilgpt2"},
)
SHIFTS = {
    "imdb": TrackShift(_SENTIMENT, "imdb", "SST-2 to IMDb's reviews"),
    "clothing": TrackShift(_SENTIMENT, "clothing", "SST-2 to clothing reviews, nine in ten good"),
    "imdb-skewed": TrackShift(_SENTIMENT, "imdb", "SST-2 to IMDb's reviews, nine in ten bad"),
    "misspelt": TrackShift(_SENTIMENT, "movies", "SST-2 to misspelt film reviews"),
    "lowercased": TrackShift(_ENTITIES, "conll2003", "CoNLL-2003 to the same news in lower case"),
    "crossner": TrackShift(_ENTITIES, "crossner", "CoNLL-2003 to CrossNER's articles"),
    "reddit": TrackShift(_QUESTIONS, "reddit", "SQuAD to questions on Reddit's posts"),
    "gsm8k": TrackShift(_LANGUAGE, "gsm8k", "distilgpt2 on solved sums"),
    "pubmedqa": TrackShift(_LANGUAGE, "pubmedqa", "distilgpt2 on medical abstracts"),
    "letters": TrackShift(_LANGUAGE, "pceec2", "distilgpt2 on old letters"),
}

_ORDERS = 3
_RECIPES = {"diagnosed": 0, "tent.online": True, "ttt.maskings": 1}
_SMOKE = {"test_size": 4, "train_size": 4, "validation_size": 4}


def experiment_name(shift: str) -> str:
    return f"text-{shift}"


def _experiment(shift: str) -> Experiment:
    """Only `standard` and `paper` score the test part."""
    checkpoint, _, summary = SHIFTS[shift]

    def preset(part: str, seeds: int, **sizes: int) -> Preset:
        settings = {**_RECIPES, "part": part, **sizes}
        return Preset(steps=1, seeds=seeds, evaluations=0, settings=settings)

    return Experiment(
        name=experiment_name(shift),
        summary=f"The text track: {summary}.",
        task="text-shift",
        methods=checkpoint.methods,
        presets={
            "smoke": preset("development", 1, **_SMOKE),
            "quick": preset("development", 1),
            "standard": preset("test", _ORDERS),
            "paper": preset("test", _ORDERS),
        },
        settings={"shift": shift, **checkpoint.settings},
    )


EXPERIMENTS = tuple(map(_experiment, SHIFTS))


def text_track(chosen: Mapping[str, float]) -> Track:
    """`chosen` has each shift's settings, as `EXPERIMENT/METHOD.KEY`."""
    methods = (method for shift in SHIFTS.values() for method in shift.checkpoint.methods)
    return Track(
        name="text",
        version=1,
        summary="four public checkpoints, which adapt at test time to ten shifts of text",
        seeds=_ORDERS,
        stages=tuple(
            Stage(
                suite="nlp",
                experiment=experiment_name(name),
                steps=1,
                group=shift.checkpoint.group,
            )
            for name, shift in SHIFTS.items()
        ),
        methods=tuple(dict.fromkeys(methods)),
        headroom=(Headroom(told="target-tuned", unaware="source"),),
        trials=0,
        tuned=chosen,
    )
