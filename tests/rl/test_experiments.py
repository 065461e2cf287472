import math

import pytest

from rl_adapter.experiments import EXPERIMENTS
from support import results, run, scores
from transferbench.execution.scheduling import make_jobs
from transferbench.planning.plan import plan
from transferbench.planning.request import Request
from transferbench.registry import discover
from transferbench.storage.store import Store

every_experiment = pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda each: each.name)


def planned(experiment, preset):
    request = Request(suite="rl", experiment=experiment.name, preset=preset, seeds=1, device="cpu")
    return plan(request, discover())


@every_experiment
def test_every_variant_trains_at_smoke_size(tmp_path, experiment):
    runs, store = planned(experiment, "smoke"), Store(tmp_path)
    for job in make_jobs(runs, store, workers=1, cores=1):
        job.start("cpu")
        assert job.attempt(lambda *_: None) is None
    assert len({planned_run.recipe.config_id for planned_run in runs}) == len(runs)
    for planned_run in runs:
        final = {(r["split"], r["metric"]): r["value"] for r in store.folder(planned_run).records()}
        assert store.folder(planned_run).is_done()
        assert final["all", "updates"] > 0
        assert math.isfinite(final["all", "aer"] + final["source", "aer"])


@every_experiment
def test_paper_keeps_the_papers_protocol(experiment):
    assert list(experiment.presets) == ["smoke", "quick", "standard", "paper"]
    for planned_run in planned(experiment, "paper"):
        settings = planned_run.recipe.method.values()
        assert (settings.get("sampling", "uniform"), settings.get("envs", 1)) == ("uniform", 1)
        assert (settings["width_scale"], settings["batch_size"]) == (1, 256)


def test_the_backends_agree(tmp_path):
    for backend in ("fabric", "accelerate"):
        assert run(tmp_path / backend, "--suite", "rl", "--backend", backend) == 0
    assert scores(tmp_path / "fabric") == scores(tmp_path / "accelerate")


@pytest.mark.parametrize(("name", "figure"), [("ode-1d", "return"), ("ode-2d", "concat")])
def test_the_report_shows_return_by_context(tmp_path, name, figure):
    run(tmp_path, "--suite", "rl", "--experiment", name, "--methods", "concat", "--seeds", 3)
    assert f"contexts marked: {figure}" in (tmp_path / "report.html").read_text()
    splits = {row["split"] for row in results(tmp_path) if row["metric"] == "aer"}
    assert splits == {"all", "source", "shifted", "interpolation", "extrapolation"}
