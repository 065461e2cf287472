"""`evaluate` and `continue`, which start from a finished run's model."""

import json
import shutil
from functools import partialmethod

import pytest
import torch

import toy
from support import FIXTURES, interrupt, results, run, scores, train, trainer
from toy import run_toy
from transferbench import Trainer, load_checkpoint, main, read_results


def sequel(command, source, out, *arguments):
    options = (source, "--out", out, "--workers", 1, "--device", "cpu", *arguments)
    return main([command, *map(str, options)], [toy.register])


def finals(out, metric, split):
    rows = read_results(out).query("metric == @metric and split == @split").sort_values("step")
    return rows.groupby(["method", "seed"]).value.last().to_dict()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    out = tmp_path_factory.mktemp("lines")
    assert run_toy(out, "--methods", "crawl", "--seeds", 2) == 0
    return out


@pytest.fixture(scope="module")
def ode(tmp_path_factory):
    out = tmp_path_factory.mktemp("ode")
    assert (
        run(out, "--suite", "rl", "--methods", "adapter,flap,rl2,adapter-memory,ppo-adapter") == 0
    )
    return out


def test_evaluate_scores_the_stored_model_and_trains_nothing(lines, tmp_path, monkeypatch):
    before = contents(lines)
    monkeypatch.delattr(toy.LineLearner, "update")
    assert sequel("evaluate", lines, tmp_path, "--set", "slope=10") == 0
    weights = [
        load_checkpoint(path)["model"]["weight"].item()
        for path in sorted(lines.rglob("*.safetensors"))
    ]
    errors = finals(tmp_path, "error", "source")
    assert list(errors.values()) == pytest.approx([abs(10 - weight) for weight in weights])
    assert {row["variant"] for row in results(tmp_path)} == {"evaluated slope=10"}
    assert finals(tmp_path, "updates", "all") == finals(lines, "updates", "all")
    assert contents(lines) == before


def test_a_sequel_is_never_taken_for_a_run_from_scratch(lines, tmp_path, capsys):
    assert sequel("continue", lines, tmp_path, "--steps", 30) == 0
    assert sequel("evaluate", lines, tmp_path, "--set", "slope=10") == 0
    capsys.readouterr()
    for changed in (("--steps", 30), ("--set", "slope=10")):
        assert run_toy(tmp_path, "--methods", "crawl", "--seeds", 2, *changed) == 0
        assert "2 runs, 0 already done" in capsys.readouterr().err
    assert len({row["config_id"] for row in results(tmp_path)}) == 4
    assert sequel("continue", lines, tmp_path, "--steps", 30) == 0
    assert "2 runs, 2 already done" in capsys.readouterr().err


def test_continue_spends_only_the_rest_of_the_budget_and_resumes(lines, tmp_path, monkeypatch):
    assert sequel("continue", lines, tmp_path / "whole", "--steps", 30) == 0
    assert set(finals(tmp_path / "whole", "updates", "all").values()) == {30}
    assert {row["step"] for row in results(tmp_path / "whole")} == {"20", "30"}
    parents, children = (finals(out, "error", "source") for out in (lines, tmp_path / "whole"))
    assert all(0.8 * parents[run] < children[run] < parents[run] for run in parents)

    build = toy.Descent.learner
    with monkeypatch.context() as patch:
        patch.setattr(toy.Descent, "learner", lambda *arguments: interrupt(build(*arguments), 25))
        patch.setattr(Trainer, "fit", partialmethod(Trainer.fit, checkpoint_seconds=0))
        assert sequel("continue", lines, tmp_path / "stopped", "--steps", 30) == 130
    assert sequel("continue", lines, tmp_path / "stopped", "--steps", 30) == 0
    assert scores(tmp_path / "stopped") == scores(tmp_path / "whole")


def test_new_contexts_get_the_scores_of_a_run_that_tested_on_them(ode, tmp_path):
    contexts = ("--set", "test_axes=[[-30,2,40]]")
    assert sequel("evaluate", ode, tmp_path / "evaluated", *contexts) == 0
    methods = ("--methods", "adapter,flap,rl2,adapter-memory,ppo-adapter")
    assert run(tmp_path / "trained", "--suite", "rl", *methods, *contexts) == 0
    found, expected = (finals(tmp_path / name, "aer", "all") for name in ("evaluated", "trained"))
    assert found == pytest.approx(expected)
    assert found != pytest.approx(finals(ode, "aer", "all"))


def test_every_kind_of_control_learner_continues(ode, tmp_path):
    assert sequel("continue", ode, tmp_path, "--steps", 400) == 0
    before, after = (finals(out, "updates", "all") for out in (ode, tmp_path))
    assert all(after[run] > before[run] for run in before)


def test_sac_goes_on_with_its_critics_as_targets_and_refills_its_buffer_first():
    from rl_adapter.envs.ode import ODE
    from rl_adapter.methods.plain import Concat

    method, task = Concat(width_scale=0.05, batch_size=8, warmup_steps=6), ODE(horizon=5)
    trained, _ = train(method, task, 12)
    learner = method.learner(task, trainer(), 30)
    learner.continue_from(trained.model_state(0), 12)
    torch.testing.assert_close(learner.targets.state_dict(), trained.critics.state_dict())
    assert [learner.update(step).updates for step in range(12, 21)] == [0] * 7 + [1] * 2


def test_a_first_release_run_of_text_is_evaluated_and_continued(tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURES)
    (stored,) = FIXTURES.glob("format_1/nlp/nlp/*/finetune-*/seed-0")
    assert sequel("evaluate", stored, tmp_path / "evaluated") == 0
    expected = finals(stored, "pearson", "shifted")
    assert finals(tmp_path / "evaluated", "pearson", "shifted") == pytest.approx(expected, abs=1e-4)
    assert sequel("continue", stored, tmp_path / "continued", "--steps", 6) == 0
    assert finals(tmp_path / "continued", "updates", "all") == {("finetune", 0): 6}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate --set actor_lr=0.1", "actor_lr is a setting of training"),
        ("evaluate --set train_contexts=[3]", "train_contexts is a setting of training"),
        ("evaluate --set test_axis=[[1]]", "Did you mean 'test_axes'?"),
        ("evaluate --set distractors=3", "does not fit these settings"),
        ("evaluate --set seeds=3", "seeds cannot be set here"),
        ("continue --steps 64", "would learn nothing more"),
        ("continue --steps 70", "would learn nothing more"),
        ("continue", "required: --steps"),
    ],
)
def test_bad_requests_write_nothing(ode, tmp_path, capsys, arguments, message):
    command, *rest = arguments.split()
    (source,) = ode.glob(f"rl/*/adapter-{'?' * 12}")
    assert sequel(command, source, tmp_path / "out", *rest) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_seed_that_did_not_finish_is_not_silently_left_out(lines, tmp_path, capsys):
    copy = shutil.copytree(lines, tmp_path / "copy")
    (status,) = copy.rglob("seed-1/status.json")
    status.write_text(json.dumps(json.loads(status.read_text()) | {"status": "failed"}))
    assert sequel("evaluate", copy, tmp_path / "out") == 2
    assert "seed-1 has not finished" in capsys.readouterr().err
    assert sequel("evaluate", tmp_path / "nowhere", tmp_path / "out") == 2
    assert "is not a run" in capsys.readouterr().err
