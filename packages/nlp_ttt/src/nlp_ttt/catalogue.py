"""The plugin that registers the `nlp` suite. It imports neither torch nor transformers."""

from argparse import ArgumentParser

from nlp_ttt.experiments import EXPERIMENTS, SAMPLE
from nlp_ttt.track import choices
from nlp_ttt.track.shifts import text_track
from transferbench import Registry, Scale, Suite
from transferbench.registry import Command, Mechanism, Sight

# A margin is one point: about the sampling error of a score on a thousand test examples.
_POINT = 0.01
_PEARSON = Scale("pearson", 0, 1, "no correlation, and a perfect one", _POINT)
_F1 = Scale("f1", 0, 1, "no span right, and all of them", _POINT)
_TYPED_F1 = Scale("typed_f1", 0, 1, "no entity right, and all of them", _POINT)
_ANSWER_F1 = Scale("f1", 0, 1, "no word of an answer right, and all of them", _POINT)
_BITS = Scale("bits_per_byte", 8, 0, "no compression, and a text foreseen in full", _POINT)
_TASKS: dict[str, tuple[str, *tuple[Scale, ...]]] = {
    "stsb": ("similarity:STSB", _PEARSON),
    "sst2-imdb": (
        "sentiment:SST2IMDb",
        Scale("accuracy", 1 / 2, 1, "chance, and no errors", _POINT),
    ),
    "amazon": ("sentiment:Amazon", Scale("mean_recall", 1 / 5, 1, "chance, and no errors", _POINT)),
    "conll-wnut": ("words:ConllWnut", _F1),
    "pos": ("words:PartsOfSpeech", Scale("accuracy", 1 / 12, 1, "chance, and no errors", _POINT)),
    "conll-crossner": ("entities:ConllCrossNer", _TYPED_F1),
    "squadshifts": ("questions:SquadShifts", _ANSWER_F1),
    "language": ("language:Language", _BITS),
    "text-shift": (
        "shifts:Shift",
        _TYPED_F1,
        _ANSWER_F1,
        _BITS,
        Scale("accuracy", 0, 1, "no text right, and all of them", _POINT),
    ),
    "custom": (
        "custom:Custom",
        _PEARSON,
        _TYPED_F1,
        _F1,
        _BITS,
        Scale("mcc", 0, 1, "chance, whatever the classes, and no errors", _POINT),
        Scale("accuracy", 0, 1, "no tag right, and all of them", _POINT),
    ),
    # Methods are chosen on it, so it has no scale, and no comparison counts it.
    "development": ("development:Development",),
    "sample": ("similarity:Sample", _PEARSON),
}
_FIXED: tuple[Mechanism, str] = ("none", "nothing")
_STEPS: tuple[Mechanism, str] = ("gradients", "gradients")
# Each method's class, how it adapts, what it needs at test time, and what it is.
_METHODS: dict[str, tuple[str, Mechanism, str, str]] = {
    "finetune": ("finetune:FineTune", *_FIXED, "fine-tuning on the source domain alone"),
    "source": ("source:Source", *_FIXED, "a fine-tuned checkpoint or language model, unchanged"),
    "ttt": ("ttt:TTT", *_STEPS, "finetune, then an MLM step on each test example"),
    "joint": ("joint:Joint", *_FIXED, "fine-tuning that keeps up the MLM loss"),
    "joint-ttt": ("ttt:JointTTT", *_STEPS, "joint, then that step"),
    "aligned": ("aligned:Aligned", *_FIXED, "fine-tuning that aligns the MLM and task gradients"),
    "aligned-ttt": ("ttt:AlignedTTT", *_STEPS, "aligned, then that step"),
    "meta": ("meta:MetaTrained", *_FIXED, "fine-tuning through each example's own MLM step"),
    "meta-ttt": ("ttt:MetaTTT", *_STEPS, "meta, then that step"),
    "tent": ("tent:Tent", *_STEPS, "finetune, then entropy minimisation on the test stream"),
    "agreement": (
        "agreement:Agreement",
        *_STEPS,
        "finetune, then a step towards the mean prediction for each test example's views",
    ),
    "averaged": (
        "averaged:Averaged",
        "none",
        "a forward pass for each view",
        "finetune, then that mean itself: the control for agreement",
    ),
    "domain-tuned": (
        "domain:DomainTuned",
        "reference",
        "target text, before training",
        "MLM on target text first: the upper reference",
    ),
    "adapter": (
        "adapter:AdapterHead",
        "conditioning",
        "nothing",
        "a Decision Adapter in the task head, driven by the input's mean embedding",
    ),
    "sar": ("sar:SAR", *_STEPS, "sharpness-aware entropy steps on confident predictions"),
    "t3a": ("t3a:T3A", "memory", "features", "class prototypes from the test stream"),
    "lame": ("lame:LAME", "memory", "features", "a batch's neighbours are made to agree"),
    "prior": ("prior:Prior", "memory", "probabilities", "calibrated EM for a new mix of classes"),
    "self-training": (
        "self_training:SelfTraining",
        *_STEPS,
        "training on the model's most confident answers",
    ),
    "mlm-vector": (
        "mlm_vector:MLMVector",
        *_STEPS,
        "adds what MLM on the test set changes in the pretrained model",
    ),
    "restore": (
        "restore:Restore",
        "none",
        "the vocabulary",
        "restores the input's case and spelling, and changes no weight",
    ),
    "dynamic": ("dynamic:Dynamic", *_STEPS, "a language model scores a chunk, then steps on it"),
    "ttt-nn": ("ttt_nn:TTTNN", *_STEPS, "a language model steps on a text's retrieved neighbours"),
    "pool-tuned": (
        "pool_tuned:PoolTuned",
        *_STEPS,
        "one pass over all that ttt-nn retrieves from: its control",
    ),
    "auto": (
        "auto:Auto",
        "mixed",
        "varies by shift",
        "picks restore, prior or dynamic without labels, or declines",
    ),
    "commonest": (
        "commonest:Commonest",
        "reference",
        "nothing",
        "always the target's commonest class: a control",
    ),
    "target-tuned": (
        "pool_tuned:TargetTuned",
        "reference",
        "gradients",
        "one pass over labelled target text: the headroom",
    ),
}
# What each method may see of the target at its default settings.
_SEES: dict[str, Sight | tuple[Sight, ...]] = {
    **dict.fromkeys(("finetune", "source", "joint", "aligned", "meta"), "nothing"),
    **dict.fromkeys(("ttt", "joint-ttt", "aligned-ttt", "meta-ttt"), "one example"),
    **dict.fromkeys(("agreement", "averaged", "adapter"), "one example"),
    "restore": "one example",
    **dict.fromkeys(("tent", "sar", "t3a", "lame", "dynamic"), "a stream"),
    **dict.fromkeys(("self-training", "mlm-vector"), "the whole set"),
    **dict.fromkeys(("prior", "auto"), ("the whole set", "source data")),
    **dict.fromkeys(("ttt-nn", "pool-tuned"), "a target pool"),
    **dict.fromkeys(("commonest", "target-tuned"), "target labels"),
    "domain-tuned": ("the whole set", "source data"),
}
_METRICS = (
    *("pearson", "spearman", "typed_f1", "f1", "exact_match", "precision", "recall"),
    *("accuracy", "mean_recall", "macro_f1", "mcc", "bits_per_byte"),
    *("gain", "calibration_error", "cosine", "step_cosine", "collapsed", "truncated"),
)


