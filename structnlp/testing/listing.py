"""The structures of a batch, written out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

from structnlp.testing.enumerator import Enumerator


class Listing:
    """Each sentence's structures fill the first of S slots, and ``exists[S, B]`` says how many.

    ``structures`` is ``[S, B, *event_shape]``, and ``counts[name]`` says how often each takes each part.
    """

    def __init__(
        self,
        enumerator: Enumerator,
        words: int,
        event_shape: Sequence[int],
        lengths: Sequence[int],
        details: Sequence[Mapping[str, Any]],
    ) -> None:
        found = [list(enumerator.structures(length, **own)) for length, own in zip(lengths, details, strict=True)]
        slots = (max([1, *map(len, found)]), len(lengths))
        exists, structures = numpy.zeros(slots, dtype=bool), numpy.full((*slots, *event_shape), -1, dtype="int64")
        counts = {name: numpy.zeros((*slots, *shape)) for name, shape in enumerator.shapes(words).items()}
        self._slots: list[dict[bytes, int]] = [{} for _ in lengths]
        for sentence, listed in enumerate(found):
            for slot, (structure, parts) in enumerate(listed):
                exists[slot, sentence], padded = True, structures[slot, sentence]
                if numpy.size(structure):
                    padded[tuple(map(slice, numpy.shape(structure)))] = structure
                if self._slots[sentence].setdefault(padded.tobytes(), slot) != slot:
                    raise ValueError(f"the enumerator lists {structure} twice")
                for name, *at in parts:
                    counts[name][slot, sentence, *at] += 1
        self.exists, self.structures = torch.from_numpy(exists), torch.from_numpy(structures)
        self.counts = {name: torch.from_numpy(each) for name, each in counts.items()}

    def find(self, structures: Tensor) -> Tensor:
        """The slots ``[K, B]`` of structures ``[K, B, ...]``, and -1 for those that are not listed."""
        rows = structures.cpu().numpy()
        slots = [[own.get(each.tobytes(), -1) for own, each in zip(self._slots, row, strict=True)] for row in rows]
        return torch.tensor(slots, dtype=torch.int64).view(structures.shape[:2])

    def draw(self, count: int) -> Tensor:
        """The slots ``[count, B]`` of structures drawn uniformly."""
        return (torch.rand(count, self.exists.shape[1]) * self.exists.sum(0)).long()


def pick(table: Tensor, slots: Tensor, missing: float) -> Tensor:
    """The entries of a table ``[S, B, ...]`` at slots ``[..., B]``, and ``missing`` at -1."""
    picked = table[slots, torch.arange(table.shape[1])]
    return torch.where(slots.view(*slots.shape, *[1] * (table.dim() - 2)) >= 0, picked, missing)


def per_structure(table: Tensor) -> Tensor:
    """``[S, B, ...]`` with all further axes as one."""
    return table.unsqueeze(-1).flatten(2)
