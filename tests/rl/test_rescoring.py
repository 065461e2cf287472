import json
import shutil

import numpy as np
import pytest

from rl_adapter.scoring import area_mean
from support import ROOT
from transferbench import read_results

DENSITIES = np.array([0.5, 5, 20, 35, 55, 75, 100])


def test_uneven_axes_weigh_each_point_by_half_of_its_two_gaps():
    weights = [area_mean(point, [DENSITIES]) for point in np.eye(7)]
    assert weights == pytest.approx(np.array([2.25, 9.75, 15, 17.5, 20, 22.5, 12.5]) / 99.5)


def test_a_format_1_run_on_uneven_contexts_is_rescored_from_its_returns(tmp_path):
    shutil.copytree(ROOT / "tests" / "core" / "format_1" / "rl", tmp_path / "rl")
    before = read_results(tmp_path)
    (path,) = tmp_path.rglob("config.json")
    config = json.loads(path.read_text())
    config["task_settings"]["test_axes"] = [[-4, -3, 2, 4, 9]]
    path.write_text(json.dumps(config))
    returns = {-4: 10, -3: 20, 2: 0, 4: 40, 9: 4}
    rows = ({"set": "test", "context": {"c0": c}, "return": r} for c, r in returns.items())
    path.with_name("contexts.jsonl").write_text("\n".join(map(json.dumps, rows)))

    after = read_results(tmp_path)
    areas = after[after.split.isin(["all", "interpolation"]) & (after.metric == "aer")]
    assert set(areas.step) == {after.step.max()}
    assert dict(zip(areas.split, areas.value, strict=True)) == pytest.approx(
        {"all": (15 + 50 + 40 + 110) / 13, "interpolation": (15 + 50 + 40) / 8}
    )
    for split in ("source", "shifted"):
        assert list(after[after.split == split].value) == list(before[before.split == split].value)
    assert "train_seconds" in set(after.metric)
