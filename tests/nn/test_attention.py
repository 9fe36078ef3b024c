"""Structured attention and latent trees, against enumeration and finite differences."""

import math
from itertools import pairwise, product

import pytest
import torch
from enumerators import trees
from torch.autograd import gradcheck
from torch.func import functional_call

import structnlp as sn
from structnlp.nn import ChainAttention, LatentStructure, LatentTree, TreeAttention

LENGTHS = [4, 2, 1, 0]
LAYERS = {
    "chain": ChainAttention,
    "normalized": lambda: ChainAttention(normalize=True),
    "tree": TreeAttention,
    "crossing": lambda: TreeAttention(projective=False),
    "relaxed": lambda: LatentTree(0.7),
    "hard": lambda: LatentTree(hard=True),
    "best": lambda: LatentTree().eval(),
}


@pytest.fixture(autouse=True)
def _without_compiling(monkeypatch, request):
    torch.manual_seed(0)
    if not request.config.getoption("--full") and "compile" not in request.node.name:
        monkeypatch.setenv("STRUCTNLP_BACKEND", "torch")


def inputs(layer, padding=0.0, dtype=torch.float64, lengths=LENGTHS):
    """Scores for two heads, and values that they share."""
    is_tree = isinstance(layer, TreeAttention)
    exists = torch.arange(max(lengths) + is_tree) < torch.tensor(lengths)[:, None] + is_tree
    counts = (exists[:, :, None] & exists[:, None] if is_tree else exists)[:, None]
    scores = torch.randn(len(lengths), 2, *counts.shape[2:], dtype=dtype).masked_fill(~counts, padding)
    values = torch.randn(*exists.shape, 3, dtype=dtype).masked_fill(~exists[..., None], padding)
    return scores.requires_grad_(), values.requires_grad_()


def listed_trees(arcs, length, **options):
    """Each tree as a row of weights for each word, and the trees' scores."""
    heads = torch.tensor(trees(length, **options), dtype=torch.int64)
    rows = torch.eye(length + 1, dtype=arcs.dtype)[heads]
    return rows, (rows * arcs.T[1 : length + 1, : length + 1]).sum((1, 2))


@pytest.mark.parametrize("normalize", [False, True])
def test_chain_weights_equal_enumeration(normalize):
    layer = ChainAttention(normalize=normalize).double()
    torch.nn.init.normal_(layer.transitions)
    scores, values = inputs(layer)
    context, weights = layer(scores, values, LENGTHS)
    for (row, length), head in product(enumerate(LENGTHS), range(2)):
        choices = list(product((0, 1), repeat=length))
        steps = [sum(layer.transitions[pair].item() for pair in pairwise(choice)) for choice in choices]
        selected = torch.tensor(choices).double()
        expected = (selected @ scores[row, head, :length] + scores.new_tensor(steps)).softmax(0) @ selected
        expected = expected / expected.sum() if normalize else expected
        torch.testing.assert_close(weights[row, head], torch.nn.functional.pad(expected, (0, 4 - length)))
        torch.testing.assert_close(context[row, head], expected @ values[row, :length])


@pytest.mark.parametrize(("projective", "single_root"), list(product([True, False], repeat=2)))
def test_soft_and_best_heads_equal_enumeration(projective, single_root):
    options = {"projective": projective, "single_root": single_root}
    arcs, values = inputs(TreeAttention())
    soft, best = (layer(arcs, values, LENGTHS) for layer in (TreeAttention(**options), LatentTree(**options).eval()))
    for (row, length), head in product(enumerate(LENGTHS), range(2)):
        rows, scores = listed_trees(arcs[row, head], length, **options)
        for found, own in ((soft, torch.tensordot(scores.softmax(0), rows, 1)), (best, rows[scores.argmax()])):
            expected = torch.nn.functional.pad(own, (0, 4 - length, 0, 4 - length))
            torch.testing.assert_close(found.weights[row, head], expected)
            torch.testing.assert_close(found.context[row, head], expected @ values[row])


def test_a_latent_tree_is_the_soft_or_hard_parse_of_noisy_scores():
    arcs, values = torch.randn(1, 5, 5).double().requires_grad_(), torch.randn(1, 5, 3).double()
    torch.manual_seed(1)
    noisy = (arcs - (-torch.rand_like(arcs).log()).log())[0] / 0.5
    rows, scores = listed_trees(noisy, 4, projective=True, single_root=True)
    soft, upstream = torch.tensordot(scores.softmax(0), rows, 1), torch.randn(4, 5).double()
    gradient = torch.autograd.grad(soft, arcs, upstream)
    for hard, expected in ((False, soft), (True, rows[scores.argmax()])):
        torch.manual_seed(1)
        weights = LatentTree(0.5, hard=hard)(arcs, values).weights[0]
        torch.testing.assert_close(weights, expected)
        torch.testing.assert_close(torch.autograd.grad(weights, arcs, upstream), gradient)


