"""The user's files side by side: other columns, other labels, several shifts, a model's head."""

import json
import re
import shutil
from pathlib import Path

import pytest

from nlp_ttt.problems import Classification, Entities, LanguageModelling, SpanFinding
from nlp_ttt.tasks.custom import Custom
from support import results
from transferbench import UsageError, main

FILES = Path(__file__).parent / "files"
OK, TYPED = str(FILES / "ok.csv"), str(FILES / "typed.conll")
STARS = "body,stars\nthe pool,5\nthe oven,1\nthe water,3\nthe door,4.0\n"
TWEETS = "Paris B-geo-loc\nand O\nDune B-movie\n\nAda B-person\n"
SENTIMENT = ("ForSequenceClassification", "POSITIVE", "NEGATIVE")
NER = ("ForTokenClassification", "O", "B-Org", "I-Org", "B-Per", "I-Per", "B-Loc", "I-Loc")


@pytest.fixture
def write(tmp_path):
    def file(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
        return str(tmp_path / name)

    return file


@pytest.fixture
def load(models, tmp_path):
    """`head` is the end of an architecture's name, and then its labels."""

    def data(head=None, **settings):
        folder = Path(shutil.copytree(models["bert"], tmp_path / "model", dirs_exist_ok=True))
        if head:
            config = json.loads((folder / "config.json").read_text())
            config |= {"architectures": [f"Bert{head[0]}"], "is_decoder": head[0] == "LMHeadModel"}
            config |= {"id2label": dict(enumerate(head[1:]))} if head[1:] else {}
            (folder / "config.json").write_text(json.dumps(config))
        return Custom.from_values({"model": str(folder), **settings}).load(None)

    return data


@pytest.mark.parametrize(
    "label_map", ["1=neg,3=,4=pos,5=POS", {1: "neg", 3: None, 4: "pos", 5: "pos"}]
)
def test_a_shift_may_have_other_columns_and_labels(load, write, label_map):
    columns = {"test_text_column": "body", "test_label_column": "stars"}
    data = load(train=OK, test=write("a.csv", STARS), label_map=label_map, **columns)
    assert data.splits["shifted"].labels == ["pos", "neg", "pos"]


def test_each_test_file_is_a_shift(load, write):
    tests = [OK, write("Stars 2020.csv", STARS)]
    columns = {"test_text_column": "text,body", "test_label_column": "label,stars"}
    data = load(train=OK, test=tests, label_map="1=neg,3=neg,4=pos,5=pos", **columns)
    assert {name: len(split.texts) for name, split in data.splits.items()} == {
        **{"train": 6, "validation": 2, "source": 2, "shifted": 10, "shifted-stars-2020": 4}
    }
    alike = [write(f"{folder}/test.csv", Path(OK).read_text()) for folder in ("a", "b,c")]
    assert list(load(train=OK, test=alike).splits)[3:] == ["shifted", "shifted-b-c"]
    assert list(load(train=OK, test=alike[1]).splits)[3:] == ["shifted"]


def test_entities_of_other_types_are_spans_unless_mapped(load, write):
    tweets = write("a.conll", TWEETS)
    assert load(train=TYPED, test=tweets).problem == SpanFinding()
    data = load(train=TYPED, test=tweets, label_map="geo-loc=loc,person=PER,movie=")
    assert data.problem.types == ("LOC", "ORG", "PER")
    assert data.splits["shifted"].labels == [["B-LOC", "O", "O"], ["B-PER"]]


@pytest.mark.parametrize(
    ("labels", "settings"),
    [(("positive", "Negative"), {}), (("pos", "neg"), {}), ((0, 1), {}),
     ((1, 0), {"classes": "negative,positive"}), (("up", "down"), {"label_map": "up=0,down=neg"})],
)  # fmt: skip
def test_a_checkpoint_is_tested_in_its_own_labels(load, write, labels, settings):
    data = load(
        SENTIMENT, test=write("a.csv", "text,label\na,{}\nb,{}\n".format(*labels)), **settings
    )
    assert data.problem == Classification(("POSITIVE", "NEGATIVE"))
    assert {name: split.labels for name, split in data.splits.items()} == {
        "shifted": ["POSITIVE", "NEGATIVE"]
    }


def test_training_keeps_a_head_only_if_it_fits(load, write):
    same = write("a.csv", "text,label\n" + "a,negative\nb,positive\n" * 3)
    assert load(SENTIMENT, train=same, test=same).problem.classes == SENTIMENT[1:]
    other = write("b.csv", "text,label\n" + "a,negative\nb,neutral\n" * 3)
    assert load(SENTIMENT, train=other, test=other).problem.classes == ("negative", "neutral")
    data = load(NER, train=TYPED, test=TYPED)
    assert data.problem == Entities(NER[1:])
    assert data.splits["shifted"].labels[0] == ["B-Per", "O", "B-Loc", "I-Loc"]


def test_a_language_model_reads_paragraphs_and_needs_no_labels(load, write):
    text = write("a.txt", "One line,\n  and another.\n\nMore.\n" + "\nAnd more.\n" * 4)
    for settings in ({}, {"train": text}):
        data = load(("LMHeadModel",), test=text, **settings)
        assert data.problem == LanguageModelling()
        assert data.splits["shifted"].texts[:2] == [("One line,\n  and another.",), ("More.",)]


@pytest.mark.parametrize(
    ("head", "settings", "message"),
    [
        (None, {"test": OK}, "has no head for a task"),
        (NER, {"test": OK}, "the model gives each text tags"),
        (SENTIMENT, {"test": TYPED}, "the model gives each text one label"),
        (NER, {"test": str(FILES / "int-ner-tags.jsonl")}, "without the tags' names"),
        (NER, {"test": TYPED, "label_map": "PER=a,ORG=b,LOC=c"}, "has the types ['a', 'b', 'c']"),
        (SENTIMENT, {"test": str(FILES / "headerless.csv")}, "line 2: the label 2 is not one of"),
        (SENTIMENT, {"test": OK, "label_map": "pos"}, "label_map takes FROM=TO"),
        (SENTIMENT, {"test": OK, "test_text_column": "a,b"}, "2 names for 1 test file(s)"),
    ],
)
def test_what_does_not_fit_is_named(load, head, settings, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load(head, **settings)


def test_a_run_first_says_what_it_read(run_nlp, tmp_path, capsys, write):
    long = write("long.csv", f"id,text,label\n1,{'the ' * 9},pos\n2,the zebra,neg\n3,,neg\n")
    files = ("--train", OK, "--test", FILES / "other-columns.csv", "--test", long)
    assert (
        run_nlp("--experiment", "custom", "--methods", "finetune", "--set", "max_length=8", *files)
        == 0
    )
    opening = capsys.readouterr().err.partition("1 runs")[0].splitlines()
    assert opening[4:7] == [
        f"Read {long}: 2 rows kept, 1 skipped (1 with no text)",
        "  columns: text is 'text', label is 'label'; ignored: 'id'",
        "Task: classification",
    ]
    # Of the eight tokens that are left, the sample's vocabulary lacks "zebra".
    assert (
        opening[-2]
        == "  shifted-long: 2 examples; 50.0% truncated, 12.5% tokens unknown; 'pos' 1, 'neg' 1"
    )
    assert opening[-1].startswith("  example: '")
    assert {"shifted", "shifted-long"} <= {row["split"] for row in results(tmp_path / "out")}


def test_the_closing_table_shows_or_names_every_test_file(run_nlp, capsys, write):
    files = [write(f"{name}.csv", "text,label\ngood,pos\nbad,neg\n") for name in "abcd"]
    tests = [flag for path in files for flag in ("--test", path)]
    assert run_nlp("--experiment", "custom", "--methods", "finetune", "--train", OK, *tests) == 0
    table, _, left_out = capsys.readouterr().out.partition("The report also has ")
    assert "shifted-b" in table
    assert "shifted-c" in table
    (row,) = (line.split() for line in table.splitlines() if "finetune" in line)
    assert len(row) == 7  # The method, its seeds, source, three shifts and the seconds.
    assert left_out.startswith("shifted-d.")


def test_inspect_counts_tokens_if_it_can(run_nlp, models, capsys):
    assert main(["inspect", OK, "--model", models["bert"], "--set", "max_length=8"]) == 0
    assert "10 examples; 0.0% truncated, " in capsys.readouterr().out
    assert main(["inspect", OK, "--model", "no/such-model"]) == 2
    assert main(["inspect", OK, "--set", "text_colum=a"]) == 2
    assert "Did you mean 'text_column'?" in capsys.readouterr().err
    assert main(["inspect", OK]) == 0
    shown = capsys.readouterr()
    assert "no tokens were counted" in shown.err
    assert "  file: 10 examples; 'pos' 5, 'neg' 5\n" in shown.out
