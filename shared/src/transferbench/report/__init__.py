"""Turns run folders into `results.csv`, `report.html` and a table in the terminal."""

from transferbench.report.html import write_html
from transferbench.report.results import gather_outputs, load_results, write_csv
from transferbench.report.summary import summarise
from transferbench.report.terminal import print_summary
from transferbench.storage.store import Store


def write_report(store: Store) -> None:
    results = load_results(store)
    sections = summarise(results)
    write_csv(store.root / "results.csv", results)
    gather_outputs(store.root, results)
    write_html(store.root / "report.html", sections)
    print_summary(sections)
    print(f"Results: {store.root / 'results.csv'}\nReport:  {store.root / 'report.html'}")
