import ast
from graphlib import TopologicalSorter
from pathlib import Path

import nlp_ttt

PACKAGE = Path(nlp_ttt.__file__).parent


def imported(path):
    """Every name that a file imports, within functions and for type checkers too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_module_imports_itself_through_others():
    graph = {}
    for path in PACKAGE.rglob("*.py"):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        graph[module.removesuffix(".__init__")] = set(imported(path))
    order = list(TopologicalSorter(graph).static_order())  # It raises an error on a circle.
    assert order.index("nlp_ttt.adaptation.stream") < order.index("nlp_ttt.methods.testtime")