def _predict_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL_OR_RUN", help="a fine-tuned model's name or folder, or a run's")
    add("file", metavar="FILE", help="the texts, in any format that --test takes")
    add("--out", metavar="FILE", required=True, help="ends in .jsonl, .json, .csv or .tsv")
    add("--method", metavar="NAME", help="source, tent, ttt, ...; default: as the run did, or none")
    add("--device", metavar="NAME", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")
    add(
        "--set",
        action="append",
        metavar="KEY=VALUE",
        help="text_column, pair_column, max_length, windows, parent, or a setting of --method",
    )


def _export_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's folder, called seed-N")
    parser.add_argument("dir", metavar="DIR", help="a new or empty folder")


_PREDICT = Command(
    "label a file's texts with a fine-tuned model or an nlp run",
    _predict_arguments,
    "nlp_ttt.predicting:predict",
)
_EXPORT = Command(
    "write an nlp run's model as a folder for transformers",
    _export_arguments,
    "nlp_ttt.exporting:export",
)
# A plugin may take any other name, so this list never grows.
_RESERVED = {
    *("stsb", "sst2-imdb", "amazon", "conll-wnut", "pos", "custom", "development", "sample"),
    *("finetune", "ttt", "joint", "joint-ttt", "aligned", "aligned-ttt", "meta", "meta-ttt"),
    *("tent", "agreement", "averaged", "domain-tuned", "adapter"),
}


def _inspect_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="texts, with or without labels")
    parser.add_argument("--model", metavar="NAME_OR_DIR", help="read the file for this model")
    parser.add_argument(
        "--set", action="append", metavar="KEY=VALUE", help="a setting of the experiment custom"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


_INSPECT = Command(
    "say what an nlp run would read from a file", _inspect_arguments, "nlp_ttt.inspection:inspect"
)


def _score_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", metavar="RUNS", help="a folder of finished nlp runs, or one run's")
    add("--metric", metavar="NAME_OR_FILE", required=True, help="a name on the Hub, or a .py file")
    add("--trust-remote-code", action="store_true", help="download the Hub's script, and run it")
    add("--revision", metavar="COMMIT", help="of that script")
    add("--subset", metavar="NAME", help="the metric's configuration, as mrpc is of glue")
    add("--set", action="append", metavar="KEY=VALUE", help="an option of the metric")
    add("--out", metavar="FILE.csv", help="also write each seed's scores")


_SCORE = Command(
    "score finished nlp runs with a metric of the evaluate library",
    _score_arguments,
    "nlp_ttt.scoring:score",
)


def _select_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--methods", metavar="A,B", help="default: all that have candidates")
    add("--candidates", action="append", metavar="METHOD.KEY=0,A,B,C", help="for your own method")
    add("--out", metavar="DIR", help="default: runs/text-selection; repeating a command resumes it")
    add("--preset", metavar="NAME", help="quick (default), or smoke to try the command")
    add("--data-dir", metavar="DIR", help="as for run")
    add("--device", metavar="NAME", help="as for run")
    add("--workers", metavar="N", help="as for run")
    add("--set", action="append", metavar="KEY=VALUE", help="as for run")


_SELECT = Command(
    "choose the text track's settings for each shift, on the other shifts' development parts",
    _select_arguments,
    "nlp_ttt.track.selecting:select",
)


def register(registry: Registry) -> None:
    registry.shelf("nlp").reserved |= _RESERVED
    registry.add_suite(
        Suite(
            name="nlp",
            summary="BERT that takes gradient steps at test time",
            step_unit="optimiser steps",
            metrics=_METRICS,
            default_experiment=EXPERIMENTS[0].name,
            sample=SAMPLE.name,
            gathered=("predictions",),
        )
    )
    for name, (target, *scales) in _TASKS.items():
        registry.add_task("nlp", name, f"nlp_ttt.tasks.{target}", scales=scales)
    for name, (target, mechanism, needs, summary) in _METHODS.items():
        path = f"nlp_ttt.methods.{target}"
        sees = _SEES[name]
        registry.add_method("nlp", name, path, summary, mechanism=mechanism, needs=needs, sees=sees)
    for experiment in EXPERIMENTS:
        registry.add_experiment("nlp", experiment)
    published = choices.read_selection(choices.PUBLISHED)
    registry.add_track(text_track(choices.chosen_settings(published)))
    registry.add_command("select", _SELECT)
    registry.add_command("inspect", _INSPECT)
    registry.add_command("predict", _PREDICT)
    registry.add_command("export", _EXPORT)
    registry.add_command("score", _SCORE)
