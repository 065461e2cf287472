import json
import os
import shutil

import pytest
import transformers

from nlp_ttt import corpora, hub
from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.similarity import STSB
from support import results, run, scores, train
from transferbench import load_checkpoint
from transferbench.store import Store

REAL_DATA = os.environ.get("TRANSFERBENCH_DATA")
QUICK = ("--preset", "quick", "--steps", 2, "--seeds", 1, "--methods", "finetune")


@pytest.fixture
def run_nlp(tmp_path, models, monkeypatch):
    """Runs the suite on a tiny model, on a machine with no network and an empty cache."""

    def unreachable(*arguments, **options):
        raise ConnectionError("no route to host")

    monkeypatch.delenv("TRANSFERBENCH_DATA", raising=False)
    monkeypatch.setattr(hub.HfApi, "repo_info", unreachable)
    monkeypatch.setattr(hub, "snapshot_download", unreachable)
    model = ("--suite", "nlp", "--model", models["bert"])
    return lambda *arguments, out=tmp_path / "out": run(out, *model, *arguments)


def test_smoke_runs_the_sample_and_trains_each_model_once(run_nlp, tmp_path, capsys):
    assert run_nlp() == 0
    shown = capsys.readouterr()
    assert "model-labelled" in shown.out
    assert "[2/2] sample finetune, ttt" in shown.err
    lines = (tmp_path / "out" / "predictions.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    assert len(rows) == 4 * 28
    assert (rows[0]["text"], rows[0]["label"]) == ("The playground is closed today", 5)
    by_method = {
        name: [row for row in rows if row["method"] == name] for name in ("finetune", "ttt")
    }
    for plain, adapted in zip(*by_method.values(), strict=True):
        assert adapted["unadapted_prediction"] == plain["prediction"]


def test_a_stored_checkpoint_reproduces_its_score(run_nlp, tmp_path, task):
    run_nlp("--methods", "finetune")
    (folder,) = Store(tmp_path / "out").folders()
    tuner = train(FineTune(), task, 1, seeds=[9])[0]
    tuner.parts()["model"].load_state_dict(load_checkpoint(folder.checkpoint)["model"])
    stored = scores(tmp_path / "out")["finetune", "", "0", "4", "shifted", "pearson"]
    assert tuner.evaluate()[0]["shifted"]["pearson"] == float(stored)


def test_the_backends_agree(run_nlp, tmp_path):
    for backend in ("fabric", "accelerate"):
        assert run_nlp("--backend", backend, out=tmp_path / backend) == 0
    assert scores(tmp_path / "fabric") == scores(tmp_path / "accelerate")


def test_without_the_corpus_the_default_says_so_and_runs_the_sample(run_nlp, tmp_path, capsys):
    assert run_nlp(*QUICK) == 0
    assert "Running 'sample', which is no benchmark result" in capsys.readouterr().err
    assert {row["experiment"] for row in results(tmp_path / "out")} == {"sample"}


def test_a_named_experiment_never_switches_data(run_nlp, tmp_path, capsys):
    assert run_nlp("--experiment", "stsb-news") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "no route to host" in line
    assert "--data-dir" in line
    assert not (tmp_path / "out").exists()


def test_a_broken_corpus_is_never_replaced_by_the_sample(run_nlp, data_dir, capsys):
    (data_dir / "stsb" / "test.tsv").unlink()
    assert run_nlp(*QUICK, "--data-dir", data_dir) == 2
    assert "has no stsb/test" in capsys.readouterr().err


def test_config_id_follows_the_data_and_not_its_place(run_nlp, data_dir, tmp_path, monkeypatch):
    def ids(*arguments):
        assert run_nlp(*QUICK, *arguments) == 0
        return {(row["experiment"], row["config_id"]) for row in results(tmp_path / "out")}

    first = ids("--data-dir", data_dir)
    moved = shutil.move(data_dir, tmp_path / "moved")
    monkeypatch.setenv("TRANSFERBENCH_DATA", str(moved))
    assert ids() == first
    with (moved / "stsb" / "train.tsv").open("a") as file:
        file.write("headlines\t3\tOne more\tAnd another\n")
    assert len(ids()) == 2


def test_the_hubs_layout_gives_the_same_splits(data_dir, tmp_path, monkeypatch):
    (tmp_path / "hub").mkdir()
    for split, rows in STSB.corpus.load(str(data_dir)).items():
        records = [{**row.cells, "dataset": row.cells["source"], "source": None} for row in rows]
        lines = [json.dumps({k: v for k, v in own.items() if v}) for own in records]
        (tmp_path / "hub" / f"{split}.jsonl").write_text("\n".join(lines))
    monkeypatch.setattr(corpora, "fetch", lambda *_: tmp_path / "hub")
    monkeypatch.setattr(corpora.datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    assert STSB().load(None) == STSB().load(str(data_dir))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--model", "no/such-model"), "is not a folder, and cannot be had from the Hub"),
        (("--set", "max_length=513"), "max_length must be at most 512"),
        (("--set", "step_sizes=[]"), "step_sizes is empty"),
        (("--set", "shifted_domain=recipe"), "Did you mean 'recipes'?"),
    ],
)
def test_bad_input(run_nlp, capsys, arguments, message):
    assert run_nlp(*arguments) == 2
    assert message in capsys.readouterr().err


def test_models_without_an_mlm_head_or_safe_weights_are_refused(run_nlp, models, tmp_path, capsys):
    folder = shutil.copytree(models["bert"], tmp_path / "model")
    transformers.AutoModel.from_pretrained(models["bert"]).save_pretrained(folder)
    assert run_nlp("--model", folder) == 2
    assert "no masked-language-modelling head" in capsys.readouterr().err
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert run_nlp("--model", folder) == 2
    assert "Pickled ones are not loaded" in capsys.readouterr().err


@pytest.mark.skipif(not REAL_DATA, reason="needs TRANSFERBENCH_DATA")
def test_stsb_has_its_published_sizes():
    sizes = {name: len(split.texts) for name, split in STSB().splits.items()}
    assert sizes == {"train": 1999, "validation": 250, "source": 250, "shifted": 250}


@pytest.mark.skipif(not REAL_DATA, reason="needs TRANSFERBENCH_DATA")
def test_the_quick_preset_learns_headline_similarity(tmp_path):
    options = ("--preset", "quick", "--experiment", "stsb-news", "--seeds", 1)
    assert run(tmp_path, "--suite", "nlp", *options, "--methods", "finetune") == 0
    final = {(row["split"], row["metric"]): float(row["value"]) for row in results(tmp_path)}
    assert final["source", "pearson"] > 0.75 > final["shifted", "pearson"]
