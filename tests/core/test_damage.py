"""Damage to a stored run is named, never changes a table, and is mended by redoing that run."""

import json
import shutil
from functools import partialmethod

import pytest

import toy
from support import interrupt, scores
from toy import run_toy
from transferbench import Trainer, UsageError, load_run, main

OPTIONS = ("--methods", "descent", "--seeds", 2, "--steps", 4)


def zero_the_end(path):
    path.write_bytes(path.read_bytes()[:-40] + bytes(40))


def zero_a_tensor(path):
    content = bytearray(path.read_bytes())
    header_end = 8 + int.from_bytes(content[:8], "little")
    content[header_end : header_end + 8] = bytes(8)
    path.write_bytes(content)


def drop_the_last_lines(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-6]))


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def drop_a_key(path):
    content = json.loads(path.read_text())
    del content["task"]
    path.write_text(json.dumps(content))


def delete(path):
    path.unlink()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    assert run_toy(out, *OPTIONS) == 0
    return out


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("checkpoint.safetensors", zero_a_tensor),
        ("metrics.jsonl", drop_the_last_lines),
        ("metrics.jsonl", cut_in_half),
        ("metrics.jsonl", delete),
        ("config.json", cut_in_half),
        ("config.json", drop_a_key),
        ("config.json", delete),
        ("provenance.json", delete),
        ("status.json", zero_the_end),
        ("gpus.jsonl", delete),
    ],
)
def test_a_damaged_run_is_named_and_redone(whole, tmp_path, capsys, name, damage):
    out = shutil.copytree(whole, tmp_path / "out")
    (path,) = out.rglob(f"seed-1/{name}")
    damage(path)
    assert main(["report", str(out)]) == 2
    assert str(path) in capsys.readouterr().err
    assert scores(out) == scores(whole)
    with pytest.raises(UsageError, match=name):
        load_run(path.parent, plugins=[toy.register])

    assert run_toy(out, *OPTIONS) == 0
    said = capsys.readouterr().err
    assert str(path) in said
    assert "2 runs, 1 already done" in said
    assert scores(out) == scores(whole)


def test_a_checkpoint_deleted_for_space_is_no_damage(whole, tmp_path, capsys):
    out = shutil.copytree(whole, tmp_path / "out")
    next(out.rglob("checkpoint.safetensors")).unlink()
    assert run_toy(out, *OPTIONS) == 0
    assert "2 already done" in capsys.readouterr().err


@pytest.fixture
def stopped_job(tmp_path, monkeypatch):
    build = toy.Descent.learner
    with monkeypatch.context() as patch:
        patch.setattr(toy.Descent, "learner", lambda *arguments: interrupt(build(*arguments), 3))
        patch.setattr(Trainer, "fit", partialmethod(Trainer.fit, checkpoint_seconds=0))
        assert run_toy(tmp_path, *OPTIONS) == 130
    (checkpoint,) = tmp_path.glob("jobs/*/*/training.safetensors")
    return checkpoint.parent


def test_zeroed_bytes_in_a_jobs_checkpoint_are_not_trained_on(whole, stopped_job, tmp_path, capsys):
    for path in stopped_job.iterdir():
        zero_a_tensor(path)
    assert run_toy(tmp_path, *OPTIONS) == 0
    assert "is damaged" in capsys.readouterr().err
    assert scores(tmp_path) == scores(whole)


def test_a_copied_job_folder_is_named(stopped_job, tmp_path, capsys):
    copy = shutil.copytree(stopped_job, f"{stopped_job} copy")
    capsys.readouterr()
    assert run_toy(tmp_path, *OPTIONS) == 2
    assert f"{copy} looks like a copy" in capsys.readouterr().err


def test_a_copied_run_is_named_and_not_counted_twice(whole, tmp_path, capsys):
    out = shutil.copytree(whole, tmp_path / "out")
    (folder,) = out.rglob("seed-1")
    shutil.copytree(folder, f"{folder} (1)")
    assert main(["report", str(out)]) == 2
    assert "hold the same run" in capsys.readouterr().err
