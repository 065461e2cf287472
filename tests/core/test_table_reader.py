import csv
import gzip
import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transferbench import UsageError
from transferbench.storage.tables import (
    as_number,
    decimal_mark,
    read_headerless,
    read_table,
    text_lines,
)

REQUIRED = [("text", "sentence"), ("score",)]
CLEAN = 'text,score\n"Café, £3",1\nNA,0\n'


def read(tmp_path, content, reader=lambda path: read_table(path, REQUIRED)):
    path = tmp_path / "a.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [record for _, record in reader(path)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.replace("\n", "\r"),
        "\ufeffMy scores, 2020\r\n\r\nTEXT ; Score\r\nCafé, £3;1\r\n;\r\nNA;0",
        "sep=|\ntext|score\nCafé, £3|1\n  \nNA|0\n",
        'score, text\n1, "Café, £3"\n0, NA\n',
        'text,score,,\n"Café, £3",1,spilt,\nNA,0\n',
        '"text"\t"score"\n"Café, £3"\t1\nNA\t0\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    found = [(row["text"], row["score"]) for row in read(tmp_path, content)]
    assert found == [("Café, £3", "1"), ("NA", "0")]


@pytest.mark.parametrize(
    ("text", "encoding"), [("хороший чайник", "cp1251"), ("这个水壶很好用", "gb18030")]
)
def test_other_alphabets_as_windows_saves_them(tmp_path, text, encoding):
    rows = read(tmp_path, f"text,score\n{text},1\n".encode(encoding))
    assert rows == [{"text": text, "score": "1"}]


def test_stray_quotes_in_tsv_lose_no_row(tmp_path):
    rows = read(tmp_path, 'text\tscore\n"It opens\t1\nand closes"\t2\n')
    assert [row["text"] for row in rows] == ['"It opens', 'and closes"']


def test_a_single_column_keeps_its_commas_and_quotes(tmp_path):
    for lines in (["Well, yes", '"No, no"'], ["Well, yes", "No, no", '"Hi" he said']):
        rows = read(
            tmp_path, "\n".join(["text", *lines]), lambda path: read_table(path, [["text"]])
        )
        assert [row["text"] for row in rows][:2] == ["Well, yes", "No, no"]
        assert len(rows) == len(lines)


def test_columns_without_a_header_go_by_position(tmp_path):
    rows = read(tmp_path, "1;a, b\n2;c\n", read_headerless)
    assert rows == [{"1": "1", "2": "a, b"}, {"1": "2", "2": "c"}]


@given(st.lists(st.text('a,;"\né '), max_size=4), st.sampled_from(",;|"))
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, texts, separator):
    path, rows = tmp_path_factory.mktemp("csv") / "a.csv", [[f"x{text}x", "1"] for text in texts]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("text", "score"), *rows])
    assert [list(row.values()) for _, row in read_table(path, REQUIRED)] == rows


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("text") / "a.txt"
    path.write_bytes(f"text\n{text}".encode())
    assert "".join(text_lines(path)) == f"text\n{text}"


def test_a_long_file_is_streamed_and_its_late_accent_is_read(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(b"text,score\n" + (b"a" * 4000 + b",1\n") * 6000 + b"the caf\xe9,0\n")
    tracemalloc.start()
    accented = [row["text"] for _, row in read_table(path, REQUIRED) if row["score"] == "0"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accented == ["the café"]
    assert peak < path.stat().st_size / 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a.csv has no rows"),
        ("text,stars\na,1\n", "a.csv needs a header that names the column(s) 'score'"),
        ("Title\ntext,score\n\na,1,2\n", "a.csv, line 4: 3 cells under a header of 2"),
        ("text,score,\na,b,1,\n", "line 2: 4 cells under a header of 2"),
        ("text,score\na\n", "line 2: 1 cells under a header of 2"),
        ('text,score\n"a,1\nb,2\n', "a.csv, line 2: unexpected end"),
        ("text,score,Score\na,1,2\n", "line 1: two columns have the same name"),
        (b"\x89PNG\r\n" + bytes(range(256)), "Save it as UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot read"),
        (b"PK\x03\x04 and no more", "as a spreadsheet"),
    ],
)
def test_errors_name_the_place_and_the_cause(tmp_path, content, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["12,500", "900"], [12_500, 900]),
        (["12,500", "1,234,567"], [12_500, 1_234_567]),
        (["12,500", "0.5"], [12_500, 0.5]),
        (["12,500", "0,250"], [12.5, 0.25]),
        (["12.500", "1.234,5", "1 000"], [12_500, 1234.5, 1000]),
        (["12.500", "3", "1e-3", "−2"], [12.5, 3, 0.001, -2]),
        (["12,500", "3,250"], [None, None]),
        (["nan", "1e999", "", "-", "e5", "1,2,3"], [None] * 6),
    ],
)
def test_a_column_shows_what_its_commas_mean(cells, numbers):
    assert [as_number(cell, decimal_mark(cells)) for cell in cells] == numbers
