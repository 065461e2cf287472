"""The plugin that registers the `nlp` suite. It imports neither torch nor transformers."""

from nlp_ttt.experiments import EXPERIMENTS, SAMPLE
from transferbench import Registry, Scale, Suite
from transferbench.registry import Mechanism

# A margin is one point: about the sampling error of a score on a thousand test examples.
_POINT = 0.01
_PEARSON = Scale("pearson", 0, 1, "no correlation, and a perfect one", _POINT)
_F1 = Scale("f1", 0, 1, "no span right, and all of them", _POINT)
_TASKS: dict[str, tuple[str, *tuple[Scale, ...]]] = {
    "stsb": ("similarity:STSB", _PEARSON),
    "sst2-imdb": (
        "sentiment:SST2IMDb",
        Scale("accuracy", 1 / 2, 1, "chance, and no errors", _POINT),
    ),
    "amazon": ("sentiment:Amazon", Scale("mean_recall", 1 / 5, 1, "chance, and no errors", _POINT)),
    "conll-wnut": ("words:ConllWnut", _F1),
    "pos": ("words:PartsOfSpeech", Scale("accuracy", 1 / 12, 1, "chance, and no errors", _POINT)),
    "custom": (
        "custom:Custom",
        _PEARSON,
        _F1,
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
}
_METRICS = (
    *("pearson", "spearman", "f1", "precision", "recall", "accuracy", "mean_recall", "mcc"),
    *("gain", "cosine", "truncated"),
)


def register(registry: Registry) -> None:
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
        registry.add_method("nlp", name, path, summary, mechanism=mechanism, needs=needs)
    for experiment in EXPERIMENTS:
        registry.add_experiment("nlp", experiment)
