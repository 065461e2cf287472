import re
import runpy

import pytest

from support import ROOT, results, run
from transferbench.compare.leaderboard import published_markdown
from transferbench.planning.identity import read_identities
from transferbench.report.results import Result

PUBLISH = runpy.run_path(str(ROOT / "benchmarks" / "publish.py"))
PAGES = pytest.mark.parametrize("path", PUBLISH["PAGES"], ids=lambda path: path.name)


@pytest.fixture(scope="module")
def published():
    return PUBLISH["published"]()


@PAGES
def test_tables_agree_with_the_published_rows(path, published):
    """If this fails, run benchmarks/publish.py."""
    page = path.read_text(encoding="utf-8")
    assert PUBLISH["with_tables"](page, published) == page


@pytest.mark.parametrize("suite", ["rl", "metarl", "nlp"])
def test_claims_agree_with_the_published_rows(suite, published):
    """If this fails, run benchmarks/publish.py."""
    stored = (PUBLISH["RESULTS"] / suite / "claims.yaml").read_text(encoding="utf-8")
    assert PUBLISH["claims_text"](published, suite) == stored
    assert all(judged.claim.contrasts for judged in published.claims)


@PAGES
def test_no_p_value_is_typed(path):
    assert not re.search(r"\bp\s*[=<]\s*0?\.\d", path.read_text(encoding="utf-8"))


def gains(published, experiment):
    pairs = (pair for pair in published.pairs if pair.contenders[0].experiment == experiment)
    return {pair.method: published.findings[pair] for pair in pairs}


def test_pairing_takes_the_spread_between_models_out_of_ttts_gain(published):
    low, high = gains(published, "stsb-news-grid")["ttt"].difference.interval()[1:]
    assert (high - low) / 2 == pytest.approx(0.005, abs=0.001)  # Either method alone has over 0.02.


def test_the_cheetahs_velocities_count_once_and_its_methods_meet_there(published):
    pool = ("metarl", "standard", "")
    widest, broad, narrow = (ranking for ranking in published.rankings if ranking.pool == pool)
    for ranking in (widest, broad):  # With Meta-World, and without.
        tasks = [baseline.series.config["task"] for baseline in ranking.baselines]
        assert tasks.count("cheetah-velocity") == 1
        assert "rl2-adapter" not in ranking.entrants
    found = [narrow.entrants[name].difference.value for name in ("rl2-adapter", "rl2")]
    assert found == pytest.approx([0.375, 0.393], abs=0.005)


def test_ppo_rows_meet_their_baseline_though_sacs_ran_on_other_tasks(published):
    pairs = [pair for pair in published.pairs if pair.pool == ("rl", "standard", "")]
    met = {(p.contenders[0].experiment, p.baselines[0].method) for p in pairs}
    assert {("cartpole", "ppo-unaware"), ("ode-1d", "unaware")} <= met
    (note,) = (note for note in published.notes if "cartpole-noise train_noise=0.5" in note)
    assert "no run of ppo-unaware" in note


def test_the_schedules_meet_the_ppo_of_another_experiment_on_their_task(published):
    difference = gains(published, "velocity-schedules")["rl2"].difference.value
    assert 700 * difference == pytest.approx(-488 + 481, abs=1)
    (judged,) = (j for j in published.claims if "randomisation after the shift" in j.claim.claim)
    assert judged.verdict == "undecided"


def test_published_runs_replace_their_namesakes_and_keep_other_seeds(tmp_path, capsys):
    def publish(name, *arguments):
        assert run(tmp_path / name, "--suite", "rl", "--methods", "unaware", *arguments) == 0
        PUBLISH["add_runs"]([tmp_path / name], tmp_path / "published")
        rows = results(tmp_path / "published" / "rl")
        assert {row["config_id"] for row in rows} == read_identities(
            tmp_path / "published/rl"
        ).keys()
        return {row["seed"] for row in rows}

    assert publish("first") == {"0"}
    assert publish("further", "--first-seed", 1) == {"0", "1"}
    assert "loses" not in capsys.readouterr().err
    assert publish("changed", "--set", "gamma=0.5") == {"0"}
    assert "unaware loses the published seeds [1]" in capsys.readouterr().err


def test_a_leaderboard_block_holds_the_tracks_published_markdown(published):
    page = "Before.\n<!-- leaderboard robots -->\n{}<!-- end -->\nAfter.\n"
    expected = page.format(published_markdown("robots", published.registry))
    assert PUBLISH["with_tables"](page.format("Stale.\n"), published) == expected


def test_an_edited_figure_is_noticed(published):
    page = (ROOT / "docs" / "rl-results.md").read_text(encoding="utf-8")
    edited = re.sub(r"(?m)(^\| adapter \|.*?)±", r"\g<1>9 ±", page)
    assert edited != page == PUBLISH["with_tables"](edited, published)


@pytest.mark.parametrize(("preset", "kept"), [("standard", [0, 3, 4, 5]), ("mine-v1", [3, 4, 5])])
def test_thinning_keeps_final_scores_and_outside_tracks_the_main_curves(preset, kept):
    names = [("source", "aer"), ("source", "distance"), ("interpolation", "aer")]
    records = [{"step": n, "split": split, "metric": m} for n in (0, 9) for split, m in names]
    config = {"preset": preset, "report": {"metrics": ("aer", "distance")}}
    result = Result(None, config, "done", None, records)
    assert PUBLISH["thinned"](result).records == [records[index] for index in kept]


def anchors(path):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@PAGES
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
        target = path.parent / name if name else path
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_leads_to_every_page():
    readme, *pages = PUBLISH["PAGES"]
    linked = re.findall(r"\]\(docs/([\w-]+\.md)", readme.read_text(encoding="utf-8"))
    assert set(linked) == {page.name for page in pages}
