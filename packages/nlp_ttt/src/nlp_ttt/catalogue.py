"""The plugin that registers the `nlp` suite. It imports neither torch nor transformers."""

from nlp_ttt.experiments import EXPERIMENTS, SAMPLE
from transferbench import Registry, Suite

_TASKS = {
    "stsb": "similarity:STSB",
    "sst2-imdb": "sentiment:SST2IMDb",
    "amazon": "sentiment:Amazon",
    "conll-wnut": "words:ConllWnut",
    "pos": "words:PartsOfSpeech",
    "custom": "custom:Custom",
    "sample": "similarity:Sample",
}
_METHODS = {
    "finetune": ("finetune:FineTune", "fine-tuning on the source domain, and no adaptation"),
    "ttt": ("ttt:TTT", "finetune, then an MLM step on each test example"),
    "joint": ("joint:Joint", "fine-tuning that keeps up the MLM loss"),
    "joint-ttt": ("ttt:JointTTT", "joint, then that step"),
    "aligned": ("aligned:Aligned", "fine-tuning that aligns a batch's MLM and task gradients"),
    "aligned-ttt": ("ttt:AlignedTTT", "aligned, then that step"),
    "meta": ("meta:MetaTrained", "fine-tuning through each example's own MLM step"),
    "meta-ttt": ("ttt:MetaTTT", "meta, then that step"),
    "tent": ("tent:Tent", "finetune, then entropy minimisation on the test stream"),
    "domain-tuned": ("domain:DomainTuned", "MLM on target text first: the upper reference"),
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
    for name, target in _TASKS.items():
        registry.add_task("nlp", name, f"nlp_ttt.tasks.{target}")
    for name, (target, summary) in _METHODS.items():
        registry.add_method("nlp", name, f"nlp_ttt.methods.{target}", summary)
    for experiment in EXPERIMENTS:
        registry.add_experiment("nlp", experiment)
