"""A paper's claims as data. docs/compare.md describes the file."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from transferbench.configs import load_yaml
from transferbench.errors import UsageError, unknown

CLAIMS_FILE = "claims.yaml"
COMPUTED_KEYS = ("verdict", "evidence", "seeds_needed", "figures")


_EXPECTATIONS = ("higher", "lower", "equal", "not higher", "not lower")
_MOST_TERMS = 1000
_MOST_LOOKS = 1000


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Names one final score of one configuration's seeds."""

    experiment: str
    preset: str = "standard"
    method: str
    variant: str = ""
    split: str
    metric: str


class Term(NamedTuple):
    """A difference: of `rows`, and other rows or a fixed value."""

    rows: Rows
    against: Rows | float

    @property
    def place(self) -> str:
        rows = self.rows
        return rows.experiment + ("" if rows.preset == Rows.preset else f" ({rows.preset})")

    @property
    def quantity(self) -> str:
        rows, labels = self.rows, asdict(self.rows)
        if isinstance(self.against, float):
            other = f"{self.against:g}"
        else:
            changed = (v for name, v in asdict(self.against).items() if v != labels[name])
            other = " ".join(changed).strip()
        name = f"{rows.method} {rows.variant}".strip()
        minus = "" if self.against == 0 else f" minus {other or 'the default variant'}"
        return f"{rows.metric} of {name}{minus}"

    def __str__(self) -> str:
        return f"{self.place}, {self.rows.split} {self.quantity}"


class Test(NamedTuple):
    """That the mean of `terms` is as expected. It has several only where a contrast averages."""

    terms: tuple[Term, ...]
    expect: str
    margin: float | None

    def __str__(self) -> str:
        if len(self.terms) == 1:
            return str(self.terms[0])
        places = " and ".join(dict.fromkeys(term.place for term in self.terms))
        quantities = " and ".join(dict.fromkeys(term.quantity for term in self.terms))
        splits = list(dict.fromkeys(term.rows.split for term in self.terms))
        where = f"on {splits[0]}" if len(splits) == 1 else f"over {len(splits)} splits"
        return f"{places}, mean {quantities} {where}"


class Contrast(NamedTuple):
    """It holds if `at_least` this many of its tests do."""

    tests: list[Test]
    at_least: int


class Claim(NamedTuple):
    """It holds if all of its contrasts do. `stated` is its entry in the file.

    `looks` is how often it was judged: once, and again whenever seeds were added to decide it.
    """

    suite: str
    claim: str
    contrasts: list[Contrast]
    stated: dict[str, Any]
    looks: int = 1


def read_claims(path: Path) -> list[Claim]:
    entries = load_yaml(path.read_bytes(), str(path)) or []
    if not isinstance(entries, list):
        raise UsageError(f"{path} must be a list of claims.")
    claims = []
    for number, entry in enumerate(entries, start=1):
        try:
            is_typed = isinstance(entry, dict) and "verdict" in entry and "contrasts" not in entry
            required = ("suite", "claim") if is_typed else ("suite", "claim", "contrasts")
            _check_keys(entry, required, ("looks", *COMPUTED_KEYS))
            looks = entry.get("looks", 1)
            if type(looks) is not int or not 1 <= looks <= _MOST_LOOKS:
                raise UsageError(f"looks must be from 1 to {_MOST_LOOKS:,}, not {looks!r}.")
            contrasts = [] if is_typed else list(map(_contrast, _listed(entry["contrasts"])))
        except UsageError as error:
            raise UsageError(f"{path}, claim {number}: {error}") from None
        claims.append(Claim(str(entry["suite"]), str(entry["claim"]), contrasts, entry, looks))
    return claims


def _contrast(entry: Any) -> Contrast:
    _check_keys(entry, ("rows", "against", "expect"), ("margin", "at_least", "average"))
    expect, margin = str(entry["expect"]), entry.get("margin")
    if expect not in _EXPECTATIONS:
        raise unknown("expectation", expect, _EXPECTATIONS)
    if not (_is_number(margin) and margin > 0) and (margin is not None or expect == "equal"):
        raise UsageError(f"the margin must be a number above 0, not {margin!r}.")
    if not isinstance(average := entry.get("average", False), bool):
        raise UsageError(f"average must be true or false, not {average!r}.")
    terms = (term for rows in _listed(entry["rows"]) for term in _terms(rows, entry["against"]))
    if len(listed := list(islice(terms, _MOST_TERMS + 1))) > _MOST_TERMS:
        raise UsageError(f"a contrast may stand for at most {_MOST_TERMS:,} differences.")
    groups = [tuple(listed)] if average else [(term,) for term in dict.fromkeys(listed)]
    tests = [Test(group, expect, margin) for group in groups]
    at_least = entry.get("at_least", len(tests))
    if at_least not in range(1, len(tests) + 1):
        raise UsageError(f"at_least must be from 1 to {len(tests)}, not {at_least!r}.")
    return Contrast(tests, at_least)


def _terms(stated: Any, against: Any) -> Iterator[Term]:
    """`against` is a number, or the labels in which the other rows differ."""
    labels = tuple(field.name for field in fields(Rows))
    _check_keys(stated, ("experiment", "method", "split", "metric"), labels)
    for rows in (Rows(**chosen) for chosen in _combinations(stated)):
        if _is_number(against):
            yield Term(rows, float(against))
            continue
        _check_keys(against, (), labels)
        for changes in _combinations(against):
            if (other := replace(rows, **changes)) == rows:
                raise UsageError("`against` must differ from `rows` in some label.")
            yield Term(rows, other)


def _combinations(labels: dict[str, Any]) -> Iterator[dict[str, str]]:
    """A list stands for each of its values."""
    choices = ([str(value or "") for value in _listed(values)] for values in labels.values())
    return (dict(zip(labels, chosen, strict=True)) for chosen in product(*choices))


def _listed(value: Any) -> list[Any]:
    if value == []:
        raise UsageError("a list is empty.")
    return value if isinstance(value, list) else [value]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _check_keys(entry: Any, required: tuple[str, ...], optional: tuple[str, ...]) -> None:
    if not isinstance(entry, dict):
        raise UsageError(f"{str(entry)[:40]!r} must be lines of the form `key: value`.")
    for key in entry:
        if key not in (*required, *optional):
            raise unknown("key", str(key), (*required, *optional))
    if missing := [key for key in required if key not in entry]:
        raise UsageError(f"{missing[0]!r} is missing.")
