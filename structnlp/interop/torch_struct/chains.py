"""Chains with a potential for each edge, indexed ``[next, previous]``."""

from typing import Any

import torch
import torch_struct
from torch import Tensor
from torch.nn.functional import pad

from structnlp.chart import Chart, Weight, recurrence
from structnlp.interop.torch_struct.choices import Choices
from structnlp.interop.torch_struct.distribution import StructDistribution
from structnlp.structures.chain import LinearChain
from structnlp.structures.structure import Lengths, Structure
from structnlp.structures.validation import as_integers, as_lengths, check_scores, check_shape, checked


def _check_edges(edges: Tensor, *axes: str) -> None:
    check_scores("log_potentials", edges, [*axes, "C", "C"])
    check_shape("log_potentials", edges, [*axes, edges.shape[-1], edges.shape[-1]])


class LinearChainCRF(StructDistribution):
    """Tag sequences, from ``log_potentials[B, N - 1, next, previous]``.

    >>> import torch
    >>> LinearChainCRF(torch.zeros(1, 2, 3, 3)).count
    tensor([27.])
    """

    struct = torch_struct.LinearChain
    _parts = ("transitions",)

    def _build(self, *potentials: Tensor) -> Structure:
        [edges] = potentials
        _check_edges(edges, "B", "N - 1")
        batch, steps, tags, _ = edges.shape
        return LinearChain(edges.new_zeros(batch, steps + 1, tags), edges.mT, self.lengths)

    def _arrange(self, *parts: Tensor) -> Any:
        return parts[0].mT.contiguous()


class HMM(LinearChainCRF):
    """The posterior over states, from logarithms: ``transition[next, previous]``, ``emission[V, C]`` and ``init[C]``.

    ``observations`` is ``[B, N]``, and `partition` is their log-probability.
    """

    def __init__(
        self, transition: Tensor, emission: Tensor, init: Tensor, observations: Tensor, lengths: Lengths = None
    ) -> None:
        check_scores("emission", emission, ["V", "C"])
        symbols, states = emission.shape
        check_scores("transition", transition, [states, states], like=emission)
        check_scores("init", init, [states], like=emission)
        words = as_integers("observations", observations, emission.device)
        check_shape("observations", words, ["B", "N"])
        if words.shape[1] < 2:
            raise ValueError(f"observations has shape {list(words.shape)}, expected at least the 2 words of one edge")
        counts = as_lengths("lengths", lengths, words, words.shape[1], True)
        counts = words.new_full(words.shape[:1], words.shape[1]) if counts is None else counts
        words = torch.where(torch.arange(words.shape[1], device=words.device) < counts[:, None], words, 0)
        words = checked(words, (words < 0) | (words >= symbols), "observations", "a word from 0 to {}", symbols - 1)
        emitted = emission[words]
        self._first_word, self._is_one_word = init + emitted[:, 0], counts == 1
        first = pad(self._first_word[:, None, None], (0, 0, 0, 0, 0, words.shape[1] - 2))
        super().__init__(transition + emitted[:, 1:, :, None] + first, lengths)

    @property
    def structure(self) -> Structure:
        """A sentence of one word has no edge to carry that word's scores, so they become its emissions."""
        alone = torch.where(self._is_one_word[:, None], self._first_word, 0)
        return super().structure.with_scores(emissions=pad(alone[:, None], (0, 0, 0, self.event_shape[0])))

    def log_prob(self, value: Tensor) -> Tensor:
        """One word has only the empty event, which is certain."""
        return torch.where(self._is_one_word, 0, super().log_prob(value))


@recurrence
def segment_edges(chart: Chart) -> Weight:
    """``boundary[t, c]`` holds the paths that reach position t with label c.

    Unlike in `SemiMarkov`, the score of a pair of labels depends on the segment.
    """
    n, widths, labels = chart.length("n"), chart.size("widths"), chart.size("labels")
    edges = chart.scores("edges", n - 1, widths, labels, labels, key=0)
    boundary = chart.table("boundary", n, labels)

    for c in chart.each("c", labels):
        boundary[0, c] = chart.one
    for t in chart.steps("t", 1, n):
        for c in chart.each("c", labels):
            boundary[t, c] = chart.sum(
                (boundary[t - k, p] * edges[t - k, k, c, p]).where(k <= t)
                for k in chart.each("k", 1, widths)
                for p in chart.each("p", labels)
            )
    return chart.sum(boundary[n - 1, c] for c in chart.each("c", labels))


class SemiMarkovCRF(StructDistribution):
    """Segmentations, from ``log_potentials[B, N - 1, K, next, previous]`` for the jump from position n to n + k.

    No jump has k = 0. ``lengths`` counts positions, one more than the words between them.
    """

    struct = torch_struct.SemiMarkov
    _parts = ("edges",)

    def _build(self, *potentials: Tensor) -> Structure:
        [edges] = potentials
        _check_edges(edges, "B", "N - 1", "K")
        steps = edges.shape[1]
        return Choices(segment_edges, {"edges": edges}, self.lengths, steps + 1, [steps, 3])
