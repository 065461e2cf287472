"""Models in the Hub's cache, on a machine with no network."""

import json

import pytest
from huggingface_hub import constants

from nlp_ttt import hub

COMMIT = "c0" * 20


@pytest.fixture
def cached_repository(tmp_path, monkeypatch):
    """The cache's folder for `lab/model`, of which only config.json was downloaded."""

    def unreachable(*arguments, **options):
        raise ConnectionError("no route to host")

    monkeypatch.setattr(hub.HfApi, "repo_info", unreachable)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--lab--model"
    for name in ("refs", "trees", f"snapshots/{COMMIT}"):
        (repository / name).mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    (repository / "snapshots" / COMMIT / "config.json").write_text("{}")
    return repository


def test_a_model_is_found_though_the_cache_lists_files_that_it_lacks(cached_repository):
    """`hf download --include` leaves such a listing of the whole repository."""
    names = ("config.json", "README.md", "onnx/config.json")
    files = {name: {"size": 2, "blob_id": "b0" * 20} for name in names}
    listing = json.dumps({"format_version": 1, "files": files})
    (cached_repository / "trees" / f"{COMMIT}.json").write_text(listing)
    assert hub.fetch("lab/model", "model", ["*.json"]) == cached_repository / "snapshots" / COMMIT


def test_a_model_that_is_not_cached_is_refused_with_the_networks_error(cached_repository):
    with pytest.raises(hub.HubError, match="no route to host"):
        hub.fetch("lab/other", "model", ["*.json"])
