"""Files in the shapes that users have, as `transferbench inspect` reports them."""

import json
import shutil
import tracemalloc
from pathlib import Path

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from nlp_ttt import inspection
from nlp_ttt.reading.cells import as_list
from nlp_ttt.reading.texts import read_texts
from transferbench import UsageError, main

FILES = Path(__file__).parent / "files"
KETTLE = "the kettle works well"
MIRA = (["Mira", "visited", "Lakeside", "Park"], ["B-PER", "O", "B-LOC", "I-LOC"])
HELLO = (["Hello", "", "Mira"], ["O", "O", "B-PER"])
TYPES = {"PER": 10, "LOC": 5, "ORG": 5}
POLARITY = {"pos": 5, "neg": 5}
CONLL_TAGS = "O,B-PER,I-PER,B-ORG,I-ORG,B-LOC,I-LOC"


@pytest.fixture
def inspect(tmp_path, capsys, monkeypatch):
    """The JSON about a file, or about new `content`, or else the error. It counts no tokens."""
    monkeypatch.setattr(inspection, "_shares", lambda *_, **__: {})

    def report(name, *settings, content=None):
        path = FILES / name if content is None else tmp_path / name
        if content is not None:
            path.write_text(content, encoding="utf-8")
        status = main(["inspect", str(path), "--json", *(f"--set={pair}" for pair in settings)])
        shown = capsys.readouterr()
        return shown.err if status else json.loads(shown.out)

    return report


def first(report):
    example = report["example"]
    pair = (example["text"], example["text_pair"]) if "text_pair" in example else None
    return example.get("tokens") or pair or example["text"], example["label"]


CASES = {
    "ok.csv": ("classification", 10, 0, POLARITY, (KETTLE, "pos")),
    "sheet.xlsx": ("classification", 10, 0, POLARITY, (KETTLE, "pos")),
    "unicode-text.txt": ("classification", 10, 0, POLARITY, (KETTLE, "pos")),
    "fasttext.txt": ("classification", 10, 0, POLARITY, (KETTLE, "pos")),
    "other-columns.csv": ("classification", 10, 0, POLARITY, (KETTLE, "pos")),
    "headerless.csv": ("classification", 10, 0, {"1": 5, "2": 5}, (KETTLE, 1)),
    "missing-text.json": ("classification", 9, 1, {"1": 5, "5": 4}, (KETTLE, 1)),
    "intents-30.csv": (
        *("classification", 90, 0, {str(n): 3 for n in range(30)}, (f"{KETTLE} number 0", 0)),
    ),
    "qnli.tsv": (
        *("classification", 10, 0, {"entailment": 5, "not_entailment": 5}),
        (("Does it work?", KETTLE), "entailment"),
    ),
    "dash-label.jsonl": (
        *("classification", 9, 1, {"entailment": 4, "contradiction": 3, "neutral": 2}),
        ((KETTLE, "the paint came off"), "entailment"),
    ),
    "minus-one.jsonl": (
        *("classification", 9, 1, {"0": 4, "1": 2, "2": 3}, ((KETTLE, "the paint came off"), 0)),
    ),
    "typed.conll": ("entities", 10, 0, TYPES, MIRA),
    "indexed.conll": ("entities", 10, 0, TYPES, MIRA),
    "comments.conll": ("entities", 10, 0, TYPES, MIRA),
    "tag-first.bio": ("entities", 10, 0, TYPES, MIRA),
    "pandas-lists.csv": ("entities", 10, 0, TYPES, MIRA),
    "word-per-row.csv": ("entities", 10, 0, TYPES, MIRA),
    "blank-token.conll": ("entities", 11, 0, {**TYPES, "PER": 11}, HELLO),
    "nbsp-token.conll": ("entities", 11, 0, {**TYPES, "PER": 11}, HELLO),
    "qa.jsonl": ("questions", 10, 0, {}, (("what?", KETTLE), [["kettle", 4]])),
    "unlabelled.csv": ("unlabelled", 10, 0, {}, (KETTLE, None)),
    "unlabelled.txt": ("unlabelled", 10, 0, {}, (KETTLE, None)),
}


@pytest.mark.parametrize("name", CASES)
def test_each_shape_is_read_whatever_its_extension(inspect, tmp_path, name):
    for path in (name, shutil.copy(FILES / name, tmp_path / "train.txt")):
        report = inspect(path)
        facts = (report[key] for key in ("kind", "rows", "skipped", "classes"))
        assert (*facts, first(report)) == CASES[name]


