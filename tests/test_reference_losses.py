"""Holds every method to the losses and scores that it once gave, so that a refactor changes none.

`python tests/test_reference_losses.py` adds the entries that are missing, and keeps the others. If
a method's numbers must change, raise its `version`, delete its entries and add them again.
"""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

import pytest

from support import FIXTURES, run
from transferbench.registry import discover

REFERENCE = FIXTURES / "reference_losses.json"
TINY_BERT = "--model tiny_bert --steps 3 --set batch_size=8 --set step_sizes=0.01"
TEXT_TRACK = "--suite nlp --data-dir corpora --set test_size=12"
CASES = {
    "ode-1d": (
        "--suite rl --methods unaware,concat,cgate,flap,adapter,cgate-every-layer,"
        "adapter-no-hnet,adapter-no-hnet-skip,adapter-memory,adapter-gradient,"
        "ppo-unaware,ppo-concat,ppo-cgate,ppo-adapter,dma-sh,pearl"
    ),
    "cartpole-distractors": "--suite rl --methods concat --set distractors=1",
    "ant": "--suite rl --methods concat",
    "cheetah-velocity": (
        "--suite metarl --methods ppo,rl2,rl2-stacked,rl2-matched,rl2-embedding,rl2-sysid,"
        "oracle,rl2-adapter,rma,varibad,maml,self-tuning"
    ),
    "cheetah-direction": "--suite metarl --methods rl2 --set cell=rnn",
    "hopper-params": "--suite metarl --methods rl2 --set cell=gru",
    "walker-params": "--suite metarl --methods ppo",
    "point-goal": "--suite metarl --methods rl2",
    "maze": "--suite metarl --methods rl2,ppo-adapter",
    "hopper-ranges": "--suite metarl --methods ppo,rl2 --set rollout_steps=16 --set train_range=R",
    "sample": (
        f"--suite nlp {TINY_BERT} --set transductive=true --methods finetune,ttt,joint,joint-ttt,"
        "aligned,aligned-ttt,meta,meta-ttt,agreement,averaged,domain-tuned,adapter"
    ),
    "custom": f"--suite nlp {TINY_BERT} --train train.csv --test test.csv --methods tent",
    "checkpoint": "--suite nlp --experiment sample --model tiny_rater --methods source",
    "text-misspelt": (
        f"{TEXT_TRACK} --model tiny_classifier --set parent=tiny_bert --set arrival=4 "
        "--set step_sizes=0.1 --set step_size=0.01 --methods tent,sar,t3a,lame,prior,"
        "self-training,mlm-vector,restore,auto,commonest,target-tuned"
    ),
    "text-gsm8k": (
        f"{TEXT_TRACK} --model tiny_gpt2 --set step_sizes=0.01 --set step_size=0.01 "
        "--set opening_tokens=2 --methods dynamic,ttt-nn,pool-tuned"
    ),
}
"""By experiment, unless a case names its own. Each runs at `smoke`, within `tests/fixtures`."""


def final_numbers(experiment, out):
    """For each method, its last losses, and its scores on the source and shifted splits."""
    arguments = ("--experiment", experiment, "--precision", "fp32", "--seeds", 1)
    with chdir(FIXTURES):
        assert run(out, *arguments, *CASES[experiment].split()) == 0
    numbers = {}
    for folder in out.glob("*/*/*/seed-0"):
        method = json.loads((folder / "config.json").read_text())["method"]
        records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        numbers[f"{experiment} {method}"] = {
            f"{record['split']} {record['metric']}": float(f"{record['value']:.6g}")
            for record in records
            if record["split"] in ("train", "source", "shifted")
        }
    return numbers


@pytest.mark.parametrize("experiment", CASES)
def test_methods_give_their_reference_numbers(experiment, tmp_path):
    reference = json.loads(REFERENCE.read_text())
    for name, numbers in final_numbers(experiment, tmp_path).items():
        # The tolerance allows for another processor's rounding. New metrics may appear.
        found = {key: numbers.get(key) for key in reference[name]}
        assert found == pytest.approx(reference[name], rel=1e-3, abs=1e-4), name


def test_every_method_has_reference_numbers():
    registry = discover()
    covered = {name.split()[1] for name in json.loads(REFERENCE.read_text())}
    for suite in registry.suites:
        assert set(registry.shelf(suite).methods) <= covered


if __name__ == "__main__":
    entries = json.loads(REFERENCE.read_text())
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            entries = final_numbers(case, Path(scratch)) | entries
    lines = (f"{json.dumps(name)}: {json.dumps(entries[name])}" for name in sorted(entries))
    REFERENCE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
