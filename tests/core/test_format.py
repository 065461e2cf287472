"""`format_1/` is a folder as the first release stored it. It must always open, and never change."""

import shutil
from pathlib import Path

from support import results
from transferbench import load_checkpoint, main

STORED = Path(__file__).parent / "format_1"


def test_a_version_1_folder_opens_whole(tmp_path):
    shutil.copytree(STORED / "rl", tmp_path / "rl")
    assert main(["report", str(tmp_path)]) == 0
    assert results(tmp_path) == results(STORED)
    assert "contexts marked" in (tmp_path / "report.html").read_text()
    (checkpoint,) = tmp_path.rglob("checkpoint.safetensors")
    assert load_checkpoint(checkpoint)["actor"]["first.weight"].shape == (1, 1, 16)
