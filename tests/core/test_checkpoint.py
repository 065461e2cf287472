import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from transferbench import UsageError
from transferbench.storage.checkpoint import load_checkpoint, save_checkpoint
from transferbench.storage.files import replacing

plain = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
nests = st.recursive(
    plain,
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.integers() | st.sampled_from(["tensor", "list", "x"]), inner)
    ),
    max_leaves=8,
)


@given(nests)
def test_any_nest_comes_back(tmp_path_factory, nest):
    path = tmp_path_factory.mktemp("nest") / "state"
    save_checkpoint(path, {"nest": nest})
    assert load_checkpoint(path) == {"nest": nest}


def test_arrays_and_tied_tensors_come_back(tmp_path):
    tied = torch.arange(6.0).view(2, 3)
    save_checkpoint(tmp_path / "state", {"a": tied, "b": tied.T, "c": np.array([True, False])})
    state = load_checkpoint(tmp_path / "state")
    assert torch.equal(state["a"], tied)
    assert torch.equal(state["b"], tied.T)
    assert state["c"].tolist() == [True, False]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def write_half():
        with replacing(tmp_path / "file") as scratch:
            scratch.write_text("ne")
            raise OSError("disk full")

    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_truncated_and_pickled_files_are_refused(tmp_path):
    path = tmp_path / "state"
    save_checkpoint(path, {"x": torch.zeros(100)})
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(UsageError, match="damaged"):
        load_checkpoint(path)
    torch.save({"x": 1}, path)
    with pytest.raises(UsageError, match="damaged"):
        load_checkpoint(path)


def test_a_changed_byte_is_noticed_wherever_it_is(tmp_path):
    path, state = tmp_path / "state", {"x": torch.arange(3.0), "step": 7}
    save_checkpoint(path, state)
    whole = path.read_bytes()
    for place in (place for place, byte in enumerate(whole) if byte):
        path.write_bytes(whole[:place] + b"\0" + whole[place + 1 :])
        with pytest.raises(UsageError, match="damaged"):
            load_checkpoint(path)


def test_texts_beyond_safetensors_limit_on_its_header_are_saved(tmp_path):
    texts = [f"{index} " + "word " * 2000 for index in range(10_100)]
    save_checkpoint(tmp_path / "state", {"texts": texts})
    assert (tmp_path / "state").stat().st_size > 100_000_000
    assert load_checkpoint(tmp_path / "state") == {"texts": texts}
    (tmp_path / "state").unlink()


def test_a_later_format_is_refused(tmp_path):
    save_file({}, tmp_path / "state", {"format_version": "3", "state": "null"})
    with pytest.raises(UsageError, match="format version 3"):
        load_checkpoint(tmp_path / "state")
