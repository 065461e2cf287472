"""What reruns a finished run, and what never does."""

import json
import shutil
from dataclasses import dataclass

import pytest

from support import FIXTURES, results, run
from toy import Descent, Line
from transferbench import Experiment, Preset, Suite


def plugin(method=Descent, task=Line):
    def register(registry):
        suite = Suite(
            name="toy", summary="", step_unit="steps", metrics=("error",), default_experiment="fit"
        )
        presets = {"smoke": Preset(steps=2, seeds=1, evaluations=0)}
        fit = Experiment(name="fit", summary="", task="line", methods=("mine",), presets=presets)
        registry.add_suite(suite)
        registry.add_task("toy", "line", task)
        registry.add_method("toy", "mine", method)
        registry.add_experiment("toy", fit)

    return register


@dataclass(frozen=True, kw_only=True)
class WithMomentum(Descent):
    momentum: float = 0.5


@dataclass(frozen=True, kw_only=True)
class WithIntercept(Line):
    intercept: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Moved(Descent):
    __module__ = "toy"


@dataclass(frozen=True, kw_only=True)
class Faster(Descent):
    lr: float = 0.2


class Revised(Descent):
    version = 2


class RevisedLine(Line):
    version = 2


@pytest.mark.parametrize(
    ("parts", "arguments", "is_done"),
    [
        ({"method": WithMomentum}, (), True),
        ({"task": WithIntercept}, (), True),
        ({"method": Moved}, (), True),
        ({"method": Faster}, ("--set", "lr=0.1"), True),
        ({}, ("--set", "lr=1e-1", "--set", "slope=2", "--set", "update_seconds=0.001"), True),
        ({"method": WithMomentum}, ("--set", "momentum=0.9"), False),
        ({"task": WithIntercept}, ("--set", "intercept=1"), False),
        ({"method": Faster}, (), False),
        ({"method": Revised}, (), False),
        ({"task": RevisedLine}, (), False),
    ],
)
def test_only_what_changes_results_makes_a_new_run(tmp_path, capsys, parts, arguments, is_done):
    assert run(tmp_path, "--suite", "toy", plugins=[plugin()]) == 0
    capsys.readouterr()
    assert run(tmp_path, "--suite", "toy", *arguments, plugins=[plugin(**parts)]) == 0
    assert f"1 runs, {int(is_done)} already done" in capsys.readouterr().err
    assert len({row["config_id"] for row in results(tmp_path)}) == 2 - is_done


def edit_config(model):
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"hidden_dropout_prob": 0.3}))


def reformat_config(model):
    config = json.loads((model / "config.json").read_text())
    text = json.dumps(config | {"transformers_version": "9.9"}, indent=7, sort_keys=True)
    (model / "config.json").write_text(text)


def keep_case(model):
    (model / "tokenizer_config.json").write_text('{"do_lower_case": false}')


def test_a_model_is_known_by_its_contents_and_not_by_its_path(tmp_path, capsys, monkeypatch):
    def state(model):
        capsys.readouterr()
        assert run(tmp_path / "out", *options, "--model", model, "--dry-run") == 0
        return capsys.readouterr().out.splitlines()[-1].split("  ")[0]

    options = ("--suite", "nlp", "--methods", "finetune", "--seeds", 1, "--steps", 1)
    assert run(tmp_path / "out", *options, "--model", FIXTURES / "tiny_bert") == 0
    monkeypatch.chdir(FIXTURES)
    assert state("./tiny_bert/") == "done"
    changes = {reformat_config: "done", edit_config: "to do", keep_case: "to do"}
    for change, expected in changes.items():
        change(copy := shutil.copytree("tiny_bert", tmp_path / change.__name__))
        assert state(copy) == expected
