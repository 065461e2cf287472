import csv
import gzip
import json
import re

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from nlp_ttt.reading.rows import column
from nlp_ttt.reading.tables import read_table
from transferbench import UsageError

COLUMNS = {"text": column("text", "sentence", "review", "sentence1"), "score": column("score")}
EXPECTED = [('"Café", she said', 2.5), ("NA", 0)]
QUOTED = '"""Café"", she said"'
JSON = '{"text": "\\"Café\\", she said", "score": 2.5}\n\n{"Score": "0", "TEXT": "NA"}'


def read(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(row.text("text"), row.number("score", 0, 5)) for row in read_table(path, COLUMNS)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f"text,score\n{QUOTED},2.5\nNA,0\n"),
        ("a.CSV", f"\ufeffSentence ; SCORE\r\n{QUOTED};2,5\r\n;\r\n\r\nNA;0"),
        ("a.csv", f"My pairs, 2020\n\n,score,text,\n1,2.5,{QUOTED},\n2,0,NA\n"),
        ("a.tsv", 'text\tscore\n"Café", she said\t2.5\nNA\t0\n'),
        ("a.tsv", f'"text"\t"score"\n{QUOTED}\t2.5\n"NA"\t0\n'),
        ("a.txt", f"text|score\n{QUOTED}|2.5\nNA|0\n"),
        ("a.json", "[" + JSON.replace("\n\n", ",") + "]"),
        ("a.json", JSON),
        ("a", JSON),
        ("a.csv", JSON),
        ("a.json", '{"version": 1, "rows": [' + JSON.replace("\n\n", ",") + "]}"),
        ("a.json", '{"x": ' + JSON.replace("\n\n", ',\n"y": ') + "\n}"),
        ("a.json", json.dumps({"text": {0: EXPECTED[0][0], 1: "NA"}, "score": {0: 2.5, 1: 0}})),
        ("a.jsonl", JSON),
        ("a.jsonl.gz", gzip.compress(JSON.encode(), mtime=0)),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path / name, content) == EXPECTED


def test_parquet(tmp_path):
    records = [{"Text": text, "score": score} for text, score in EXPECTED]
    parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == EXPECTED


def test_stray_quotes_in_tsv_lose_no_row(tmp_path):
    content = 'text\tscore\n"It opens\t1\nand closes"\t2\n'
    assert read(tmp_path / "a.tsv", content) == [('"It opens', 1), ('and closes"', 2)]


@given(st.lists(st.text('a,;"\né '), max_size=4), st.sampled_from(",;|"))
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, texts, separator):
    path, rows = tmp_path_factory.mktemp("csv") / "a.csv", [(f"x{text}x", 1) for text in texts]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("text", "score"), *rows])
    assert read(path) == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,stars\na,1\n", "a.csv needs a header that names the column(s) 'score'"),
        ("a.csv", "text,score\n\na,1,2\n", "a.csv, line 3: 3 cells under a header of 2"),
        ("a.csv", 'text,score\n"a,1\nb,2\n', "a.csv, line 2: unexpected end"),
        ("a.csv", "text,score,Score\na,1,2\n", "line 1: two columns have the same name"),
        ("a.csv", "text,score\n ,1\n", "line 2: text must be text"),
        ("a.csv", "text,score\na,-1\n", "line 2: score must be a number from 0 to 5, not '-1'"),
        ("a.csv", "text,score\na,nan\n", "line 2: score must be a number"),
        ("a.csv", "sentence,review,score\na,b,1", "either 'sentence' or 'review' could be"),
        ("a.csv", "main-news\tx\t1\t1\t1\ta\tb\nmain-news\tx", "line 2: 2 cells where STS-B"),
        ("a.conll", "a O\nb x O\n", "a.conll, line 2: 3 fields where 2 belong"),
        ("a.conllu", "# text\n1\ta\n", "a.conllu, line 2: 2 fields where 10 belong"),
        ("a.mrg", "\n( (S (NN a)\n", "a.mrg, line 2: this tree's brackets do not match"),
        ("a.txt", "a fine film\t1\nbad\t0\n", "a.txt needs a header"),
        ("a.jsonl", '{"text": "a"}\n{}', "line 1: no column 'score'"),
        ("a.jsonl", "{}\n[1]", "line 2: this is not a JSON object"),
        ("a.jsonl", '{}\n{"text": "a', "line 2: this is not JSON"),
        ("a.json", '{"data": [{"paragraphs": [{}]}]}', "not in SQuAD's form"),
        ("a.jsonl.gz", gzip.compress(JSON.encode(), mtime=0)[:-9], "cannot read"),
        ("a.parquet", "text,score", "cannot read"),
    ],
)
def test_errors_name_the_place_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        read(tmp_path / name, content)


def conllu(*words):
    return "".join("\t".join([key, word, "_", tag, *"______"]) + "\n" for key, word, tag in words)


CONLLU = "# text = #1 can't\n{}\n{}".format(
    conllu(("1", "#1", "A"), ("2-3", "can't", "_"), ("2", "ca", "B"), ("2.1", "x", "_")),
    conllu(("1", "go", "C")),
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "-DOCSTART- -X- O O\n\n#1 x x A\nca x x B\n\n\ngo x x C"),
        ("dev", "\ufeff#1\tA\r\nca\tB\r\n\t\r\ngo\tC\r\n"),
        ("a.conllu", CONLLU),
        ("a.txt", CONLLU),
        ("a.mrg", "( (S (NP (A #1))\n (-NONE- *T*-1) (B-2 ca)))\n((CODE <x>))\n((C go) (ID a,1))"),
        ("a.csv", "Tokens;Tags\n#1 ca;A B\ngo;C\n"),
    ],
)
def test_tagged_sentences(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    rows = read_table(tmp_path / name, {key: column(key) for key in ("tokens", "tags")})
    found = [(row.words("tokens"), row.words("tags")) for row in rows]
    assert found == [(["#1", "ca"], ["A", "B"]), (["go"], ["C"])]
