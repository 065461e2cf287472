"""Downloads, from a mirror on this machine."""

import gzip
import hashlib
import io
import json
import re
import sys

import pyarrow
import pytest
from pyarrow import parquet

from mirror import serving
from nlp_ttt.corpora import corpus as corpus_module
from nlp_ttt.corpora.corpus import Corpus
from nlp_ttt.corpora.downloads import address
from nlp_ttt.corpora.imdb import in_published_order
from nlp_ttt.corpora.sources import Source, notice, pinned_sources
from nlp_ttt.reading.rows import Row, column
from nlp_ttt.tasks.entities import entities
from nlp_ttt.tasks.language import documents
from nlp_ttt.tasks.questions import SquadShifts
from nlp_ttt.tasks.sentiment import SST2IMDb, reviews
from nlp_ttt.tasks.similarity import STSB
from nlp_ttt.tasks.words import ConllWnut, coarse_splits
from transferbench import UsageError

CONTENT = b"Mira\tB-person\nsings\tO\n"
CHECKSUMS = (
    f"sha256:{hashlib.sha256(CONTENT).hexdigest()}",
    "git:0536eb989514289616f6481984f330066256567c",  # From `git hash-object`.
)
TWEETS = Corpus("wnut16", {"tokens": column("tokens")})
CONLL_TAGS = ["O", *(f"{role}-{name}" for name in ("PER", "ORG", "LOC", "MISC") for role in "BI")]


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    monkeypatch.delenv("HF_ENDPOINT", raising=False)
    with serving(monkeypatch, tmp_path / "cache") as server:
        yield server


@pytest.fixture
def pin(mirror, monkeypatch):
    """Makes `CONTENT` the one pinned file."""

    def with_checksum(checksum=CHECKSUMS[0]):
        source = Source("wnut16", "test", "github", "a/b", "c0", "data/test", checksum)
        monkeypatch.setattr(corpus_module, "pinned_sources", lambda: [source])
        mirror.files["a/b/c0/data/test"] = CONTENT

    return with_checksum


def words(data_dir=None):
    return TWEETS.load(data_dir, "test")[0][0].words("tokens")


