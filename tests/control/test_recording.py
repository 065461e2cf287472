"""The buffer of whole trials, and the finished runs of the methods that infer a context."""

import numpy as np
import pytest

from sign import HiddenSign
from support import results, run
from transferbench import load_agent, main
from transferbench.control.recording import RecordingLanes, TrialBuffer

METHODS = ("rma", "varibad", "maml", "dma-sh", "pearl")


def test_the_buffer_holds_the_latest_whole_trials():
    rng, buffer, added = np.random.default_rng(0), TrialBuffer(HiddenSign(), 10), []
    for number in range(50):
        added.append(rng.integers(1, 7))
        buffer.add(np.full((added[-1], 6), number))
        kept = np.count_nonzero(np.cumsum(added[::-1]) <= 10)
        assert len(buffer) == sum(added[-kept:])
        for start, length in zip(*buffer.draw(5, rng), strict=True):
            (found,) = np.unique(buffer.steps(start + np.arange(length)).reward).astype(int)
            assert (found > number - kept, length) == (True, added[found])


def test_a_trial_is_recorded_with_the_states_before_its_resets():
    task = HiddenSign(horizon=2)
    lanes = RecordingLanes(task, [np.random.default_rng(0)], 1, buffer := TrialBuffer(task, 1))
    lanes.begin(lanes.ids, np.array([[-1.0]]))
    for action in (0.25, 0.5, 0.75, 1):
        assert not len(buffer)
        lanes.next_episodes(lanes.ids[lanes.step(lanes.ids, np.array([[action]])).ended])
    assert np.hstack(buffer.steps(np.arange(4))).tolist() == [
        [0, 0.25, -0.25, 1, 0, 0],
        [1, 0.5, -0.5, 2, 0, 0],
        [0, 0.75, -0.75, 1, 0, 1],
        [1, 1, -1, 2, 0, 0],
    ]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    arguments = ("--suite", "rl", "--set", "test_axes=[[-3,3]]", "--methods", ",".join(METHODS))
    assert run(out, *arguments) == 0
    return out


def finals(out, metric):
    rows = (row for row in results(out) if (row["split"], row["metric"]) == ("all", metric))
    in_order = sorted(rows, key=lambda row: int(row["step"]))
    return {row["method"]: float(row["value"]) for row in in_order}


def test_finished_runs_are_scored_again_and_continued(out, tmp_path):
    options = ["--workers", "1", "--device", "cpu", "--out"]
    assert main(["evaluate", str(out), *options, str(tmp_path / "again")]) == 0
    assert finals(tmp_path / "again", "aer") == pytest.approx(finals(out, "aer"))
    assert main(["continue", str(out), "--steps", "160", *options, str(tmp_path / "more")]) == 0
    before, after = (finals(folder, "updates") for folder in (out, tmp_path / "more"))
    assert all(after[method] > before[method] for method in METHODS)


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_agent_needs_no_context_and_acts_on_its_past(out, method):
    (folder,) = out.glob(f"*/*/{method}-*/seed-0")

    def last_action(past):
        agent = load_agent(folder)
        return [agent.act([state], reward=state) for state in (*past, 0.5)][-1]

    assert np.array_equal(last_action([1, 2, 3]), last_action([1, 2, 3]))
    assert not np.array_equal(last_action([1, 2, 3]), last_action([3, -2, 1]))
