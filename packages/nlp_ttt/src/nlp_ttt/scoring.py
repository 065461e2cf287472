"""`transferbench score`: any metric of the `evaluate` library, on the predictions of finished runs.

Such a metric is a script, so loading it runs code. That is why it is named on this command's line,
and is no setting: neither a configuration file nor a run's folder can make anything load one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import datasets
import evaluate

from transferbench import UsageError
from transferbench.cli import assignments
from transferbench.compare.formats import Cell, Table, as_csv, as_markdown
from transferbench.configs import load_yaml
from transferbench.registry import Plugin
from transferbench.report.sources import find_sources
from transferbench.report.statistics import estimate
from transferbench.report.summary import INTERVAL_NOTE, Section, format_estimate, summarise
from transferbench.storage.files import read_jsonl, user_path, write_text
from transferbench.storage.store import RunFolder

_LABEL_OPTIONS = ("pos_label", "labels")
_SEED_COLUMNS = ["experiment", "config_id", "method", "split", "metric", "seed", "value"]

Row = dict[str, Any]


def score(flags: dict[str, Any], plugins: tuple[Plugin, ...]) -> None:
    out = user_path(flags["out"]) if flags.get("out") else None
    if out and (out.suffix.lower() != ".csv" or out.name == "results.csv" or out.is_dir()):
        raise UsageError("--out must be a .csv file, and not a run's results.csv.")
    sections = _sections(flags["runs"])
    typed = assignments(flags, "set")
    metric, every_seed = load_metric(flags), []
    for section in sections:
        classes = _classes(section)
        options = {name: _option(name, text, classes) for name, text in typed.items()}
        scorer, rows = Scorer(metric, options, classes), list[list[Cell]]()
        for series in section.series:
            by_column: dict[tuple[str, str], list[float]] = defaultdict(list)
            names = [series.config["experiment"], series.config["config_id"], series.name]
            for folder in series.folders:
                try:
                    scores = scorer.of_run(folder)
                except UsageError as error:
                    raise UsageError(f"{section.title}: {error}") from None
                for column, value in scores.items():
                    by_column[column].append(value)
                    every_seed.append([*names, *column, folder.config()["seed"], value])
            rows += [
                [series.name, *column, len(values), format_estimate(estimate(values))]
                for column, values in by_column.items()
            ]
        table = Table("", ["method", "split", "metric", "seeds", "score"], rows)
        print(section.title, as_markdown(table), sep="\n")
    print(INTERVAL_NOTE)
    if out:
        write_text(out, as_csv(Table("", _SEED_COLUMNS, every_seed)))


def load_metric(flags: Mapping[str, Any]) -> Any:
    name = flags["metric"]
    if name.endswith(".py"):
        name = str(user_path(name).resolve())
    elif not flags.get("trust_remote_code"):
        raise UsageError(
            f"the metric {name!r} is a script that would be downloaded from the Hub and run. Add "
            "--trust-remote-code if you trust it, or give the path of a .py file."
        )
    try:
        return evaluate.load(
            name,
            flags.get("subset"),
            module_type="metric",
            revision=flags.get("revision"),
            keep_in_memory=True,
        )
    except Exception as error:  # The script is anybody's, and may raise anything.
        raise UsageError(f"cannot load the metric {flags['metric']!r}: {error}") from None


@dataclass(frozen=True)
class Scorer:
    """Gives a metric its inputs in the form that it declares.

    Where that is whole numbers, each of `classes` stands for its place among them.
    """

    metric: Any
    options: Mapping[str, Any]
    classes: Sequence[str]

    def of_run(self, folder: RunFolder) -> dict[tuple[str, str], float]:
        """By split and name. After test-time training, `NAME_change` is the change that it made."""
        by_split, scores = defaultdict(list), dict[tuple[str, str], float]()
        for row in read_jsonl(folder.output("predictions")):
            by_split[row["split"]].append(row)
        for split, rows in by_split.items():
            found = self.scores(rows, "prediction")
            if "unadapted_prediction" in rows[0]:
                before = self.scores(rows, "unadapted_prediction")
                found |= {f"{n}_change": found[n] - before[n] for n in found if n in before}
            scores |= {(split, name): value for name, value in found.items()}
        return scores

    def scores(self, rows: Sequence[Row], column: str) -> dict[str, float]:
        try:
            inputs = self._inputs([row[column] for row in rows], [row["label"] for row in rows])
            found = dict(_numbers(self.metric.compute(**inputs)))
        except Exception as error:  # As when it is loaded.
            raise UsageError(f"{self.metric.name} cannot score these runs: {error}") from None
        if not found:
            raise UsageError(f"{self.metric.name} returned no number.")
        return found

    def _inputs(self, predictions: list[Any], labels: list[Any]) -> dict[str, Any]:
        forms = self.metric.features
        features = forms[0] if isinstance(forms, list) else forms
        if set(features) != {"predictions", "references"}:
            raise ValueError(f"it takes {', '.join(features)}, and runs keep only predictions.")
        options, wanted = dict(self.options), features["predictions"]
        is_flat = isinstance(wanted, datasets.Value)
        if isinstance(predictions[0], str) and isinstance(labels[0], list):
            predictions, labels = _answers(predictions, labels, features)
        elif isinstance(predictions[0], list) and is_flat:  # Each word counts as an example.
            predictions, labels = (
                [t for tags in side for t in tags] for side in (predictions, labels)
            )
        dtype = getattr(wanted if is_flat else getattr(wanted, "feature", None), "dtype", "")
        if "int" in dtype:
            predictions, labels = self._numbered(predictions), self._numbered(labels)
            options |= {n: self._numbered(options[n]) for n in _LABEL_OPTIONS if n in options}
        elif dtype == "string":
            predictions, labels = _as_text(predictions), _as_text(labels)
        return {"predictions": predictions, "references": labels, **options}

    def _numbered(self, label: Any) -> Any:
        if isinstance(label, list):
            return list(map(self._numbered, label))
        if isinstance(label, float):  # The library would silently drop its fraction.
            raise ValueError("it takes classes, and these runs predict numbers.")
        if not self.classes:
            return label
        if str(label) not in self.classes:
            raise ValueError(f"{label!r} is not one of the classes.")
        return self.classes.index(str(label))


def _option(name: str, text: str, classes: Sequence[str]) -> Any:
    """A class's name stays text, even one such as `yes` that YAML would read as something else."""
    is_class = name in _LABEL_OPTIONS and text in classes
    return text if is_class else load_yaml(text, f"the value of {name}")


