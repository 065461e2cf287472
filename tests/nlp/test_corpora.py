"""The built-in shifts, and source files in their own formats, on the real data."""

import gzip
import json

import pytest

from nlp_ttt.reading.rows import column
from nlp_ttt.reading.tables import read_table
from nlp_ttt.tasks.custom import Custom
from nlp_ttt.tasks.sentiment import Amazon, SST2IMDb
from nlp_ttt.tasks.similarity import STSB
from nlp_ttt.tasks.tagsets import TAGSETS
from nlp_ttt.tasks.words import ConllWnut, PartsOfSpeech
from transferbench import UsageError


@pytest.mark.parametrize(
    ("task", "sizes", "unlabelled"),
    [
        (STSB(), [1999, 250, 250, 250], 1000),
        (SST2IMDb(), [66_349, 1000, 872, 25_000], 5000),
        (ConllWnut(), [14_041, 3453, 3250, 3850], 2394),
        (Amazon(), [3000, 500, 500, 2250, 500], 2250 + 2500),
        (PartsOfSpeech(), [12_544, 2001, 2077, 1201, 1958], 1639 + 5136),
    ],
)
def test_each_shift_has_its_published_sizes(real_data, task, sizes, unlabelled):
    data = task.load(str(real_data))
    assert [len(split.texts) for split in data.splits.values()] == sizes
    assert len(data.unlabelled) == unlabelled
    if isinstance(task, ConllWnut):
        counts = [sum(tags.count("B") for tags in split.labels) for split in data.splits.values()]
        assert counts == [23_499, 5648, 5942, 3473]


def clean(path):
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


@pytest.mark.parametrize(
    ("raw", "twin", "text", "label"),
    [
        ("sst2/dev.tsv", "sst2/validation", ["sentence"], "label"),
        ("stsb/sts-test.csv", "stsb/test", ["sentence1", "sentence2"], "score"),
        ("stsb/sts-dev.csv", "stsb/validation", ["sentence1", "sentence2"], "score"),
        ("amazon/train_Clothing.json", "amazon-clothing/train", ["text"], "rating"),
        ("amazon/movies_dataset.csv", "amazon-movies/test", ["text"], "rating"),
        ("conll2003/eng.testa", "conll2003/validation", "tokens", "ner_tags"),
        ("wnut16/dev", "wnut16/validation", "tokens", "ner_tags"),
        ("ud-ewt/en_ewt-ud-dev.conllu", "ud-ewt/validation", "tokens", "pos_tags"),
        ("tweebank/en-ud-tweet-test.conllu", "tweebank/test", "tokens", "pos_tags"),
        ("pceec2/basire.psd", "pceec2/test", "tokens", "pos_tags"),
    ],
)
def test_source_files_read_as_their_converted_twins(real_data, models, raw, twin, text, label):
    path = real_data / "raw-samples" / raw
    named = {"label_column": "rating"} if "movies" in raw else {}
    named |= {"kind": "spans"} if label == "ner_tags" else {}
    task = Custom(model=models["bert"], train=str(path), test=str(path), **named)
    split = task.load(None).splits["shifted"]
    known = set()
    for record in clean(real_data / f"{twin}.jsonl.gz"):
        words = record[text] if text == "tokens" else [record[name].strip() for name in text]
        answer = [tag[0] for tag in record[label]] if label == "ner_tags" else record[label]
        known.add((tuple(words), tuple(answer) if text == "tokens" else answer))
    found = [
        (words, tuple(answer) if text == "tokens" else answer) for words, answer in split.examples
    ]
    assert len(found) >= 20
    assert set(found) <= known
    if "sts" in raw:
        assert len(found) == len(path.read_bytes().splitlines())


def test_glues_unlabelled_test_file_is_refused(real_data):
    with pytest.raises(UsageError, match=r"test\.tsv needs a header.*'label'"):
        read_table(real_data / "raw-samples/sst2/test.tsv", {"label": column("label")})


def test_penn_tags_mostly_coarsen_as_universal_ones_do(real_data):
    records = clean(real_data / "ud-ewt" / "test.jsonl.gz")
    pairs = [pair for row in records for pair in zip(row["pos_tags"], row["xpos"], strict=True)]
    coarse = [(TAGSETS["universal"](upos), TAGSETS["penn"](xpos)) for upos, xpos in pairs]
    assert None not in {tag for pair in coarse for tag in pair}
    assert sum(first == second for first, second in coarse) > 0.95 * len(pairs)


@pytest.mark.parametrize(
    ("tag", "coarse"),
    [("NPRS$", "NOUN"), ("HVD", "VERB"), ("ONE", "NUM"), ("OTHER", "ADJ"), ("OTHERS", "NOUN"),
     ("ADV+P", "ADV"), ("D+OTHER", "ADJ"), ("ADV21", "ADV"), ("PRO$", "PRON"), ("NN", None),
     ("CIPHER", "X"), ("NX", "NOUN"), ("NP", "NOUN")],
)  # fmt: skip
def test_historical_tags(tag, coarse):
    assert TAGSETS["historical"](tag) == coarse


def test_the_restricted_treebanks_can_be_brought_as_trees(tmp_path):
    trees = {
        "ptb": ("mrg", "( (S (NP-SBJ (PRP It)) (VP (VBZ rains) (-NONE- *)) (. .)) )\n"),
        "ppceme": ("psd", "( (IP-MAT (NP-SBJ (PRO It)) (VBP rayneth) (. .)) (ID A,1.1))\n"),
    }
    for corpus, (extension, tree) in trees.items():
        (tmp_path / corpus).mkdir()
        for split in ("train", "validation", "test"):
            (tmp_path / corpus / f"{split}.{extension}").write_text(tree * 2)
    data = PartsOfSpeech(source_corpus="ptb", shifted_corpora=("ppceme",)).load(str(tmp_path))
    assert data.splits["train"].labels == data.splits["shifted"].labels
    assert data.splits["shifted"].examples[0] == (("It", "rayneth", "."), ["PRON", "VERB", "PUNCT"])
