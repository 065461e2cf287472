import json
import shutil
from itertools import product

import pytest
import transformers

from nlp_ttt.experiments import EXPERIMENTS
from support import results, run, scores
from transferbench import load_run, main
from transferbench.registry import discover
from transferbench.storage.store import Store

QUICK = ("--preset", "quick", "--steps", 2, "--seeds", 1, "--methods", "finetune")


def test_smoke_runs_the_sample_and_trains_each_model_once(run_nlp, tmp_path, capsys):
    assert run_nlp() == 0
    shown = capsys.readouterr()
    assert "model-labelled" in shown.out
    assert "[3/3] sample finetune, ttt" in shown.err
    lines = (tmp_path / "out" / "predictions.jsonl").read_text().splitlines()
    rows = [json.loads(line) for line in lines]
    assert len(rows) == 6 * 28
    assert (rows[0]["text"], rows[0]["label"]) == ("The playground is closed today", 5)
    by_method = {
        name: [row for row in rows if row["method"] == name] for name in ("finetune", "ttt")
    }
    page = (tmp_path / "out" / "report.html").read_text()
    assert all(words in page for words in ("shifted: angle", "MLM loss before", "training changed"))
    for plain, adapted in zip(*by_method.values(), strict=True):
        assert adapted["unadapted_prediction"] == plain["prediction"]


def test_a_stored_checkpoint_reproduces_its_score(run_nlp, tmp_path):
    run_nlp("--methods", "finetune")
    (folder,) = Store(tmp_path / "out").folders()
    stored = scores(tmp_path / "out")["finetune", "", "0", "4", "shifted", "pearson"]
    assert load_run(folder.path).evaluate()[0]["shifted"]["pearson"] == float(stored)


def test_the_backends_agree(run_nlp, tmp_path):
    for backend in ("fabric", "accelerate"):
        assert (
            run_nlp("--methods", "aligned-ttt", "--backend", backend, out=tmp_path / backend) == 0
        )
    assert scores(tmp_path / "fabric") == scores(tmp_path / "accelerate")


def test_without_the_corpus_the_default_says_so_and_runs_the_sample(run_nlp, tmp_path, capsys):
    assert run_nlp(*QUICK) == 0
    assert "Running 'sample', which is no benchmark result" in capsys.readouterr().err
    assert {row["experiment"] for row in results(tmp_path / "out")} == {"sample"}


def test_a_named_experiment_never_switches_data(run_nlp, tmp_path, capsys):
    assert run_nlp("--experiment", "stsb-news") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "HTTP status 404" in line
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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--model", "no/such-model"), "is not a folder, and cannot be had from the Hub"),
        (("--set", "max_length=513"), "max_length must be at most 512"),
        (("--set", "step_sizes=[]"), "step_sizes is empty"),
        (("--methods", "tent"), "a regression has no entropy"),
        (("--methods", "domain-tuned"), "needs unlabelled target text"),
        (("--train", "a.csv"), "needs another --experiment, such as custom"),
        (("--experiment", "custom", "--train", "a.csv"), "needs --train FILE and --test FILE"),
        (("--experiment", "pos"), "where DIR/ud-ewt/ holds a file for each of train, validation"),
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


def test_the_quick_preset_learns_headline_similarity(real_data, tmp_path):
    options = ("--preset", "quick", "--experiment", "stsb-news", "--seeds", 1)
    assert run(tmp_path, "--suite", "nlp", *options, "--methods", "finetune") == 0
    final = {(row["split"], row["metric"]): float(row["value"]) for row in results(tmp_path)}
    assert final["source", "pearson"] > 0.75 > final["shifted", "pearson"]


@pytest.mark.parametrize("experiment", EXPERIMENTS, ids=lambda experiment: experiment.name)
def test_every_experiments_settings_belong_to_its_task_or_its_methods(experiment):
    shelf = discover().shelf("nlp")
    owners = [shelf.tasks[experiment.task], *(shelf.methods[name] for name in experiment.methods)]
    owners = [owner.load() for owner in owners]
    # This one lists no test-time method, and its presets size any that `--methods` adds.
    spare = {"maskings"} if experiment.name == "stsb-held-out" else set()
    for preset, variant in product(experiment.presets.values(), experiment.variants.values()):
        values = {**preset.settings, **experiment.settings, **variant}
        values = {key: value for key, value in values.items() if "." not in key}
        built = [owner.from_values(values) for owner in owners]
        assert set(values) - spare <= {
            name for settings in built for name in settings.setting_names()
        }
    assert len(experiment.presets) == 4


def test_the_grid_runs_on_real_tweets(real_data, run_nlp, tmp_path):
    options = ("--experiment", "conll-wnut-grid", "--data-dir", real_data, "--steps", 1)
    assert run_nlp(*options, "--methods", "meta-ttt,tent,domain-tuned") == 0
    found = {(row["method"], row["split"], row["metric"]) for row in results(tmp_path / "out")}
    assert {("tent", "shifted", "gain_low"), ("domain-tuned", "shifted", "f1")} <= found


def test_prefetch_fetches_and_never_settles_for_the_sample(run_nlp, models, data_dir, capsys):
    command = ["prefetch", "--suite", "nlp", "--model", models["bert"]]
    assert main(command) == 2
    assert main([*command, "--data-dir", str(data_dir)]) == 0
    assert capsys.readouterr().out == f"Ready: nlp stsb-news {models['bert']}\n"


def test_adding_a_test_time_method_trains_nothing_again(run_nlp, tmp_path, monkeypatch):
    assert run_nlp("--methods", "finetune,ttt", out=tmp_path / "together") == 0
    assert run_nlp("--methods", "finetune") == 0
    monkeypatch.setattr("nlp_ttt.methods.finetune.FineTuner.update", None)
    assert run_nlp("--methods", "ttt") == 0
    assert scores(tmp_path / "out") == scores(tmp_path / "together")
