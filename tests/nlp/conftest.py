import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest
import torch
import transformers

import nlp_ttt
from nlp_ttt import hub
from nlp_ttt.tasks.custom import Custom
from nlp_ttt.tasks.similarity import Sample
from support import run

SAMPLE = Path(nlp_ttt.__file__).parent / "sample"
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
FAMILIES = {
    "bert": {"intermediate_size": 24},
    "distilbert": {"hidden_dim": 24},
    "roberta": {"intermediate_size": 24, "pad_token_id": 0},
}


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A folder for each family, with a tiny random model that knows the sample's words."""
    text = " ".join(path.read_text().lower() for path in SAMPLE.glob("*.tsv"))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(re.findall("[a-z]+", text)))]
    vocabulary = {word: index for index, word in enumerate(words)}
    folders = {}
    for family, options in FAMILIES.items():
        folder = folders[family] = str(tmp_path_factory.mktemp(family))
        config = transformers.AutoConfig.for_model(
            family, vocab_size=len(words), initializer_range=0.2, **SIZES, **options
        )
        torch.manual_seed(0)
        transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
        kind = "BertTokenizer" if family == "bert" else "DistilBertTokenizer"
        getattr(transformers, kind)(vocab=vocabulary).save_pretrained(folder)
    return folders


@pytest.fixture
def task(models):
    return Sample(model=models["bert"])


@pytest.fixture(scope="session")
def toy_tasks(models, tmp_path_factory):
    """A task for each kind of problem. The labels follow from where "closed" and "open" stand."""
    folder, rng = tmp_path_factory.mktemp("toys"), random.Random(0)
    fillers = {"train": ["the", "pool", "is", "today"], "test": ["the", "oven", "is", "water"]}
    labellers = {
        "classification": lambda words: "Shut" if "closed" in words else "free",
        "tagging": lambda words: [word[0] for word in words.split()],
        "spans": lambda words: ["B-X" if w in ("open", "closed") else "O" for w in words.split()],
    }
    tasks = {"regression": Sample(model=models["bert"])}
    for kind, label in labellers.items():
        for name, count in (("train", 60), ("test", 10)):
            with (folder / f"{kind}-{name}.jsonl").open("w") as file:
                for index in range(count):
                    words = [*rng.choices(fillers["train"], k=3), ("open", "closed")[index % 2]]
                    words += rng.choices(fillers[name], k=index % 3) if kind != "tagging" else []
                    text = " ".join(rng.sample(words, len(words)))
                    print(json.dumps({"text": text, "label": label(text)}), file=file)
        files = {name: str(folder / f"{kind}-{name}.jsonl") for name in ("train", "test")}
        tasks[kind] = Custom(model=models["bert"], **files)
    return tasks


@pytest.fixture
def run_nlp(tmp_path, models, monkeypatch):
    """Runs the suite on a tiny model, on a machine with no network and an empty cache."""

    def unreachable(*arguments, **options):
        raise ConnectionError("no route to host")

    monkeypatch.delenv("TRANSFERBENCH_DATA", raising=False)
    monkeypatch.delenv("HF_ENDPOINT", raising=False)
    monkeypatch.setattr(hub.HfApi, "repo_info", unreachable)
    monkeypatch.setattr(hub, "snapshot_download", unreachable)
    model = ("--suite", "nlp", "--model", models["bert"])
    return lambda *arguments, out=tmp_path / "out": run(out, *model, *arguments)


@pytest.fixture
def on_hub():
    """Returns the name of a model if it can be downloaded, and otherwise skips the test."""

    def reachable(name):
        try:
            hub.fetch(name, "model", ["config.json"])
        except hub.HubError as error:
            pytest.skip(f"needs {name} from the Hub: {error}")
        return name

    return reachable


@pytest.fixture
def real_data():
    if not (folder := os.environ.get("TRANSFERBENCH_DATA")):
        pytest.skip("needs TRANSFERBENCH_DATA")
    return Path(folder)


@pytest.fixture
def data_dir(tmp_path):
    """The sample, laid out as a user's copy of STS-B."""
    (tmp_path / "data" / "stsb").mkdir(parents=True)
    for path in SAMPLE.glob("*.tsv"):
        copy = Path(shutil.copy(path, tmp_path / "data" / "stsb"))
        copy.write_text(
            copy.read_text().replace("notices", "headlines").replace("recipes", "MSRpar")
        )
    return tmp_path / "data"
