"""`transferbench compare`: methods of all suites on one scale, from runs or published rows."""

from collections.abc import Sequence
from pathlib import Path

from transferbench.compare.comparison import Comparison
from transferbench.compare.inputs import read_inputs
from transferbench.compare.page import write_comparison
from transferbench.registry import Registry


def compare(folders: Sequence[Path], out: Path, registry: Registry) -> None:
    comparison = Comparison(read_inputs(folders, registry), registry)
    write_comparison(comparison, out)
    for line in (*comparison.headlines, *comparison.notes):
        print(line)
    print(f"Comparison: {out / 'report.html'}")
