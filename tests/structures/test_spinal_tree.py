"""What the shared suite does not ask of `SpinalTree`."""

from itertools import permutations, product

import pytest
import torch

import structnlp as sn


def every_adjunction(words):
    """Spine s has s phrases."""
    rows = [(0, 0, m, spine, 0, 0, 0) for m, spine in product(range(1, words + 1), range(3))]
    for (h, m), above, spine in product(permutations(range(1, words + 1), 2), range(3), range(3)):
        rows += [(h, above, m, spine, *site) for site in product(range(1, above + 1), range(2), range(2))]
    return torch.tensor([rows])


@pytest.mark.parametrize("has_siblings", [False, True])
@pytest.mark.parametrize(("words", "count"), [(1, 3), (2, 36), (3, 900), (4, 27216)])
def test_the_number_of_derivations(words, count, has_siblings):
    candidates = every_adjunction(words)
    scores = torch.zeros(candidates.shape[:2], dtype=torch.float64)
    siblings = scores[..., None].expand(-1, -1, words + 1) if has_siblings else None
    trees = sn.SpinalTree(candidates, scores, torch.zeros(1, words, 3), siblings=siblings, backend="torch")
    assert trees.log_partition.exp().item() == pytest.approx(count)


@pytest.mark.parametrize(
    "row",
    [(3, 0, 1, 0, 1, 0, 0), (2, 1, 1, 0, 1, 0, 0), (2, 0, 1, 0, 0, 0, 0), (2, 0, 1, 0, 1, 2, 0), (0, 0, 1, 0, 1, 0, 0)],
)
def test_a_row_out_of_range_is_refused(row):
    with pytest.raises(ValueError, match=r"candidates\[0, 0, \d\] is \d, expected rows of"):
        sn.SpinalTree(torch.tensor([[row]]), torch.zeros(1, 1), torch.zeros(1, 2, 1))


def test_a_group_out_of_range_is_refused():
    candidates, zeros = torch.tensor([[[0, 0, 1, 0, 0, 0, 0]]]), torch.zeros(1, 1, 2)
    with pytest.raises(ValueError, match=r"groups\[0, 0\] is 1, expected a row below 1"):
        sn.SpinalTree(candidates, zeros[..., 0], zeros, siblings=zeros, groups=torch.tensor([[1]]))
