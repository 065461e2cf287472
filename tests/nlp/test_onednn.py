import copy

import pytest
import torch
import transformers
from torch import nn

from checkpoints import real_steps
from nlp_ttt import heads, onednn
from nlp_ttt.adaptation.adapters import LowRankAdapter
from nlp_ttt.adaptation.lowrank import has_low_rank_steps
from nlp_ttt.methods.ttt import TTT
from support import assert_close, trainer

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture
def everywhere(monkeypatch):
    """Every linear layer uses oneDNN, whatever its size and the processor."""
    monkeypatch.setattr(onednn, "_FEWEST_WEIGHTS", 0)
    monkeypatch.setattr(heads, "is_faster", lambda: True)


def derivatives(linear, x, weight, bias):
    """The output, the gradients of a loss, and the gradients of those gradients' norm."""
    inputs = [tensor for tensor in (x, weight, bias) if tensor is not None]
    output = linear(x, weight, bias)
    first = torch.autograd.grad(output.sin().mean(), inputs, create_graph=True)
    second = torch.autograd.grad(sum(part.square().sum() for part in first), inputs)
    return [output, *first, *second]


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("rows", [(), (1,), (3, 5), (2, 70)])
@pytest.mark.parametrize("layout", ["plain", "transposed", "strided"])
def test_outputs_and_two_derivatives_equal_torchs(rows, has_bias, layout):
    torch.manual_seed(0)
    weight = {
        "plain": torch.randn(6, 4),
        "transposed": torch.randn(4, 6).T,
        "strided": torch.randn(6, 8)[:, ::2],
    }[layout].requires_grad_()
    x = torch.randn(*rows, 4, requires_grad=True)
    bias = torch.randn(6, requires_grad=True) if has_bias else None
    assert_close(
        derivatives(onednn.linear, x, weight, bias),
        derivatives(nn.functional.linear, x, weight, bias),
    )


def test_bf16_and_an_empty_batch_are_left_to_torch():
    weight = torch.ones(3, 2)
    with torch.autocast("cpu", torch.bfloat16):
        assert onednn.linear(torch.ones(1, 2), weight, None).dtype == torch.bfloat16
    assert onednn.linear(torch.ones(0, 2), weight, None).shape == (0, 3)


def test_only_large_layers_are_converted_and_their_weights_stay():
    network = nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 2))
    before = dict(network.named_parameters())
    onednn.convert(network)
    assert list(map(type, network)) == [onednn.Linear, nn.Linear]
    assert all(before[name] is weight for name, weight in network.named_parameters())


def test_a_converted_gpt2_has_the_same_loss_and_gradients(everywhere):
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=20, n_embd=8, n_layer=1, n_head=2)
    plain = transformers.GPT2LMHeadModel(config).eval()
    fast, ids = copy.deepcopy(plain), torch.randint(20, (2, 40))
    onednn.convert(fast)
    assert onednn.TransposedLinear in map(type, fast.modules())

    def gradients(model):
        loss = model(ids, labels=ids).loss
        return [loss, *torch.autograd.grad(loss, list(model.parameters()))]

    assert_close(gradients(fast), gradients(plain))


def test_converted_layers_still_take_low_rank_steps(everywhere, task):
    method = TTT(maskings=2)
    tuner = method.learner(task, trainer(), 1)
    model, groups = tuner.model, [[tokens] for tokens in tuner.inputs["shifted"][:2]]
    assert nn.Linear not in map(type, model.network.modules())
    assert has_low_rank_steps(model.network)
    (fast,) = LowRankAdapter(method, model, []).logits(groups, [0.05])
    assert_close(fast, [real_steps(method, model, [g], 0.05).logits(g)[0] for g in groups])


def test_a_low_rank_step_forms_no_weights_gradient_and_leaves_them_trainable(
    everywhere, task, monkeypatch
):
    formed = []
    monkeypatch.setattr(onednn, "_weight_gradient", lambda *factors: formed.append(factors))
    method = TTT(maskings=2)
    tuner = method.learner(task, trainer(), 1)
    LowRankAdapter(method, tuner.model, []).logits([tuner.inputs["shifted"][:1]], [0.05])
    assert not formed
    assert all(weight.requires_grad for weight in tuner.model.network.parameters())
