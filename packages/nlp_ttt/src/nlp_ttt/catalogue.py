"""The plugin that registers the `nlp` suite. It imports neither torch nor transformers."""

from transferbench import Experiment, Preset, Registry, Suite

_METHODS = {
    "finetune": ("finetune:FineTune", "fine-tuning on the source domain, and no adaptation"),
    "ttt": ("ttt:TTT", "finetune, then an MLM step on each test example"),
    "aligned": ("aligned:Aligned", "fine-tuning that aligns the MLM and task gradients"),
    "aligned-ttt": ("ttt:AlignedTTT", "aligned, then an MLM step on each test example"),
}

_TINY = {"model": "google/bert_uncased_L-2_H-128_A-2", "lr": 3e-4}
_SMOKE = Preset(steps=4, seeds=1, evaluations=1, settings={**_TINY, "maskings": 1})
_HEADLINES_EPOCH = 63  # Batches of 32 in 1,999 pairs.

STSB_NEWS = Experiment(
    name="stsb-news",
    summary="Sentence similarity, trained on STS-B's headlines and shifted to its MSRpar pairs.",
    task="stsb",
    methods=tuple(_METHODS),
    presets={
        "smoke": _SMOKE,
        "quick": Preset(steps=5 * _HEADLINES_EPOCH, seeds=3, settings={**_TINY, "maskings": 4}),
        "standard": Preset(
            steps=3 * _HEADLINES_EPOCH, seeds=3, evaluations=3, settings={"maskings": 4}
        ),
        "paper": Preset(steps=3 * _HEADLINES_EPOCH, seeds=5, evaluations=3),
    },
)

SAMPLE = Experiment(
    name="sample",
    summary="Built-in, model-labelled sentence pairs. They test the code, and are no benchmark "
    "result.",
    task="sample",
    methods=tuple(_METHODS),
    presets={
        "smoke": _SMOKE,
        "quick": Preset(steps=40, seeds=3, settings=_TINY),
        "standard": Preset(steps=20, seeds=3),
        "paper": Preset(steps=20, seeds=5),
    },
)


def register(registry: Registry) -> None:
    registry.add_suite(
        Suite(
            name="nlp",
            summary="BERT that takes gradient steps at test time",
            step_unit="optimiser steps",
            metrics=("pearson", "spearman"),
            default_experiment=STSB_NEWS.name,
            sample=SAMPLE.name,
            gathered=("predictions",),
        )
    )
    registry.add_task("nlp", "stsb", "nlp_ttt.similarity:STSB")
    registry.add_task("nlp", "sample", "nlp_ttt.similarity:Sample")
    for name, (target, summary) in _METHODS.items():
        registry.add_method("nlp", name, f"nlp_ttt.methods.{target}", summary)
    for experiment in (STSB_NEWS, SAMPLE):
        registry.add_experiment("nlp", experiment)
