"""Does the cosine between the self-supervised and the task gradients predict the gain?

    python benchmarks/cosines.py FIGURE.svg [RUNS...]

Draws one point for each test-time method on each shifted split, from the runs under RUNS or else
from the published rows, and prints the rank correlation between the two.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from scipy.stats import spearmanr

from transferbench import UsageError, read_results
from transferbench.report.drawing import Picture, colour, drawing
from transferbench.storage.files import write_text

PUBLISHED = Path(__file__).resolve().parent / "results" / "nlp"

_SHIFT = ["experiment", "split"]
_POINT = [*_SHIFT, "method", "config_id"]
# `cosine` is of the MLM loss over all weights, which is the step of these methods' plain variants.
# It stands in where a run has no `step_cosine`.
_MLM_METHODS = ("ttt", "joint-ttt", "aligned-ttt", "meta-ttt")
_METRICS = ["step_cosine", "cosine", "gain", "bits_per_byte", "adapted_share"]
_FEWEST_SHIFTS = 5
_RESAMPLES = 1000


def points(rows: pandas.DataFrame) -> pandas.DataFrame:
    """Means over seeds of `cosine` and of `gain`: in points, or in per cent of the bits."""
    rows = rows[(rows.status == "done") & rows.split.str.startswith("shifted", na=False)]
    keys = [*_POINT, "variant", "seed"]
    last = rows.fillna({"variant": ""}).sort_values("step").groupby([*keys, "metric"]).value.last()
    runs = last.unstack().reindex(columns=_METRICS).reset_index()
    runs = runs[runs.adapted_share != 0]  # A run that took no step gains 0 whatever its cosine.
    steps_on_mlm = runs.method.isin(_MLM_METHODS) & (runs.variant == "")
    runs["cosine"] = runs.step_cosine.fillna(runs.cosine.where(steps_on_mlm))
    runs["gain"] *= 100 / (runs.bits_per_byte + runs.gain).fillna(1)
    found = runs.dropna(subset=["cosine", "gain"]).groupby(_POINT)[["cosine", "gain"]].mean()
    if len(found) < 3:
        raise UsageError("fewer than three results have a gain and a cosine. Is diagnosed above 0?")
    return found.reset_index()


def correlation(found: pandas.DataFrame) -> str:
    """Spearman's. The methods on one shift share its examples, so whole shifts are resampled."""
    shifts = [part[["cosine", "gain"]].to_numpy() for _, part in found.groupby(_SHIFT)]

    def rank_correlation(chosen: Any) -> float:
        return spearmanr(*np.concatenate([shifts[index] for index in chosen]).T).statistic

    value = f"Spearman {rank_correlation(range(len(shifts))):.2f}"
    if len(shifts) >= _FEWEST_SHIFTS:
        draws = np.random.default_rng(0).integers(len(shifts), size=(_RESAMPLES, len(shifts)))
        low, high = np.nanpercentile(list(map(rank_correlation, draws)), [2.5, 97.5])
        value += f" ({low:.2f} to {high:.2f})"
    return f"{value}, over {len(found)} points on {len(shifts)} shifts"


def figure(found: pandas.DataFrame, title: str) -> Picture:
    pictures: list[Picture] = []
    with drawing(title, pictures, height=3.6, width=6.4) as axes:
        axes.axhline(0, color="black", lw=0.6)
        axes.axvline(0, color="black", lw=0.6)
        for place, (method, part) in enumerate(found.groupby("method")):
            marker = "os^Dv"[place % 5]
            axes.scatter(part.cosine, part.gain, 22, colour(place), marker=marker, label=method)
        axes.set_yscale("symlog", linthresh=1)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_xlabel("cosine between the self-supervised and the task gradients")
        axes.set_ylabel("gain, in points or % of bits\n(logarithmic beyond ±1)")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return pictures[0]


def main(out: Path, *folders: Path) -> None:
    if out.suffix != ".svg":
        raise UsageError(f"the first argument is the figure to write, as FIGURE.svg, not {out}.")
    found = points(pandas.concat(map(read_results, folders or [PUBLISHED])))
    print(summary := correlation(found))
    write_text(out, figure(found, summary).svg)


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:] or sys.exit(__doc__)))
    except UsageError as error:
        sys.exit(f"error: {error}")