@pytest.mark.parametrize("name", ["chain", "normalized", "tree", "crossing", "relaxed"])
def test_gradients_equal_finite_differences(name):
    layer = LAYERS[name]().double()
    parameters = {key: torch.randn_like(value).requires_grad_() for key, value in layer.named_parameters()}

    def attend(scores, values, *own):
        torch.manual_seed(1)
        return functional_call(layer, dict(zip(parameters, own, strict=True)), (scores, values, [3, 2]))

    assert gradcheck(attend, (*inputs(layer, lengths=[3, 2]), *parameters.values()), fast_mode=True)


def results(layer, scores, values, lengths=LENGTHS):
    torch.manual_seed(1)
    context, weights = layer(scores, values, lengths)
    wanted = [scores, values, *layer.parameters()]
    return context, weights, torch.autograd.grad(context.square().sum(), wanted, materialize_grads=True)


@pytest.mark.parametrize("name", LAYERS)
def test_nan_in_the_padding_changes_nothing(name):
    layer, found = LAYERS[name]().double(), []
    for padding in (0.0, math.nan):
        torch.manual_seed(0)
        found.append(results(layer, *inputs(layer, padding)))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("name", LAYERS)
def test_autocast_keeps_the_weights_in_float32(name):
    layer = LAYERS[name]()
    scores, values = inputs(layer, dtype=torch.bfloat16)
    expected = results(layer, scores.float(), values.float())
    with torch.autocast("cpu", torch.bfloat16):
        context, weights, gradients = results(layer, scores, values)
    assert context.dtype == torch.bfloat16
    torch.testing.assert_close(weights, expected[1])
    torch.testing.assert_close((context, gradients), expected[::2], check_dtype=False, atol=0.1, rtol=0.05)


@pytest.mark.parametrize(
    "name", [name if name == "hard" else pytest.param(name, marks=pytest.mark.full) for name in LAYERS]
)
def test_a_layer_compiles_as_one_graph(name):
    torch.compiler.reset()
    layer = LAYERS[name]()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for lengths in (LENGTHS, [2, 5, 3]):
        arguments = *inputs(layer, math.nan, torch.float32, lengths), torch.tensor(lengths)
        torch.testing.assert_close(results(compiled, *arguments), results(layer, *arguments))
    with pytest.raises(ValueError, match=r"lengths\[1\] is 9"):
        compiled(*arguments[:2], torch.tensor([2, 9, 3]))


@pytest.mark.parametrize("name", ["chain", "tree"])
def test_heads_may_have_their_own_values_and_the_batch_may_be_empty(name):
    layer = LAYERS[name]().double()
    scores, values = inputs(layer)
    own = torch.stack([values, -values], 1)
    for head in range(2):
        expected = layer(scores[:, head], own[:, head], LENGTHS).context
        torch.testing.assert_close(layer(scores, own, LENGTHS).context[:, head], expected)
    assert layer(scores[:0], values[:0], []).context.shape == (0, 2, *expected.shape[1:])


def test_a_query_that_may_select_nothing_has_finite_gradients():
    scores = torch.tensor([[-math.inf] * 2, [-95.0] * 2], requires_grad=True)
    context, weights, gradients = results(
        ChainAttention(normalize=True), scores, torch.ones(2, 2, 3, requires_grad=True), None
    )
    assert not weights[0].any() and all(each.isfinite().all() for each in (context, *gradients))


def test_any_structure_can_be_latent_and_nan_is_not_hidden():
    spans = torch.randn(2, 4, 4, 2)
    spans[1, 0, 1, 0] = math.nan
    brackets = sn.ConstituencyTree(spans)
    for layer in (LatentStructure(), LatentStructure(hard=True), LatentStructure().eval()):
        parts = layer(brackets)
        assert parts[0].sum().item() == pytest.approx(7) and parts[1].isnan().any()
    chain = sn.LinearChain(torch.tensor([[[1.0, 0], [0, 1]]]), torch.zeros(2, 2))
    assert LatentStructure(part="transitions").eval()(chain).tolist() == [[[[0, 1], [0, 0]]]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: TreeAttention()(torch.zeros(1, 4, 4), torch.zeros(1, 3, 2)),
            r"values has shape \[1, 3, 2\].*\[1, 4, D",
        ),
        (lambda: TreeAttention()(torch.zeros(4, 4), torch.zeros(1, 4, 2)), r"arcs has shape \[4, 4\]"),
        (lambda: TreeAttention()(torch.zeros(1, 4, 4), torch.zeros(1, 4, 2), [4]), r"lengths\[0\] is 4"),
        (lambda: ChainAttention()(torch.zeros(2, 3, 4), torch.zeros(2, 4, 2), [4, 5]), r"lengths\[1\] is 5"),
        (lambda: ChainAttention()(torch.zeros(4), torch.zeros(4, 2)), r"scores has shape \[4\]"),
        (lambda: LatentTree(0), "temperature is 0"),
    ],
)
def test_wrong_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
