"""Results of the toy suite as rows, written without training."""

import csv
from dataclasses import dataclass, field

import toy
from transferbench import Registry
from transferbench.compare.comparison import Comparison
from transferbench.compare.inputs import Inputs
from transferbench.report.labels import placed
from transferbench.report.results import COLUMNS, RUN_COLUMNS, Result

REGISTRY = Registry()
toy.register(REGISTRY)


@dataclass
class Runs:
    """The seeds of one configuration. An error of `None` is a failed seed. Source errors are 1."""

    method: str
    errors: list
    variant: str = ""
    experiment: str = "fit"
    preset: str = "paper"
    budget: int = 9
    first_seed: int = 0
    more: dict = field(default_factory=dict)
    """Further final values, by split and metric."""

    @property
    def config_id(self):
        return f"{self.method}{self.experiment}{self.variant}{self.budget}"

    def rows(self):
        labels = ["toy", self.experiment, "line", self.method, self.variant, "", self.preset]
        for seed, error in enumerate(self.errors, start=self.first_seed):
            run = [*labels, self.budget, self.config_id, seed]
            if error is None:
                yield [*run, "failed", 0, "", "", ""]
                continue
            if self.budget:
                yield [*run, "done", 0, "shifted", "error", 10]
            yield [*run, "done", self.budget, "source", "error", 1]
            yield [*run, "done", self.budget, "shifted", "error", error]
            yield [*run, "done", self.budget, "all", "train_seconds", len(self.method)]
            for (split, metric), value in self.more.items():
                yield [*run, "done", self.budget, split, metric, value]


def write_rows(folder, *runs):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "results.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *(row for seeds in runs for row in seeds.rows())])
    return folder


def results_of(runs, **fields):
    results = {}
    for row in (dict(zip(COLUMNS, row, strict=True)) for seeds in runs for row in seeds.rows()):
        config = {name: row[name] for name in RUN_COLUMNS}
        result = Result(None, config, row["status"], None, [], **fields)
        results.setdefault(tuple(config.values()), result).records.append(row)
    return list(results.values())


def compared(runs, against=None):
    """The comparison of `runs`, without the files."""
    return Comparison(Inputs(placed(results_of(runs), REGISTRY)), REGISTRY, against)
