import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support import DEVICES, assert_close, parameter_count
from transferbench.nn import DecisionAdapter, GroupedAdapter, StackedLinear, stack, stacked_mlp
from transferbench.nn.hypernetwork import ChunkedHypernetwork, fit_width
from transferbench.nn.stacked import Head


@pytest.mark.parametrize(
    ("context_size", "width", "chunks", "parameters"),
    [(1, 37, 46, 16204), (2, 37, 46, 16241), (5, 37, 46, 16352), (21, 36, 47, 16108),
     (101, 33, 51, 16380)],
)  # fmt: skip
def test_hypernetwork_has_the_papers_size(context_size, width, chunks, parameters):
    network = ChunkedHypernetwork(context_size, 16672, 16672)
    assert fit_width(context_size, 16672) == width
    assert network.embeddings.shape[1] == chunks
    assert parameter_count(network) == parameters


@pytest.mark.parametrize(
    ("options", "width"),
    [({"hidden": []}, 75), ({"hidden": [8]}, 18), ({"hidden": [16]}, 26), ({"hidden": [64]}, 53),
     ({"hidden": [256]}, 108), ({"hidden": [32, 32]}, 38), ({"budget": 3}, 66)],
)  # fmt: skip
def test_hypernetwork_follows_the_adapters_size(options, width):
    assert GroupedAdapter(256, 1, **options).hypernetwork.network[0].weight.shape[2] == width


def row_by_row(adapter, features, contexts):
    """The paper's equations, with weights generated chunk by chunk for every row."""
    hypernetwork, rows = adapter.block.hypernetwork, []
    for h, context in zip(features, contexts, strict=True):
        chunks = [
            hypernetwork.network(torch.cat([embedding, context])[None, None])[0, 0]
            for embedding in hypernetwork.embeddings[0]
        ]
        w1, b1, w2, b2 = torch.cat(chunks)[:58].split([24, 4, 24, 6])
        rows.append(h + (w2.view(6, 4) @ (w1.view(4, 6) @ h + b1).relu() + b2).relu())
    return torch.stack(rows)


@pytest.mark.parametrize("device", DEVICES)
@given(groups=st.lists(st.integers(0, 3), min_size=1, max_size=9), learned_context=st.booleans())
def test_sharing_weights_between_rows_changes_no_output_or_gradient(
    device, groups, learned_context
):
    torch.manual_seed(0)
    adapter = DecisionAdapter(6, 2, hidden=[4]).to(device, torch.float64)
    features = torch.randn(len(groups), 6, device=device).double().requires_grad_()
    contexts = torch.randn(4, 2, device=device).double()[groups].requires_grad_(learned_context)
    inputs = [features, *adapter.parameters(), *([contexts] if learned_context else [])]
    fast, plain = adapter(features, contexts), row_by_row(adapter, features, contexts)
    assert_close(fast, plain)
    assert_close(*(torch.autograd.grad(output.square().sum(), inputs) for output in (fast, plain)))


def test_one_context_serves_a_whole_sequence():
    adapter, features, contexts = DecisionAdapter(6, 2), torch.randn(3, 5, 6), torch.randn(3, 1, 2)
    assert_close(adapter(features, contexts)[1], adapter(features[1], contexts[1, 0]))


def test_stacked_networks_compute_what_their_members_do():
    members, x = [stacked_mlp(3, 5, 2) for _ in range(3)], torch.randn(3, 4, 3)
    apart = torch.cat([member(rows[None]) for member, rows in zip(members, x, strict=True)])
    assert_close(stack(members)(x), apart)


@given(inputs=st.integers(1, 4), outputs=st.integers(1, 40), rows=st.integers(1, 6))
def test_a_layer_of_any_shape_is_the_plain_affine_map(inputs, outputs, rows):
    layer = stack([StackedLinear(inputs, outputs) for _ in range(2)]).double()
    x = torch.randn(2, rows, inputs).double().requires_grad_()
    fast, plain = layer(x), x @ layer.weight + layer.bias
    assert_close(fast, plain)
    wanted = [x, layer.weight, layer.bias]
    assert_close(*(torch.autograd.grad(y.square().sum(), wanted) for y in (fast, plain)))


@pytest.mark.parametrize("device", DEVICES)
@given(members=st.integers(1, 3), rows=st.integers(1, 4), outputs=st.integers(1, 3))
def test_a_head_has_the_plain_products_outputs_and_gradients(device, members, rows, outputs):
    torch.manual_seed(0)
    head = stack([Head(5, outputs) for _ in range(members)]).to(device, torch.float64)
    x = torch.randn(members, rows, 5, device=device).double().requires_grad_()
    fast, plain = head(x), x @ head.weight + head.bias
    inputs = [x, *head.parameters()]
    assert_close(fast, plain)
    assert_close(*(torch.autograd.grad(output.square().sum(), inputs) for output in (fast, plain)))


def test_a_compiled_head_of_one_output_has_the_same_gradients():
    head, x = Head(5, 1), torch.ones(1, 3, 5, requires_grad=True)
    outputs = torch.compile(head, backend="aot_eager")(x), head(x)
    assert_close(*(torch.autograd.grad(output.sum(), [x, head.weight]) for output in outputs))


def test_a_head_keeps_fp32_values_under_bf16():
    head, x = Head(2, 1), torch.ones(1, 1, 2, dtype=torch.bfloat16, requires_grad=True)
    head.load_state_dict({"weight": torch.tensor([[[100], [0.25]]]), "bias": torch.zeros(1, 1, 1)})
    with torch.autocast("cpu", torch.bfloat16):
        value = head(x)
    value.backward()
    assert value.item() == 100.25
    assert (x.grad.tolist(), head.weight.grad.tolist()) == ([[[100, 0.25]]], [[[1], [1]]])
