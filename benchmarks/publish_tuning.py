"""Make what `transferbench tune --track TRACK` found the settings of that built-in control track.

    python benchmarks/publish_tuning.py TRACK TUNING...

Each TUNING is the `--out` of such a command, and replaces what is published for its methods. The
trials go to `benchmarks/results/tuning`, and the best settings to `meta_rl/tuned/TRACK.yaml`.
"""

import sys
from pathlib import Path

import pandas
import yaml

from transferbench.configs import read_config
from transferbench.errors import UsageError
from transferbench.registry import discover
from transferbench.storage.files import FORMAT_VERSION, write_text
from transferbench.storage.store import slug
from transferbench.tracks import Track

ROOT = Path(__file__).resolve().parent.parent
TRIALS = ROOT / "benchmarks" / "results" / "tuning"
TUNED = ROOT / "packages" / "meta_rl" / "src" / "meta_rl" / "tuned"


def trials_of(track: Track, folder: Path) -> pandas.DataFrame:
    tables = {
        stage.experiment: pandas.read_csv(folder / slug(stage.experiment) / "trials.csv", dtype=str)
        for stage in track.stages
    }
    trials = pandas.concat(tables, names=["experiment"]).reset_index("experiment")
    if set(trials.groupby(["experiment", "method"]).size()) != {track.trials}:
        raise UsageError(f"{folder} must have {track.trials} trials of each method on each task.")
    return trials


def main(track: Track, folders: list[Path]) -> None:
    path, tuned = TRIALS / f"{track.label}.csv", dict(track.tuned)
    trials = pandas.read_csv(path, dtype=str) if path.exists() else pandas.DataFrame({"method": []})
    for folder in folders:
        found = read_config(folder / "best.yaml")
        if extra := [key for key in found if "/" not in key and key != "methods"]:
            raise UsageError(
                f"{folder} was tuned with {extra[0]} set, which the track does not do."
            )
        added = trials_of(track, folder)
        trials = pandas.concat([added, trials[~trials.method.isin(added.method)]])
        tuned |= {key: value for key, value in found.items() if "/" in key}
    TRIALS.mkdir(exist_ok=True)
    trials = trials.sort_values(["experiment", "method"], kind="stable")
    write_text(path, trials.to_csv(index=False, lineterminator="\n"))
    heading = f"# Format {FORMAT_VERSION}. Written by benchmarks/publish_tuning.py.\n"
    write_text(TUNED / f"{track.name}.yaml", heading + yaml.safe_dump(tuned))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        main(discover().tracks[sys.argv[1]], list(map(Path, sys.argv[2:])))
    except (UsageError, OSError) as error:
        sys.exit(f"error: {error}")
