import pytest

from toy import Descent, Line
from transferbench import UsageError
from transferbench.control import Need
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


def test_what_a_control_method_is_said_to_see_is_what_its_class_asks_for():
    for name, entry in discover().shelf("rl").methods.items():
        needs = entry.load().needs
        assert (Need.CONTEXT in needs) == (entry.sees == ("the true context",)), name
        assert (Need.MEMORY in needs) == (entry.sees == ("its history",)), name


def test_a_misspelt_sight_is_refused():
    with pytest.raises(UsageError, match="Did you mean 'a stream'"):
        discover([lambda registry: registry.add_method("nlp", "mine", Descent, sees="stream")])
