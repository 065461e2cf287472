import ast
import re
import subprocess
import sys
import tomllib
import zipfile

import pytest

from support import ROOT

MEMBERS = {
    "transferbench": "shared",
    "rl_adapter": "packages/rl_adapter",
    "meta_rl": "packages/meta_rl",
    "nlp_ttt": "packages/nlp_ttt",
}


def project(folder):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]


def test_the_root_needs_exactly_what_its_members_need():
    needed = {name for folder in MEMBERS.values() for name in project(folder)["dependencies"]}
    assert set(project(".")["dependencies"]) == needed - {"transferbench-core"}


def imports(folder):
    imported = set()
    for path in (ROOT / folder / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    return imported


@pytest.mark.parametrize(("package", "folder"), MEMBERS.items())
def test_no_package_imports_another_suite(package, folder):
    assert imports(folder) & MEMBERS.keys() == {package, "transferbench"}


def test_the_nlp_suite_leaves_bm25s_and_so_jax_unloaded():
    code = "import sys, nlp_ttt.methods.ttt; sys.exit('bm25s' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_wheel_holds_every_source_file_plugin_and_published_row(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    sources = {
        path.relative_to(ROOT / folder / "src").as_posix()
        for folder in MEMBERS.values()
        for path in (ROOT / folder / "src").rglob("*.*")
        if "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert sources <= set(wheel.namelist())
        for suite in ("rl", "metarl", "nlp"):
            for name in (f"{suite}/results.csv", f"{suite}/identities.json"):
                published = (ROOT / "benchmarks" / "results" / name).read_bytes()
                assert wheel.read(f"transferbench/published/{name}") == published
        (entry_points,) = (name for name in wheel.namelist() if name.endswith("entry_points.txt"))
        assert wheel.read(entry_points).decode().count(".catalogue:register") == 3


@pytest.mark.parametrize(("package", "folder"), MEMBERS.items())
def test_each_package_declares_what_it_imports(package, folder):
    needs = [*project(folder)["dependencies"], *project("shared")["dependencies"]]
    declared = {re.match(r"[\w-]+", need)[0].replace("-", "_") for need in needs}
    outside = imports(folder) - sys.stdlib_module_names - MEMBERS.keys() - declared - {"yaml"}
    # The core imports these only for a suite, a launcher or a mirror that brings them along.
    optional = (
        {"gymnasium", "imageio", "mujoco", "submitit", "wandb"}
        if package == "transferbench"
        else set()
    )
    assert outside == (optional | {"carl"} if package == "rl_adapter" else optional)
