"""Turns run folders into `results.csv`, `report.html` and a table in the terminal."""

from transferbench.planning.identity import write_identities
from transferbench.registry import Registry
from transferbench.report.html import write_html
from transferbench.report.labels import placed, with_tasks
from transferbench.report.published import matching_published, tracks_of
from transferbench.report.results import gather_outputs, identities_of, load_results, write_csv
from transferbench.report.summary import summarise
from transferbench.report.terminal import print_summary
from transferbench.storage.store import Store


def write_report(store: Store, registry: Registry) -> None:
    # Here, since that package builds on this one's modules.
    from transferbench.compare.leaderboard import shown, with_published

    results = load_results(store)
    write_csv(store.root / "results.csv", results)
    write_identities(store.root, identities_of(results))
    gather_outputs(store.root, results)
    sections = summarise(with_tasks(results, registry))
    boards = (b for t in tracks_of(results, registry) for b in with_published(t, results, registry))
    write_html(store.root / "report.html", sections, list(map(shown, boards)))
    published = []
    for section in sections:
        # A track's published rows are on its leaderboard.
        is_track = tracks_of(section.results, registry)
        matches = [] if is_track else matching_published(section.results, registry)
        published.append(summarise(placed(with_tasks(matches, registry), registry)))
    print_summary(sections, published)
    print(f"Results: {store.root / 'results.csv'}\nReport:  {store.root / 'report.html'}")
