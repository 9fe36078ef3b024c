"""Tag accuracy, and span F1 counted as the CoNLL shared tasks' conlleval does."""

from dataclasses import astuple, dataclass
from operator import add

from structnlp.data import Sentence
from structnlp.schemes import is_span_tag, spans_from_tags
from structnlp.tasks.matching import match_scores, percent


@dataclass(frozen=True)
class TaggingCounts:
    """Counts that add up over sentences and processes. A span is correct if its ends and its label are."""

    words: int = 0
    correct_tags: int = 0
    gold_spans: int = 0
    predicted_spans: int = 0
    correct_spans: int = 0

    @classmethod
    def compare(cls, gold: Sentence, predicted: Sentence, *, spans: bool) -> "TaggingCounts":
        """With ``spans``, the tags are read as spans too; the two sentences may then use different schemes."""
        if gold.tags is None or predicted.tags is None:
            raise ValueError("tagging scores need tags in both sentences")
        correct_tags = sum(expected == found for expected, found in zip(gold.tags, predicted.tags, strict=True))
        if not spans:
            return cls(len(gold), correct_tags)
        for word, tag in enumerate(gold.tags):
            if not is_span_tag(tag):
                raise gold.error(f"expected a span tag such as B-NP or O, found {tag!r}", word)
        gold_spans, predicted_spans = set(spans_from_tags(gold.tags)), set(spans_from_tags(predicted.tags))
        return cls(len(gold), correct_tags, len(gold_spans), len(predicted_spans), len(gold_spans & predicted_spans))

    def __add__(self, other: "TaggingCounts") -> "TaggingCounts":
        return TaggingCounts(*map(add, astuple(self), astuple(other)))

    def scores(self, *, spans: bool) -> dict[str, float]:
        """``accuracy`` and, with ``spans``, ``f1``, ``precision`` and ``recall``, in percent."""
        scores = {"accuracy": percent(self.correct_tags, self.words)}
        return scores | match_scores(self.gold_spans, self.predicted_spans, self.correct_spans) if spans else scores
