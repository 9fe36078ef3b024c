"""Attachment scores, counted as the official Universal Dependencies scorer does on gold words."""

from dataclasses import astuple, dataclass
from operator import add

from structnlp.data import Sentence


@dataclass(frozen=True)
class AttachmentCounts:
    """Counts that add up over sentences and processes. Punctuation counts; relation subtypes do not."""

    words: int = 0
    correct_heads: int = 0
    correct_arcs: int = 0  # head and relation
    correct_tags: int = 0

    @classmethod
    def compare(cls, gold: Sentence, predicted: Sentence) -> "AttachmentCounts":
        heads = _matches(gold.heads, predicted.heads)
        relations = _matches(_without_subtypes(gold.relations), _without_subtypes(predicted.relations))
        arcs = sum(head and relation for head, relation in zip(heads, relations, strict=True))
        return cls(len(gold), sum(heads), arcs, sum(_matches(gold.tags, predicted.tags)))

    def __add__(self, other: "AttachmentCounts") -> "AttachmentCounts":
        return AttachmentCounts(*map(add, astuple(self), astuple(other)))

    def scores(self) -> dict[str, float]:
        """``uas``, ``las`` and ``upos``, in percent."""
        correct = {"uas": self.correct_heads, "las": self.correct_arcs, "upos": self.correct_tags}
        return {name: 100 * count / max(self.words, 1) for name, count in correct.items()}


def _without_subtypes(relations: list[str] | None) -> list[str] | None:
    return relations and [relation.partition(":")[0] for relation in relations]


def _matches(gold: list[int] | list[str] | None, predicted: list[int] | list[str] | None) -> list[bool]:
    if gold is None or predicted is None:
        raise ValueError("attachment scores need tags, heads and relations in both sentences")
    return [expected == found for expected, found in zip(gold, predicted, strict=True)]
