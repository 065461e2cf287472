import pytest

from toy import Descent, Line
from transferbench import UsageError
from transferbench.registry import discover


def test_a_plugin_keeps_a_name_that_a_later_release_built_in(capsys):
    registry = discover([lambda registry: registry.add_method("nlp", "source", Descent)])
    assert registry.shelf("nlp").methods["source"].load() is Descent
    assert "a plugin's nlp method 'source' replaces ours" in capsys.readouterr().err


@pytest.mark.parametrize(
    "plugins",
    [
        [lambda registry: registry.add_method("rl", "adapter", Descent)],
        [lambda registry: registry.add_task("metarl", "maze", Line)],
        [lambda registry: registry.add_method("nlp", "source", Descent)] * 2,
    ],
)
def test_a_first_release_name_or_another_plugins_is_refused(plugins):
    with pytest.raises(UsageError, match="registered twice"):
        discover(plugins)
