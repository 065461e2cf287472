import pytest
import torch

from meta_rl.cells import CELLS, stacked_cell
from meta_rl.envs.walkers import HopperParams
from meta_rl.methods.rl2 import RL2, MatchedRL2, StackedRL2
from support import DEVICES, assert_close, parameter_count

INPUTS, UNITS = [3, 2, 1, 1], [4, 2, 3, 1]


def written_out(kind, cell, sequence):
    """Each input goes through its own small matrix to its own block, in every gate."""
    gates = cell.weight_ih_l0.split(sum(UNITS))
    matrices = [
        [rows.split(INPUTS, dim=1)[k] for k, rows in enumerate(gate.split(UNITS))] for gate in gates
    ]
    h = c = sequence.new_zeros(sequence.shape[1], sum(UNITS))
    states = []
    for x in sequence:
        parts = x.split(INPUTS, dim=1)
        blocks = [part @ w.T for gate in matrices for part, w in zip(parts, gate, strict=True)]
        new = torch.cat(blocks, dim=1) + cell.bias_ih_l0
        old = h @ cell.weight_hh_l0.T + cell.bias_hh_l0
        if kind == "rnn":
            h = (new + old).tanh()
        elif kind == "gru":
            reset, keep, _ = (new + old).sigmoid().chunk(3, dim=1)
            candidate = (new.chunk(3, dim=1)[2] + reset * old.chunk(3, dim=1)[2]).tanh()
            h = keep * h + (1 - keep) * candidate
        else:
            write, forget, candidate, read = (new + old).chunk(4, dim=1)
            c = forget.sigmoid() * c + write.sigmoid() * candidate.tanh()
            h = read.sigmoid() * c.tanh()
        states.append(h)
    return torch.stack(states)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm"])
def test_the_fused_cell_follows_the_equations_even_after_training(kind, device):
    torch.manual_seed(0)
    cell, sequence = stacked_cell(kind, INPUTS, UNITS).to(device), torch.randn(6, 2, 7).to(device)
    optimizer = torch.optim.Adam(cell.parameters(), 0.1)
    for _ in range(3):
        fused, plain = cell(sequence)[0], written_out(kind, cell, sequence)
        tolerance = 1e-5 if device == "cpu" else 1e-2  # cuDNN multiplies in TF32.
        assert_close(fused, plain, tolerance)
        expected = torch.autograd.grad(plain.sum(), list(cell.parameters()))
        optimizer.zero_grad()
        fused.sum().backward()
        assert_close([weight.grad for weight in cell.parameters()], list(expected), tolerance)
        optimizer.step()


@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm"])
@pytest.mark.parametrize("separate", [False, True])
def test_a_reward_reaches_its_own_block_first(kind, separate):
    cell, sequence = stacked_cell(kind, INPUTS, UNITS, separate), torch.randn(2, 1, 7)
    nudged = sequence.clone()
    nudged[0, 0, 5] += 1
    now, later = (
        [bool(block.any()) for block in change.split(UNITS, dim=-1)]
        for change in cell(nudged)[0] != cell(sequence)[0]
    )
    assert now == [False, False, True, False]
    assert later == (now if separate else [True] * 4)


@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm"])
def test_the_matched_cell_is_the_nearest_in_size(kind):
    family = HopperParams()
    stacked = StackedRL2(cell=kind).policy(family)
    wanted = parameter_count(stacked) - sum((mask == 0).sum() for mask in stacked.buffers())
    size = MatchedRL2(cell=kind).policy(family).core.hidden_size
    narrower, matched, wider = (
        abs(parameter_count(RL2(cell=kind, hidden_size=units).policy(family)) - wanted)
        for units in (size - 1, size, size + 1)
    )
    assert matched <= min(narrower, wider)


@pytest.mark.parametrize(
    ("name", "columns"),
    [("state", range(11)), ("action", [11, 12, 13]), ("reward", [14]), ("done", [15])],
)
def test_a_zeroed_input_is_the_only_one_without_effect(name, columns):
    inputs = torch.randn(3, 2, 16, requires_grad=True)
    StackedRL2(zeroed_input=name).policy(HopperParams())(inputs)[0].sum().backward()
    assert (inputs.grad == 0).all(dim=(0, 1)).nonzero().flatten().tolist() == list(columns)


@pytest.mark.parametrize("steps", [1, 2, 9])
@pytest.mark.parametrize("remembers", [False, True])
def test_the_fast_gru_has_the_states_and_gradients_of_torchs(steps, remembers):
    torch.manual_seed(steps)
    fast, plain = CELLS["gru"](3, 5).double(), torch.nn.GRU(3, 5).double()
    plain.load_state_dict(fast.state_dict())
    given = [torch.randn(steps, 4, 3).double(), torch.randn(1, 4, 5).double()][: 1 + remembers]
    given = [tensor.requires_grad_() for tensor in given]
    state_weights, memory_weights = torch.randn(steps, 4, 5), torch.randn(1, 4, 5)

    def results(cell):
        states, memory = cell(*given)
        loss = (states * state_weights).sum() + (memory * memory_weights).sum()
        return [states, memory, *torch.autograd.grad(loss, [*given, *cell.parameters()])]

    assert_close(results(fast), results(plain), 1e-12)
