"""The suite's experiments, as data: each shift, then its grid of methods and its sweeps."""

from typing import Any, NamedTuple

from nlp_ttt.track import shifts as text_track
from transferbench import Experiment, Preset
from transferbench.registry import PresetName, Variants

_PLAIN = ("finetune", "ttt")
_THESIS = (*_PLAIN, "joint", "joint-ttt", "aligned", "aligned-ttt")
_GRID = (*_THESIS, "meta", "meta-ttt", "domain-tuned")
_QUICK = (*_PLAIN, "aligned", "aligned-ttt")

_SMALL = {"model": "google/bert_uncased_L-2_H-128_A-2", "lr": 3e-4}
_SMOKE = {"maskings": 1, "diagnosed": 4, "train_size": 64, "validation_size": 16, "test_size": 16}
_SUBSETS = {"train_size": 12_800, "validation_size": 500, "test_size": 1000}


class _Shift(NamedTuple):
    """Budgets are in batches of 32: for the small BERT, and BERT-Base at `standard` and `paper`."""

    task: str
    summary: str
    steps: tuple[int, int, int]
    settings: dict[str, Any]


_SHIFTS = {
    "stsb-news": _Shift(
        "stsb",
        "Sentence similarity, trained on STS-B's headlines and shifted to its MSRpar pairs.",
        (315, 189, 189),
        {},
    ),
    "stsb-captions": _Shift(
        "stsb",
        "Sentence similarity, from STS-B's image captions to its video captions.",
        (160, 96, 96),
        {"source_domain": ("images",), "shifted_domain": "MSRvid"},
    ),
    "sst2-imdb": _Shift(
        "sst2-imdb", "Sentiment, from SST-2's snippets to IMDb's reviews.", (800, 400, 6222), {}
    ),
    "conll-wnut": _Shift(
        "conll-wnut",
        "Untyped entity spans, from CoNLL-2003's news to tweets.",
        (800, 400, 1317),
        {},
    ),
    "amazon": _Shift(
        "amazon",
        "Stars, from clothing reviews to movies and to music: stand-ins for the thesis's data.",
        (376, 188, 752),
        {},
    ),
    "pos": _Shift(
        "pos",
        "Coarse parts of speech, from the English Web Treebank to tweets and to old letters.",
        (784, 392, 1176),
        {},
    ),
}


def _presets(steps: tuple[int, int, int], small: bool, main: bool) -> dict[PresetName, Preset]:
    small_steps, standard_steps, paper_steps = steps
    standard = {**_SUBSETS, "maskings": 2, **(_SMALL if small else {})}
    return {
        "smoke": Preset(steps=4, seeds=1, evaluations=1, settings={**_SMALL, **_SMOKE}),
        "quick": Preset(
            steps=small_steps,
            seeds=3,
            methods=_QUICK if main else (),
            settings={**_SUBSETS, **_SMALL, "maskings": 2},
        ),
        "standard": Preset(
            steps=small_steps if small else standard_steps,
            seeds=3,
            evaluations=0,
            methods=_PLAIN if main else (),
            settings=standard,
        ),
        "paper": Preset(steps=paper_steps, seeds=5, evaluations=3),
    }


def _on(
    shift: str,
    suffix: str = "",
    summary: str = "",
    methods: tuple[str, ...] = _THESIS,
    variants: Variants | None = None,
) -> Experiment:
    """A shift's main experiment or, with `suffix`, one that takes the small BERT at `standard`."""
    spec = _SHIFTS[shift]
    return Experiment(
        name=f"{shift}-{suffix}" if suffix else shift,
        summary=summary or spec.summary,
        task=spec.task,
        methods=methods,
        presets=_presets(spec.steps, small=bool(suffix), main=not suffix),
        settings=spec.settings,
        variants=variants or {"": {}},
    )


def _each(key: str, *values: Any) -> dict[str, dict[str, Any]]:
    return {f"{key}={value}": {key: value} for value in values}


_TEST_TIME = {
    "": {},
    **_each("test_steps", 3, 10),
    **_each("weights", "norms"),
    **_each("retrieval", "bm25", "embedding", "random"),
    "gated": {"adapted_shares": (0.1, 0.25, 0.5)},
    **_each("arrival", 32),
    **{
        f"no reset, {order}": {"reset": False, "order": order}
        for order in ("shuffled", "by-label", "mixed")
    },
}

_IDEAS = ("ttt", "agreement", "averaged")
_DEVELOPMENT = {
    "forums": ("similarity, from STS-B's headlines to its forum pairs", "stsb-news", _IDEAS),
    "clothing": ("sentiment, from SST-2 to clothing reviews", "sst2-imdb", (*_IDEAS, "tent")),
    "misspelt": ("parts of speech, from web text to misspelt web text", "pos", (*_IDEAS, "tent")),
}


