import numpy as np
import pandas
import pytest

import transferbench
from toy import Descent, register, run_toy

TOY = {"suite": "toy", "preset": "smoke", "device": "cpu", "plugins": [register]}


def test_run_returns_the_rows_of_the_runs_asked_for(tmp_path):
    assert run_toy(tmp_path, "--seeds", 2) == 0
    table = transferbench.run(**TOY, out=tmp_path, methods=["crawl"], seeds=np.int64(1))
    everything = transferbench.read_results(tmp_path)
    asked = everything.query("method == 'crawl' and seed == 0").reset_index(drop=True)
    assert 0 < len(asked) < len(everything)
    pandas.testing.assert_frame_equal(table, asked)


def test_it_takes_settings_a_grid_and_a_file(tmp_path):
    (tmp_path / "config.yaml").write_text("seeds: 1\nsteps: 4\nlr: 0.3\n")
    table = transferbench.run(
        **TOY,
        out=tmp_path / "out",
        config=tmp_path / "config.yaml",
        seeds=None,
        lr=0.01,
        settings={"crawl.steps": 6},
        grid={"slope": range(1, 3)},
    )
    runs = table[["method", "variant", "budget", "seed"]].drop_duplicates().to_numpy().tolist()
    assert runs == [
        [method, f"slope={slope}", budget, 0]
        for method, budget in (("descent", 4), ("crawl", 6))
        for slope in (1, 2)
    ]
    assert all('"lr": 0.01' in path.read_text() for path in tmp_path.rglob("config.json"))


def test_bad_input_raises_and_a_failed_run_warns(tmp_path):
    with pytest.raises(transferbench.UsageError, match="Did you mean 'seeds'"):
        transferbench.run(**TOY, out=tmp_path, sedes=1)
    with pytest.warns(UserWarning, match="1 of 3 runs failed"):
        table = transferbench.run(**TOY, out=tmp_path, methods="crawl", failing_seed=1)
    assert dict(zip(table.seed, table.status, strict=True)) == {0: "done", 1: "failed", 2: "done"}


def test_it_runs_a_method_that_no_worker_could_import_as_in_a_notebook(tmp_path):
    class Local(Descent):
        pass

    plugins = [register, lambda registry: registry.add_method("toy", "local", Local)]
    table = transferbench.run(**TOY | {"plugins": plugins}, out=tmp_path, methods="local")
    assert set(table.status) == {"done"}
