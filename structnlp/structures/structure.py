"""The base of all distributions: every query, written once on top of a recurrence."""

from __future__ import annotations

import importlib

from structnlp.structures.decoding import Decoding
from structnlp.structures.scored import Lengths
from structnlp.structures.sums import Sums

__all__ = ["Lengths", "Structure"]

_KINDS = {
    "log_partition": "sum",
    "marginals": "sum",
    "max": "max",
    "argmax": "max",
    "entropy": "entropy",
    "sample": "sample",
    "topk": "rank",
}


class Structure(Sums, Decoding):
    """A distribution over the structures of each sentence of a batch, in proportion to ``exp(score)``.

    A subclass passes its recurrence and scores to this constructor, and defines `from_choices` and `to_parts`.

    Args:
        recurrence: the dynamic program.
        scores: its inputs by name, in the order declared. The first has a batch axis; the others may be shared.
        lengths: ``[B]`` words in each sentence, or None if none is padded.
        words: the padded length.
        event_shape: the shape of one structure.
        other_lengths: for each further length of the recurrence, by its argument's name, the same two values.
    """

    def source(self, query: str = "marginals") -> str:
        """The generated code behind a query on this back end."""
        if query not in _KINDS:
            raise ValueError(f"query is {query!r}, expected one of {', '.join(_KINDS)}")
        source, name = self._identified if query in ("argmax", "sample", "topk") else (self, self._main)
        return source._inference.source(_KINDS[query], () if query in ("log_partition", "max", "entropy") else (name,))

    def _repr_html_(self) -> str:
        """What a notebook displays. `structnlp.show` also takes words and labels."""
        # Looked up by name, because drawing stands above the structures and only a notebook comes this way.
        return importlib.import_module("structnlp.display.pictures").preview(self)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}={list(scores.shape)}" for name, scores in self.scores.items())
        return f"{type(self).__name__}({shapes}, backend={self.backend!r})"
