"""The pinned files of each corpus, and whom to credit for it."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

_NO_LICENCE = "No licence is known"
_CREDITS_AND_TERMS = {
    "amazon": ("McAuley et al. 2015; Ni et al. 2019", "No licence; offered for research"),
    "conll2003": (
        "Tjong Kim Sang and De Meulder 2003",
        "Reuters owns the text, which NIST gives out under a research agreement",
    ),
    "crossner": ("Liu et al. 2021", "MIT"),
    "gsm8k": ("Cobbe et al. 2021", "MIT"),
    "imdb": ("Maas et al. 2011", f"{_NO_LICENCE}; the authors ask to be cited"),
    "pceec2": (
        "Taylor et al., revised by Santorini 2022",
        "Those of the Oxford Text Archive's release of 2006; assume non-commercial research only",
    ),
    "pubmedqa": ("Jin et al. 2019", "The repository is MIT; the abstracts have their own owners"),
    "squadshifts": ("Miller et al. 2020", "CC BY 4.0"),
    "sst2": ("Socher et al. 2013", _NO_LICENCE),
    "stsb": ("Cer et al. 2017", "The scores are CC BY-SA 4.0; the texts' terms vary by source"),
    "tweebank": ("Liu et al. 2018", "CC BY-NC-SA 4.0, so not for commercial use"),
    "ud": ("Silveira et al. 2014", "The tags are CC BY-SA 4.0; some texts have their own owners"),
    "wnut16": ("Strauss et al. 2016", "The repository is GPL-3.0; none is stated for the tweets"),
    "xquad": ("Artetxe et al. 2020; Rajpurkar et al. 2016", "CC BY-SA 4.0"),
}


class Source(NamedTuple):
    """A file at a fixed revision. A split is its files, joined in order.

    `host` is `github` or `hub`. `checksum` is `sha256:` or `git:` and that hash of the file, or
    `examples:` and the `examples_digest` of what is read from it.
    """

    corpus: str
    split: str
    host: str
    repository: str
    revision: str
    path: str
    checksum: str

    @property
    def relative_path(self) -> Path:
        return Path(self.repository, self.revision, self.path)


@cache
def pinned_sources() -> tuple[Source, ...]:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        return tuple(Source(**row) for row in csv.DictReader(file))


def notice(corpus: str) -> str:
    credit, terms = _CREDITS_AND_TERMS[corpus.partition("-")[0]]
    return f"Credit: {credit}. Terms: {terms}."
