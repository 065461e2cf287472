import ast
import runpy
from importlib import import_module

import pytest

from support import ROOT, results, run
from transferbench import Update, load_agent

pytest.importorskip("stable_baselines3")
EXAMPLE = ROOT / "examples" / "outside_algorithm.py"
SHORT = ("--methods", "sb3-ppo", "--seeds", 1, "--set", "copies=2", "--set", "steps_per_copy=32")


@pytest.fixture(scope="module")
def register():
    return runpy.run_path(str(EXAMPLE))["register"]


def test_it_imports_public_names_alone():
    for node in ast.walk(ast.parse(EXAMPLE.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("transferbench"):
            assert {alias.name for alias in node.names} <= set(import_module(node.module).__all__)


def test_it_lands_beside_the_published_rows(register, tmp_path, capsys, monkeypatch):
    # Published rows are matched by budget, so let one short rollout pass for all of it.
    monkeypatch.setitem(register.__globals__, "Update", lambda **_: Update(steps=200_000))
    options = ("--suite", "rl", "--preset", "standard", "--set", "evaluations=0")
    assert run(tmp_path, *options, *SHORT, plugins=[register]) == 0
    assert {"source", "shifted", "all"} <= {
        r["split"] for r in results(tmp_path) if r["metric"] == "aer"
    }
    mine, published = capsys.readouterr().out.split("Published")
    assert "sb3-ppo" in mine
    assert "adapter" in published


def test_it_plays_discrete_actions_in_the_other_suite_and_its_agent_loads(register, tmp_path):
    options = ("--suite", "metarl", "--experiment", "maze", "--steps", 64)
    assert run(tmp_path, *options, *SHORT, plugins=[register]) == 0
    agent = load_agent(next(tmp_path.rglob("seed-0")), plugins=[register])
    observation = {
        "obs": [0] * agent.task.observation_size,
        "context": [0] * agent.task.context_size,
    }
    assert agent.act(observation) in range(agent.task.action_size)
