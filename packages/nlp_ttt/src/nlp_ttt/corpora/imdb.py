"""Puts any copy of IMDb in one order, since the subsets that runs take depend on it.

`imdb-SPLIT.digests` lists the reviews behind the published results, in their order, each by a few
bytes of its text's hash: all 25,000 of `test`, and a random 5,000 of `unsupervised`'s 50,000.
"""

import hashlib
from collections import defaultdict
from pathlib import Path

from nlp_ttt.reading.rows import Row

_DIGEST_BYTES = 5


def review_digest(row: Row) -> bytes:
    return hashlib.sha256(row.text("text").encode(errors="replace")).digest()[:_DIGEST_BYTES]


def in_published_order(split: str, rows: list[Row]) -> list[Row]:
    """A copy that lacks some of the listed reviews keeps its other ones, in order of digest."""
    listing = Path(__file__).with_name(f"imdb-{split}.digests").read_bytes()
    wanted = [listing[n : n + _DIGEST_BYTES] for n in range(0, len(listing), _DIGEST_BYTES)]
    unused: dict[bytes, list[Row]] = defaultdict(list)
    for row in reversed(rows):  # Some reviews occur twice.
        unused[review_digest(row)].append(row)
    listed = [unused[digest].pop() for digest in wanted if unused[digest]]
    if len(listed) == len(wanted):
        return listed
    return listed + [row for digest in sorted(unused) for row in reversed(unused[digest])]
