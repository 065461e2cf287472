import re
import shutil
from pathlib import Path

import pytest
import torch
import transformers

import nlp_ttt
from nlp_ttt.similarity import Sample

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
