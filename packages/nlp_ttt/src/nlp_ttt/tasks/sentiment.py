"""Sentiment: from SST-2's snippets to whole IMDb reviews, and between Amazon's categories."""

from dataclasses import dataclass

from nlp_ttt.corpora.corpus import Corpus
from nlp_ttt.corpora.imdb import in_published_order
from nlp_ttt.problems import Classification
from nlp_ttt.reading.rows import Row, column
from nlp_ttt.reading.texts import has_text
from nlp_ttt.task import Data, Split, TextTask, hold_out, shifted_splits
from nlp_ttt.tasks.labels import Classes
from nlp_ttt.tokens import Text
from transferbench import UsageError

_POLARITY = {"text": column("text", "sentence"), "label": column("label")}
_STARS = {"text": column("text", "reviewText"), "label": column("rating", "overall")}
SST2 = Corpus("sst2", _POLARITY)
IMDB = Corpus("imdb", _POLARITY, in_published_order)
_MOST_HELD_OUT = 1000


@dataclass(frozen=True, kw_only=True)
class SST2IMDb(TextTask):
    """GLUE hides SST-2's test labels, so `source` is its validation file."""

    def load(self, data_dir: str | None) -> Data:
        train, source = SST2.load(data_dir, "train", "validation")
        shifted, unlabelled = IMDB.load(
            data_dir, "test", "unsupervised", optional=("unsupervised",)
        )
        classes = Classes((0, 1))
        splits = {**_with_validation(train), "source": source, "shifted": shifted}
        return Data(
            Classification(classes.names),
            {name: labelled(rows, classes) for name, rows in splits.items()},
            [(row.text("text"),) for row in unlabelled],
        )


@dataclass(frozen=True, kw_only=True)
class Amazon(TextTask):
    """One to five stars. A category is the folder `amazon-NAME`.

    Most reviews give five stars, so settings are chosen by mean recall and not by accuracy.
    """

    source_category: str = "clothing"
    shifted_categories: tuple[str, ...] = ("movies", "music")

    def load(self, data_dir: str | None) -> Data:
        if not self.shifted_categories or self.source_category in self.shifted_categories:
            raise UsageError("shifted_categories must list categories other than source_category.")
        classes, shifted = Classes(range(1, 6)), {}
        unlabelled: list[Text] = []
        for name in self.shifted_categories:
            test, spare = reviews(data_dir, name)
            shifted[name] = labelled(test, classes)
            unlabelled += [(row.text("text"),) for row in spare]
        source, train = reviews(data_dir, self.source_category)
        splits = {**_with_validation(train), "source": source}
        return Data(
            Classification(classes.names, "mean_recall"),
            {name: labelled(rows, classes) for name, rows in splits.items()}
            | shifted_splits(shifted),
            unlabelled,
        )


def reviews(data_dir: str | None, category: str) -> tuple[list[Row], list[Row]]:
    """Test and training rows. A category with no training file gives half of its test file."""
    # In the older releases, some reviews are stars alone.
    corpus = Corpus(f"amazon-{category}", _STARS, lambda _, rows: list(filter(has_text, rows)))
    test, train = corpus.load(data_dir, "test", "train", optional=("train",))
    return (test, train) if train else hold_out(test, len(test) // 2)


def _with_validation(rows: list[Row]) -> dict[str, list[Row]]:
    train, validation = hold_out(rows, min(_MOST_HELD_OUT, len(rows) // 7))
    return {"train": train, "validation": validation}


def labelled(rows: list[Row], classes: Classes) -> Split:
    return Split.of(((row.text("text"),), classes.label(row, row.text("label"))) for row in rows)
