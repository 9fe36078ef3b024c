"""Linear chains (Lafferty, McCallum and Pereira 2001): the forward algorithm and Viterbi, in O(N C²)."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from structnlp.chart import Chart, Weight, recurrence
from structnlp.structures.structure import Parts, Structure
from structnlp.structures.validation import check_scores, checked


@recurrence
def linear_chain(chart: Chart, by_position: bool = False, has_start: bool = False, has_end: bool = False) -> Weight:
    """``prefix[t, c]`` holds the taggings of words 0 to t that end in tag c."""
    n, tags = chart.length("n"), chart.size("tags")
    emissions = chart.scores("emissions", n, tags, key=0)
    transitions = chart.scores("transitions", *([n - 1] if by_position else []), tags, tags)
    start = chart.scores("start", tags) if has_start else None
    end = chart.scores("end", tags) if has_end else None
    prefix = chart.table("prefix", n, tags)

    for c in chart.each("c", tags):
        prefix[0, c] = (start[c] if start else chart.one) * emissions[0, c]
    for t in chart.steps("t", 1, n):
        step = [t - 1] if by_position else []
        for c in chart.each("c", tags):
            incoming = chart.sum(prefix[t - 1, p] * transitions[*step, p, c] for p in chart.each("p", tags))
            prefix[t, c] = incoming * emissions[t, c]
    return chart.sum(prefix[n - 1, c] * (end[c] if end else chart.one) for c in chart.each("c", tags))


class LinearChain(Structure):
    """A distribution over tag sequences ``[B, N]``, with -1 in the padding.

    Args:
        emissions: ``[B, N, C]``, the score of tag c at word n.
        transitions: ``[C, C]`` or ``[B, N - 1, C, C]``, indexed ``[previous, next]``.
        lengths: ``[B]`` words in each sentence; by default N.
        start: ``[C]``, the score of the first word's tag.
        end: ``[C]``, the score of the last word's tag.

    Example:
        >>> emissions = torch.tensor([[[2.0, 0.0], [0.0, 1.0]]])
        >>> LinearChain(emissions, torch.zeros(2, 2)).argmax
        tensor([[0, 1]])
    """

    def __init__(
        self,
        emissions: Tensor,
        transitions: Tensor,
        lengths: Tensor | Sequence[int] | None = None,
        *,
        start: Tensor | None = None,
        end: Tensor | None = None,
        backend: str | None = None,
        validate_args: bool | None = None,
    ) -> None:
        check_scores("emissions", emissions, ["B", "N", "C"])
        batch, words, tags = emissions.shape
        if tags == 0:
            raise ValueError(f"emissions has shape {list(emissions.shape)}, expected at least one tag")
        check_scores("transitions", transitions, [tags, tags], [batch, max(words - 1, 0), tags, tags], like=emissions)
        scores = {"emissions": emissions, "transitions": transitions}
        for name, edge in (("start", start), ("end", end)):
            if edge is not None:
                check_scores(name, edge, [tags], [batch, tags], like=emissions)
                scores[name] = edge
        variant = linear_chain(by_position=transitions.dim() == 4, has_start=start is not None, has_end=end is not None)
        super().__init__(variant, scores, lengths, words, [words], backend=backend, validate_args=validate_args)

    def from_choices(self, choices: Tensor) -> Tensor:
        return choices.squeeze(-1)

    def to_parts(self, structures: Tensor) -> dict[str, Parts]:
        mask, positions = self.mask, torch.arange(self.words, device=structures.device)
        pairs = (structures[..., :-1], structures[..., 1:])
        parts = {
            "emissions": Parts((positions, structures), mask),
            "transitions": Parts(
                (positions[:-1], *pairs) if self.scores["transitions"].dim() == 4 else pairs, mask[:, 1:]
            ),
        }
        if "start" in self.scores:
            parts["start"] = Parts((structures[..., :1],), mask[:, :1])
        if "end" in self.scores:
            parts["end"] = Parts((structures,), positions == self.lengths[:, None] - 1)
        return parts

    def is_valid(self, structures: Tensor) -> Tensor:
        return ~self._out_of_range(structures).any(-1)

    def check(self, structures: Tensor) -> Tensor:
        is_wrong = self._out_of_range(structures) & ((structures != -1) & self.mask).any(-1, keepdim=True)
        return checked(structures, is_wrong, "tags", "a tag from 0 to {}", self.scores["emissions"].shape[2] - 1)

    def _out_of_range(self, tags: Tensor) -> Tensor:
        return (tags.clamp(0, self.scores["emissions"].shape[2] - 1) != tags) & self.mask
