"""The pytorch-crf interface against the real package."""

import itertools

import pytest
import torch
import torchcrf

from structnlp.interop.torchcrf import CRF


def pair(tags=4, **options):
    torch.manual_seed(0)
    ours = CRF(tags, **options)
    torch.manual_seed(0)
    return ours, torchcrf.CRF(tags, **options)


def test_one_seed_gives_one_state_dict():
    ours, theirs = pair()
    assert (repr(ours), list(ours.state_dict())) == (repr(theirs), list(theirs.state_dict()))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("reduction", ["sum", "mean", "token_mean", "none"])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("mask_type", [None, torch.bool, torch.uint8])
def test_likelihood_gradients_and_tags_agree(reduction, batch_first, mask_type):
    ours, theirs = pair(batch_first=batch_first)
    theirs.load_state_dict({name: torch.randn_like(value) for name, value in theirs.state_dict().items()})
    ours.load_state_dict(theirs.state_dict())
    inputs = [torch.randn(3, 5, 4), torch.randint(4, (3, 5)), torch.arange(5) < torch.tensor([[3], [5], [1]])]
    emissions, tags, mask = (each if batch_first else each.transpose(0, 1) for each in inputs)

    def results(crf, mask):
        likelihood = crf(emissions.requires_grad_(), tags, mask, reduction)
        return likelihood, torch.autograd.grad(likelihood.sum(), [emissions, *crf.parameters()])

    our_mask, their_mask = (mask.to(mask_type), mask) if mask_type else (None, torch.ones_like(mask))
    torch.testing.assert_close(results(ours, our_mask), results(theirs, their_mask))
    assert ours.decode(emissions, our_mask) == theirs.decode(emissions, their_mask)


def test_probabilities_sum_to_one_across_a_hole_in_the_mask_unlike_theirs():
    taggings = torch.tensor([[first, 0, last] for first, last in itertools.product(range(2), repeat=2)])
    emissions, mask = torch.zeros(4, 3, 2), torch.tensor([[True, False, True]] * 4)
    totals = []
    for crf in pair(2, batch_first=True):
        crf.transitions.data[1, 0] = 10
        totals.append(crf(emissions, taggings, mask, "none").exp().sum().item())
    assert totals[0] == pytest.approx(1, abs=1e-5)
    assert totals[1] < 0.01


def test_masked_positions_may_come_first_and_hold_any_tag():
    ours, theirs = pair()
    emissions, tags = torch.randn(3, 1, 4), torch.tensor([[-100], [2], [1]])
    torch.testing.assert_close(ours(emissions, tags, tags >= 0), theirs(emissions[1:], tags[1:], tags[1:] >= 0))
    assert ours.decode(emissions, tags >= 0) == theirs.decode(emissions[1:], tags[1:] >= 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CRF(0), "num_tags is 0"),
        (lambda: CRF(2).decode(torch.zeros(3, 1, 4)), r"emissions has shape \[3, 1, 4\], expected \[N, B, 2\]"),
        (lambda: CRF(2).decode(torch.zeros(3, 1, 2), torch.ones(1, 3)), r"mask has shape \[1, 3\]"),
        (lambda: CRF(2)(torch.zeros(3, 1, 2), torch.zeros(1, 3).long()), r"tags has shape \[1, 3\]"),
        (lambda: CRF(2)(torch.zeros(1, 1, 2), torch.tensor([[-100]])), "use structnlp.nn.CRF"),
        (lambda: CRF(2)(torch.zeros(1, 1, 2), torch.tensor([[0]]), reduction="max"), "reduction is 'max'"),
    ],
)
def test_wrong_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
