import copy
import sys
from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest

from meta_rl.envs.meta_world import ML1, ML10
from support import results, run, trainer
from transferbench import UsageError
from transferbench.control import Agent, Evaluator

pytestmark = [
    pytest.mark.skipif(not find_spec("metaworld"), reason="pip install --no-deps metaworld"),
    pytest.mark.filterwarnings("ignore:Constant.*may be too high"),
]


class Reaching(Agent):
    """Meta-World's scripted policy. It needs the goal, which it recovers from the told context."""

    def __init__(self, task):
        from metaworld.policies import SawyerReachV3Policy

        env, goals = gymnasium.make("meta_rl/MetaWorldML1-v0").unwrapped, []
        for number in (0, 1):  # A label is linear in the goal, so two tasks give the line.
            env.reset(options={"task": number})
            goals.append(env._simulator._envs[0]._env._target_pos.copy())
        labels = task.labels(np.array([[0], [1]]))[:, 3:]
        slope = (goals[1] - goals[0]) / (labels[1] - labels[0])
        self.goal = lambda label: goals[0] + slope * (label[3:] - labels[0])
        self.policy = SawyerReachV3Policy()

    def act(self, view):
        assert not view.observation[:, -3:].any()  # Meta-World's place for the goal.
        rows = zip(view.observation, view.context, strict=True)
        return np.array([self.policy.get_action(np.r_[row[:-3], self.goal(c)]) for row, c in rows])


class Still(Agent):
    def act(self, view):
        return np.zeros((len(view.step), 4))


def test_the_scripted_policy_always_succeeds_and_standing_still_never_does():
    task = ML1(episodes=1, horizon=80, test_trials=3)
    evaluator = Evaluator(task, trainer(), told=True)
    for agent, success in ((Reaching(task), 1), (Still(), 0)):
        (scores,) = evaluator.scores(agent)
        assert [scores[split]["success"] for split in task.splits] == [success, success]


def test_ml1_plays_meta_worlds_own_tasks_and_can_be_copied():
    import metaworld

    benchmark = metaworld.ML1("reach-v3", seed=0)
    theirs = benchmark.test_classes["reach-v3"]()
    theirs.set_task(benchmark.test_tasks[7])
    ours = gymnasium.make("meta_rl/MetaWorldML1-v0")
    ours.reset(seed=0)
    ours.step(np.ones(4))  # Nothing of an earlier task may carry over.
    np.testing.assert_allclose(ours.reset(options={"task": 57})[0], theirs.reset()[0], atol=1e-6)
    for step, action in enumerate(np.random.default_rng(0).uniform(-1, 1, (10, 4))):
        ours = copy.deepcopy(ours) if step == 5 else ours
        (seen, reward, *_), expected = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(seen, expected[0], atol=1e-6)
        assert reward == pytest.approx(expected[1], abs=1e-5)


def test_ml10_weighs_its_skills_equally_and_keeps_five_for_the_test():
    task, rng = ML10(), np.random.default_rng(0)
    for split, each in (("source", 2), ("shifted", 4)):
        drawn = task.draw_tasks(20, split, rng)
        skills = [task.benchmark.tasks[int(number)].env_name for number in drawn[:, 0]]
        assert sorted(skills) == sorted(each * task.skills[split])
        assert task.labels(drawn).shape == (20, task.context_size)
    assert not set(task.skills["source"]) & set(task.skills["shifted"])
    assert len(np.unique(task.benchmark.labels, axis=0)) == 15 * 50


def test_every_skill_of_ml10_can_be_solved_on_our_mujoco():
    from metaworld.policies import ENV_POLICY_MAP

    env = gymnasium.make("meta_rl/MetaWorldML10-v0").unwrapped
    for number in range(0, 15 * 50, 50):
        seen, info = env.reset(options={"task": number})
        arm, out_of_time = env._simulator._envs[0], False
        policy = ENV_POLICY_MAP[arm._skill]()
        while not (info.get("success") or out_of_time):
            action = policy.get_action(np.r_[seen[:-3], arm._env._target_pos])
            seen, _, _, out_of_time, info = env.step(action)
        assert info["success"], arm._skill


@pytest.mark.parametrize(("name", "skills"), [("metaworld-ml1", 0), ("metaworld-ml10", 5)])
def test_the_experiments_plan_at_every_size_and_report_success(name, skills, tmp_path):
    chosen = ("--suite", "metarl", "--experiment", name, "--methods", "rl2")
    for preset in ("quick", "standard", "paper"):
        assert run(tmp_path, *chosen, "--preset", preset, "--dry-run") == 0
    assert run(tmp_path, *chosen, "--set", "test_trials=5") == 0
    metrics = {row["metric"] for row in results(tmp_path) if row["split"] == "shifted"}
    assert {"success", "return"} <= metrics
    assert sum(metric.startswith("success_") for metric in metrics) == skills


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("skill=reach", "Did you mean 'reach-v3'"),
        ("horizon=501", "at most 500"),
        ("schedules={a: [[1, 2]]}", "cannot change its task in mid-episode"),
    ],
)
def test_bad_settings_are_refused(setting, message, tmp_path, capsys):
    assert (
        run(tmp_path, "--suite", "metarl", "--experiment", "metaworld-ml1", "--set", setting) == 2
    )
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("number", [-1, 0.5, 100])
def test_a_task_that_does_not_exist_is_refused(number):
    with pytest.raises(UsageError, match="whole number from 0 to 99"):
        ML1().parse_task(number)


def test_without_meta_world_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "metaworld", None)
    with pytest.raises(UsageError, match="pip install --no-deps metaworld"):
        ML10().prepare()