def _developing(shift: str) -> Experiment:
    """It takes the budget of the reported shift that has the same source."""
    summary, like, methods = _DEVELOPMENT[shift]
    return Experiment(
        name=f"dev-{shift}",
        summary=f"A shift to try ideas on: {summary}.",
        task="development",
        methods=methods,
        presets=_presets(_SHIFTS[like].steps, small=True, main=False),
        settings={"shift": shift, "diagnosed": 0},
    )


def _untrained(
    name: str,
    task: str,
    summary: str,
    methods: tuple[str, ...],
    sizes: tuple[int, int],
    **settings: Any,
) -> Experiment:
    """A public checkpoint as it comes. `sizes` are a test set's at `quick` and at `standard`."""

    def preset(size: int | None) -> Preset:
        subsets = {"validation_size": size, "test_size": size}
        return Preset(steps=1, seeds=1, evaluations=0, settings=subsets)

    quick, standard = map(preset, sizes)
    return Experiment(
        name=name,
        summary=summary,
        task=task,
        methods=methods,
        presets={"smoke": preset(4), "quick": quick, "standard": standard, "paper": preset(None)},
        settings=settings,
    )


_UNTRAINED = (
    _untrained(
        "conll-crossner",
        "conll-crossner",
        "Typed entities by a CoNLL-2003 model, in articles on science, music and AI.",
        ("source",),
        (200, 1000),
    ),
    _untrained(
        "squadshifts",
        "squadshifts",
        "Extractive questions by a SQuAD model, on Reddit, Amazon reviews and new Wikipedia.",
        ("source",),
        (200, 1000),
    ),
    *(
        _untrained(
            name,
            "language",
            f"A causal language model on {text}.",
            ("source",),
            (40, 200),
            corpus=corpus,
        )
        for name, corpus, text in (
            ("gsm8k", "gsm8k", "GSM8K's solved arithmetic problems"),
            ("pubmedqa", "pubmedqa", "PubMedQA's medical abstracts"),
            ("letters", "pceec2", "English letters of 1523 to 1680"),
        )
    ),
)

CUSTOM = Experiment(
    name="custom",
    summary="Your own files: --train is the source domain, and each --test a shifted one.",
    task="custom",
    methods=_PLAIN,
    presets={
        "smoke": Preset(steps=4, seeds=1, evaluations=1, settings={**_SMALL, "maskings": 1}),
        "quick": Preset(steps=300, seeds=3, settings={**_SMALL, "maskings": 2}),
        "standard": Preset(steps=400, seeds=3, evaluations=0, settings={"maskings": 2}),
        "paper": Preset(steps=1200, seeds=5, evaluations=3),
    },
)
SAMPLE = Experiment(
    name="sample",
    summary="Built-in, model-labelled sentence pairs. They test the code, and are no benchmark "
    "result.",
    task="sample",
    methods=_THESIS,
    presets=_presets((40, 20, 20), small=False, main=True),
)

EXPERIMENTS = (
    *map(_on, _SHIFTS),
    *_UNTRAINED,
    CUSTOM,
    SAMPLE,
    Experiment(
        name="stsb-held-out",
        summary="A head that adapts to its input, trained on three of STS-B's sources.",
        task="stsb",
        methods=("finetune", "adapter"),
        presets=_presets((625, 375, 375), small=True, main=False),
        settings={"source_domain": ("headlines", "images", "MSRvid")},
    ),
    *(
        _on(
            shift,
            "grid",
            f"Every objective on {shift}, with and without test-time training.",
            _GRID if spec.task == "stsb" else (*_GRID, "tent"),
        )
        for shift, spec in _SHIFTS.items()
    ),
    *(
        _on(
            shift,
            "joint",
            f"The joint objective's weight on {shift} (tables 3.3 to 3.7).",
            ("joint", "joint-ttt"),
            _each("supervised_weight", 1, 1.25, 1.5, 1.75, 2),
        )
        for shift in ("stsb-news", "sst2-imdb", "conll-wnut", "amazon")
    ),
    *(
        _on(
            shift,
            "test-time",
            f"Steps, retrieval, gating, batches and no reset, on {shift}.",
            ("joint-ttt",),
            _TEST_TIME,
        )
        for shift in ("stsb-news", "sst2-imdb")
    ),
    *map(_developing, _DEVELOPMENT),
    *text_track.EXPERIMENTS,
)
