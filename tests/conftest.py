import pytest
import torch
from hypothesis import settings

from mirror import serving

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def empty_mirror(tmp_path_factory):
    """No test reaches a corpus's real host, or the cache of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch, serving(patch, tmp_path_factory.mktemp("cache")):
        yield


def pytest_collection_modifyitems(items):
    """Slow files come first, so that neither worker is left with one while the other is idle."""
    slow = ("test_published_ids.py", "test_interruptions.py", "test_slurm.py", "test_sac.py")
    slow += ("test_suite.py", "test_reference_losses.py", "test_examples.py")
    items.sort(key=lambda item: item.path.name not in slow)


def pytest_runtest_setup(item):
    torch.set_num_threads(1)
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