def cached(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize("checksum", CHECKSUMS)
def test_a_file_is_downloaded_once_unless_it_is_damaged(pin, mirror, tmp_path, capsys, checksum):
    pin(checksum)
    assert words() == words() == words(str(tmp_path / "cache")) == ["Mira", "sings"]
    assert len(mirror.requests) == 1
    assert capsys.readouterr().err.count("Credit: Strauss et al. 2016. Terms: ") == 1
    (path,) = cached(tmp_path)
    path.write_bytes(CONTENT.replace(b"Mira", b"Myra"))
    with pytest.raises(UsageError, match="does not have the checksum"):
        words(str(tmp_path / "cache"))
    assert words() == ["Mira", "sings"]


@pytest.mark.parametrize("checksum", CHECKSUMS)
@pytest.mark.parametrize("fault", ["cut short", "does not have the checksum", "HTTP status 404"])
def test_a_failed_download_leaves_nothing_behind(pin, mirror, tmp_path, checksum, fault):
    pin(checksum)
    mirror.cut = fault == "cut short"
    if not mirror.cut:
        mirror.files = {} if "404" in fault else dict.fromkeys(mirror.files, CONTENT.upper())
    with pytest.raises(UsageError, match=fault):
        words()
    assert not cached(tmp_path)
    pin(checksum)
    mirror.cut = False
    assert words() == ["Mira", "sings"]


def test_a_terminal_shows_progress(pin, capsys, monkeypatch):
    pin()
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    words()
    assert "100%" in capsys.readouterr().err


def test_every_source_is_pinned_and_credited(monkeypatch):
    monkeypatch.delenv("TRANSFERBENCH_MIRROR")
    monkeypatch.delenv("HF_ENDPOINT", raising=False)
    hosts = r"https://(raw\.githubusercontent\.com/[^/]+/[^/]+|huggingface\.co/datasets/.+/resolve)"
    for source in pinned_sources():
        assert re.match(hosts + "/[0-9a-f]{40}/", address(source))
        assert re.fullmatch("(sha256|git|examples):[0-9a-f]{40,64}", source.checksum)
        assert "Terms" in notice(source.corpus)


def as_parquet(records, names=None):
    table, file = pyarrow.Table.from_pylist(records), io.BytesIO()
    metadata = {"huggingface": json.dumps({"info": {"features": names or {}}})}
    parquet.write_table(table.replace_schema_metadata(metadata), file)
    return file.getvalue()


def serve_hub(mirror, name, content):
    """`content` gives a split's file."""
    for source in pinned_sources():
        if source.corpus == name:
            mirror.files[address(source).removeprefix(f"{mirror.url}/")] = content(source.split)


def test_a_hub_file_is_judged_by_its_examples(mirror, tmp_path, capsys):
    conll = Corpus("conll2003", {"tokens": column("tokens")})
    serve_hub(mirror, "conll2003", lambda split: b"<html>Sign in</html>")
    with pytest.raises(UsageError, match="That download was not kept"):
        conll.load(None, "test")
    assert not cached(tmp_path)
    serve_hub(mirror, "conll2003", lambda split: as_parquet([{"tokens": ["a"]}]))
    conll.load(None, "test")
    assert "does not hold the examples behind the published results" in capsys.readouterr().err


def test_imdbs_order_follows_from_its_texts():
    rows = [Row("", {"text": f"review {n}"}) for n in range(9)]
    assert in_published_order("test", rows) == in_published_order("test", rows[::-1])
    assert len(in_published_order("test", rows)) == 9


@pytest.fixture
def upstream(mirror, real_data):
    """Serves the pinned files of which the data folder has copies."""
    if not (folder := real_data / "upstream").is_dir():
        pytest.skip("needs TRANSFERBENCH_DATA/upstream")
    for source in pinned_sources():
        if (path := folder / source.relative_path).exists():
            mirror.files[source.relative_path.as_posix()] = path.read_bytes()
    return str(real_data)


def local(folder, name, split):
    with gzip.open(f"{folder}/{name}/{split}.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


@pytest.mark.parametrize(
    ("name", "splits"),
    [
        ("tweebank", "train validation test"),
        ("pceec2", "train test"),
        ("ud-ewt", "validation test"),
    ],
)
def test_a_downloaded_treebank_equals_the_local_copy(upstream, name, splits):
    splits = splits.split()
    assert coarse_splits(None, name, *splits) == coarse_splits(upstream, name, *splits)


def test_the_hubs_layouts_give_the_local_examples(mirror, upstream, capsys):
    def stsb(split):
        records = [{"dataset": row.pop("source"), **row} for row in local(upstream, "stsb", split)]
        return gzip.compress("\n".join(map(json.dumps, records)).encode(), 1)

    def conll(split):
        records = local(upstream, "conll2003", split)
        for record in records:
            record["ner_tags"] = list(map(CONLL_TAGS.index, record["ner_tags"]))
            record["pos_tags"] = [0] * len(record["tokens"])
        return as_parquet(records, {"ner_tags": {"feature": {"names": CONLL_TAGS}}})

    def imdb(split):
        more = [{"text": f"review {n}", "label": -1} for n in range(500) if split != "test"]
        records = sorted(
            local(upstream, "imdb", split) + more, key=lambda row: (row["label"], row["text"])
        )
        return as_parquet(records, {"label": {"names": ["neg", "pos"]}})

    def sst2(split):
        return as_parquet(
            local(upstream, "sst2", split), {"label": {"names": ["negative", "positive"]}}
        )

    for name, content in {"stsb": stsb, "conll2003": conll, "imdb": imdb, "sst2": sst2}.items():
        serve_hub(mirror, name, content)
    # No warning means that the examples have the digests of the copy behind the published results.
    SST2IMDb().load(None)
    for task in (STSB(), ConllWnut()):
        assert task.load(None) == task.load(upstream)
    assert "warning" not in capsys.readouterr().err


def test_amazons_files_are_joined_in_order(mirror, real_data, monkeypatch):
    """On the first lines of each, since the whole files name their reviewers."""
    samples, sources = real_data / "raw-samples" / "amazon", []
    for source in pinned_sources():
        if source.corpus in ("amazon-clothing", "amazon-movies"):
            name = source.relative_path.name.replace("test_", "train_").replace(
                "dataset", "movies_dataset"
            )
            content = mirror.files[source.relative_path.as_posix()] = (samples / name).read_bytes()
            sources.append(
                source._replace(checksum=f"sha256:{hashlib.sha256(content).hexdigest()}")
            )
    monkeypatch.setattr(corpus_module, "pinned_sources", lambda: sources)

    def examples(rows):
        return [(row.text("text"), row.number("label")) for row in rows]

    whole = examples(reviews(str(real_data), "clothing")[1])
    assert examples(reviews(None, "clothing")[1]) == whole[:40] + whole[2500:2540]
    movies = {
        (row["text"].strip(), row["rating"]) for row in local(real_data, "amazon-movies", "test")
    }
    assert {example for half in reviews(None, "movies") for example in examples(half)} <= movies


def test_the_question_corpora_have_their_published_sizes(upstream):
    splits = SquadShifts().load(None).splits
    assert [len(split.texts) for split in splits.values()] == [198, 992, 9803, 9885, 7938]
    (_, passage), ((answer, start), *_) = splits["shifted"].examples[0]
    assert passage[start:].startswith(answer)


def test_crossner_comes_in_conlls_types(upstream):
    for domain, size in {"ai": 431, "music": 465, "science": 543}.items():
        (test,) = entities(None, f"crossner-{domain}", "test")
        assert len(test.texts) == size
        assert {tag for tags in test.labels for tag in tags} == set(CONLL_TAGS)


@pytest.mark.parametrize(
    ("name", "sizes"), [("gsm8k", (1319, 7473)), ("pubmedqa", (500, 500)), ("pceec2", (196, 514))]
)
def test_language_corpora_keep_test_and_training_text_apart(upstream, name, sizes):
    test, train = documents(upstream, name)
    assert (len(test), len(train)) == sizes
    assert not set(test) & set(train)
