import ctypes.util
import os
import subprocess
import sys

import imageio.v2 as imageio
import numpy as np
import pytest

from meta_rl.experiments import EXPERIMENTS
from support import results, run, scores, train
from transferbench import load_run, main
from transferbench.planning.plan import plan
from transferbench.planning.request import Request
from transferbench.registry import discover

METARL = ("--suite", "metarl")


def planned(name, preset):
    return plan(Request(suite="metarl", experiment=name, preset=preset, seeds=1), discover())


@pytest.mark.parametrize("name", [experiment.name for experiment in EXPERIMENTS])
def test_every_experiment_plans_at_all_sizes_and_trains_at_smoke(name):
    for preset in ("paper", "standard", "quick", "smoke"):
        recipes = [each.recipe for each in planned(name, preset)]
        assert len({recipe.config_id for recipe in recipes}) == len(recipes)
    for recipe in recipes:
        _, history = train(recipe.method, recipe.task, 1)
        assert history.failures == [None]
        assert {"source", "shifted", *recipe.task.schedules} <= set(history.final_scores())


def test_the_backends_agree(tmp_path):
    pinned = (*METARL, "--set", "hidden_size=16", "--set", "epochs=2", "--methods", "rl2-stacked")
    for backend in ("fabric", "accelerate"):
        assert run(tmp_path / backend, *pinned, "--backend", backend) == 0
    assert scores(tmp_path / "fabric") == scores(tmp_path / "accelerate")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    options = ("--methods", "rl2-sysid", "--set", "schedules={faster: [[1, 10], [2, 10]]}")
    assert run(out, *METARL, "--experiment", "cheetah-velocity", *options) == 0
    return out, next(out.glob("*/*/*/seed-0"))


def test_a_reloaded_checkpoint_reproduces_its_scores(finished):
    out, folder = finished
    (again,) = load_run(folder).evaluate()
    final = {(r["split"], r["metric"]): float(r["value"]) for r in results(out)}
    repeated = {(split, name): v for split, row in again.items() for name, v in row.items()}
    assert repeated == {key: value for key, value in final.items() if key[0] != "all"}
    assert {"distance", "falls", "r2"} <= set(again["shifted"])
    assert {"tracking_error", "settling_steps", "return_memory_reset"} <= set(again["faster"])


def test_the_report_draws_each_kind_of_figure(finished):
    page = (finished[0] / "report.html").read_text()
    for words in ("by episode", "faster: velocity", "through one trial", "Principal", "held-out"):
        assert words in page


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs libosmesa6")
def test_render_films_a_robot_without_a_display(finished):
    command = [sys.executable, "-m", "transferbench", "render", finished[1]]
    subprocess.run(command, check=True, env={**os.environ, "MUJOCO_GL": "osmesa"})
    frames = imageio.mimread(finished[1] / "video.mp4")
    assert len(frames) == 2 * 2 * 20
    assert np.abs(frames[0] - frames[10].astype(int)).mean() > 0.1


@pytest.mark.parametrize("name", ["point-goal", "maze"])
def test_render_films_the_flat_worlds(name, tmp_path):
    assert run(tmp_path, *METARL, "--experiment", name, "--methods", "oracle") == 0
    folder = next(tmp_path.glob("*/*/*/seed-0"))
    assert main(["render", str(folder), "--out", str(tmp_path / "a film.mp4")]) == 0
    assert np.shape(imageio.mimread(tmp_path / "a film.mp4")) == (80, 320, 320, 3)


def test_render_wants_one_run(finished, capsys):
    assert main(["render", str(finished[0])]) == 2
    assert "seed-N" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("allocation=16,16,16,8", "allocation must"),
        ("schedules={long: [[1, 15], [-1, 15]]}", "schedule 'long' lasts 30 steps"),
        ("schedules={slow: [[0.5, 5]]}", "in schedule 'slow', task must be a direction"),
        ("schedules={source: [[1, 5]]}", "names a split"),
        ("schedules=1,2", "schedules must be"),
    ],
)
def test_bad_settings_are_refused_by_name(setting, message, tmp_path, capsys):
    assert run(tmp_path / "out", *METARL, "--set", setting) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