def _sections(typed: str) -> list[Section]:
    sources, _ = find_sources(user_path(typed))
    results = [
        result
        for source in sources
        for result in source.results
        if result.folder and result.folder.output("predictions").exists()
        # A language model's predictions are counts of bits, with no label to compare them with.
        if ("bits_per_byte", "shifted") not in result.finals
    ]
    if not results:
        raise UsageError(f"{typed} holds no finished nlp run that predicts labels.")
    return summarise(results)


def _classes(section: Section) -> list[str]:
    """The names of the classes in any of its runs, sorted. There are none if all are numbers."""
    found = set()
    for folder in (folder for series in section.series for folder in series.folders):
        for row in read_jsonl(folder.output("predictions")):
            for cell in (row["label"], row["prediction"], row.get("unadapted_prediction", [])):
                entries = cell if isinstance(cell, list) else [cell]
                found |= {entry for entry in entries if isinstance(entry, str | int)}
    return sorted(set(map(str, found))) if any(isinstance(name, str) for name in found) else []


def _answers(
    predictions: list[str], labels: list[Any], features: Mapping[str, Any]
) -> tuple[list[Any], list[Any]]:
    """For questions, whose label lists each right answer's text and first character."""
    texts = [[text for text, _ in label] for label in labels]
    if isinstance(features["references"], datasets.Value):
        return predictions, [right[0] for right in texts]
    if isinstance(features["predictions"], datasets.Value):
        return predictions, texts
    starts = [[start for _, start in label] for label in labels]
    places = range(len(labels))  # The form of SQuAD's metric.
    return (
        [{"id": str(i), "prediction_text": predictions[i]} for i in places],
        [{"id": str(i), "answers": {"text": texts[i], "answer_start": starts[i]}} for i in places],
    )


def _as_text(label: Any) -> Any:
    return list(map(_as_text, label)) if isinstance(label, list) else str(label)


def _numbers(found: Any, name: str = "") -> Iterator[tuple[str, float]]:
    """Every number in a nest of results, named by its path, as `PER_f1` or `recall_0`."""
    found = found.tolist() if hasattr(found, "tolist") else found
    if isinstance(found, Real):
        yield name, float(found)
    elif isinstance(found, Mapping | list | tuple):
        for key, part in found.items() if isinstance(found, Mapping) else enumerate(found):
            yield from _numbers(part, f"{name}_{key}" if name else str(key))