@pytest.mark.parametrize(
    ("name", "settings", "example"),
    [
        ("int-ner-tags.jsonl", [f"classes={CONLL_TAGS}"], MIRA),
        ("int-ner-tags.jsonl", ["kind=tagging"], (MIRA[0], [1, 0, 5, 6])),
        ("typed.conll", ["kind=spans"], (MIRA[0], ["B", "O", "B", "I"])),
        ("cp1252-spill.csv", ["text_column=v2", "label_column=v1"], (f"{KETTLE} for £0", "pos")),
        ("cp1252-spill.csv", ["text_column=2", "label_column=1"], (f"{KETTLE} for £0", "pos")),
        ("ok.csv", ["text_column=1", "label_column=2"], (KETTLE, "pos")),
        (
            "headerless.csv",
            ["text_column=2", "pair_column=3", "label_column=1", "classes=none,World,Sport"],
            (("Title 0", KETTLE), "World"),
        ),
    ],
)
def test_settings_settle_what_a_file_leaves_open(inspect, name, settings, example):
    report = inspect(name, *settings)
    assert (report["rows"], first(report)) == (10, example)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("int-ner-tags.jsonl", "--set classes=O,B-PER"),
        ("multilabel.csv", "line 4: 'joy,anger' is several labels for one text. Multi-label"),
        ("multilabel.jsonl", "line 3: [0, 1] is several labels for one text. Multi-label"),
        ("cp1252-spill.csv", "Line 1 reads ['v1', 'v2', '', '', '']. Name columns"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(inspect, name, message):
    assert message in inspect(name)


@pytest.mark.parametrize(
    "content",
    [
        "# id 0\tdomain=en\n# _ _ O\nMira _ _ B-PER\nAcme _ _ B-ORG\n\nAcme _ _ B-ORG\n",
        "# newdoc\n#\tO\nMira\tB-PER\nAcme\tB-ORG\n\n#acme\tB-ORG\n",
        "#\turl\t2009\n1\t#\tO\tO\n2\tMira\tB-PER\tO\n3\tAcme\tB-ORG\tB-PER\n\n1\tA\tB-ORG\tO\n",
        "1\t#\tO\t-\t-\n2\tMira\tB-PER\t-\tann\n3\tAcme\tB-ORG\t-\tann\n\n1\tA\tB-ORG\t-\t-\n",
        "word\ttag\n#\tO\nMira\tS-PER\nAcme\tS-ORG\n\ntext\tS-ORG\n",
        "Sentence #,Word,POS,Tag\nSentence: 1,#,X,O\n,Mira,N,B-PER\n,Acme,N,B-ORG\n"
        "Sentence: 2,Acme,N,B-ORG\n",
        "tokens,ner_tags\n\"['#' 'Mira'\n 'Acme']\",['O' 'B-PER' 'B-ORG']\n['A'],['B-ORG']\n",
    ],
    ids=["multiconer", "hashtags", "germeval", "uner", "header", "kaggle", "numpy"],
)
def test_other_entity_corpora(inspect, content):
    report = inspect("a.tsv", content=content)
    assert (report["rows"], report["classes"]) == (2, {"ORG": 2, "PER": 1})
    assert first(report) == (["#", "Mira", "Acme"], ["O", "B-PER", "B-ORG"])


def test_a_stray_tag_does_not_turn_entities_into_tagging(inspect):
    report = inspect("a.conll", content="a B-PER\nb O\n\nc LOC\nd B-ORG\n")
    assert "line 4: 'LOC' is not a span tag" in report


def test_types_alone_are_entities_on_request(inspect):
    report = inspect("a.txt", "kind=entities", content="in\tO\nNew\tplace\nYork\tplace\n\nA\tO\n")
    assert first(report)[1] == ["O", "B-place", "I-place"]


def test_the_hubs_parquet_names_its_tags(inspect, tmp_path):
    features = {"ner_tags": {"feature": {"names": CONLL_TAGS.split(",")}, "_type": "Sequence"}}
    table = pyarrow.table({"tokens": [MIRA[0]], "ner_tags": [[1, 0, 5, 6]]})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(table.replace_schema_metadata(metadata), tmp_path / "train")
    assert first(inspect(tmp_path / "train")) == MIRA


@pytest.mark.parametrize(
    ("column", "labels", "expected"),
    [
        ("label", ["caf\u00e9", "cafe\u0301", "CAF\u00c9", "tea"], {"café": 3, "tea": 1}),
        ("label", ["pos", "Pos.", "\uff50\uff4f\uff53", "neg"], {"pos": 3, "neg": 1}),
        ("label", ["12,500", "900", "12500"], {"12500": 2, "900": 1}),
        ("label", ["-1", "1", "1"], {"1": 2, "-1": 1}),
        ("label", ["-2", "-1", "0", "1"], {"-2": 1, "-1": 1, "0": 1, "1": 1}),
        ("label", ["+", "-", "-"], {"-": 2, "+": 1}),
        ("label", ["1", "NA", "0", ""], {"1": 1, "0": 1}),
        ("label", ["[3]", "[4]"], {"3": 1, "4": 1}),
        ("label", ["Arts, Film", "Arts"], {"Arts, Film": 1, "Arts": 1}),
        ("label", ["8", "20", "8,20", "8,20,1"], "Multi-label"),
        ("label", ["12,500", "3,250"], "'12,500' could be 12500 or 12.5"),
        ("label", ["O", "B-PER"], "Add one called sentence_id"),
        ("score", list(range(30)) * 3, "regression"),
        ("label", [1900 + n for n in range(30)] * 3, "regression"),
        ("label", ["2", "5", "2,5"], "regression"),
    ],
)
def test_labels_mean_what_their_writer_meant(inspect, column, labels, expected):
    content = f"text;{column}\n" + "".join(f"some text;{label}\n" for label in labels)
    report = inspect("a.csv", content=content)
    if isinstance(report, str):
        assert expected in report
    else:
        assert report["classes" if isinstance(expected, dict) else "kind"] == expected


def test_the_decimal_mark_can_be_given(inspect):
    content = "text;score\na;12,500\nb;3,250\n"
    assert first(inspect("a.csv", "decimal_mark=point", content=content)) == ("a", 12_500)
    assert first(inspect("a.csv", "decimal_mark=comma", content=content)) == ("a", 12.5)


def test_text_that_spilt_into_unnamed_columns_is_whole(inspect):
    report = inspect("a.csv", content="label,text,,\npos,well, really,\nneg,no,,\n")
    assert first(report) == ("well, really", "pos")


SQUAD = {"question": "what?", "answers": [{"text": "pool", "answer_start": 5}]}


@pytest.mark.parametrize(
    ("content", "start"),
    [
        (
            json.dumps(
                {
                    "data": [
                        {
                            "paragraphs": [
                                {"context": " the pool", "qas": [SQUAD, {**SQUAD, "answers": []}]}
                            ]
                        }
                    ]
                }
            ),
            5,
        ),
        ("question,context,answer\nwhat?, the pool,pool\nwhat?,the pool,oven\n", -1),
        ("question,context,answer,answer_start\nwhat?, the pool,pool,4\nwhat?,a,,\n", -1),
        (
            "question|context|answers\nwhat?| the pool|{'text': array(['pool'], dtype=object), "
            "'answer_start': array([5], dtype=int32)}\nwhat?|a|{'text': [], 'answer_start': []}\n",
            5,
        ),
    ],
)
def test_questions_keep_their_places_and_need_an_answer(inspect, content, start):
    report = inspect("a", content=content)
    assert (report["kind"], report["rows"], report["skipped"]) == ("questions", 1, 1)
    assert first(report) == (("what?", " the pool"), [["pool", start]])


@given(st.lists(st.text(), min_size=1, max_size=4))
def test_a_printed_list_comes_back(words):
    assert as_list(repr(words)) == as_list(json.dumps(words)) == words


@pytest.mark.parametrize(
    ("name", "content", "kind", "expected"),
    [
        (
            "a.txt",
            "Well, text, yes\n\nreview\n",
            "classification",
            {1: ("Well, text, yes",), 3: ("review",)},
        ),
        (
            "a.csv",
            'text\nWell, yes\n"No, no"\n',
            "classification",
            {2: ("Well, yes",), 3: ("No, no",)},
        ),
        ("a.csv", "id,text\n1,a\n2,\n3,b\n", "classification", {2: ("a",), 4: ("b",)}),
        ("a.jsonl", '{"text": "a \\ud83d"}', "classification", {1: ("a ?",)}),
        ("a.txt", "a b\nc\n", "entities", {1: ("a", "b"), 2: ("c",)}),
        ("a.txt", "a\nb\n\nc\n", "entities", {1: ("a", "b"), 4: ("c",)}),
        ("a.conll", "a O\nb O\n\nc O\n", "entities", {1: ("a", "b"), 4: ("c",)}),
        ("a.csv", "context,question\n a,b\n", "questions", {2: ("b", " a")}),
        ("a.txt", "  a  b\n", "language", {1: ("  a  b",)}),
    ],
)
def test_texts_to_predict_on(tmp_path, name, content, kind, expected):
    (tmp_path / name).write_text(content)
    assert dict(read_texts(tmp_path / name, kind)) == expected


def test_a_model_of_pairs_needs_pairs():
    with pytest.raises(UsageError, match="one text to a row, and the model takes two"):
        list(read_texts(FILES / "ok.csv", "classification", paired=True))


@pytest.mark.parametrize("line", ["{}\n", '{{"text": "{}"}}\n'])
def test_texts_are_streamed(tmp_path, line):
    (path := tmp_path / "a.txt").write_text(line.format("word" * 250) * 12_000)
    tracemalloc.start()
    count = sum(1 for _ in read_texts(path, "classification"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 12_000
    assert peak < path.stat().st_size / 2
