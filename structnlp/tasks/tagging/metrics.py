"""Tag accuracy, and span F1 counted as the CoNLL shared tasks' conlleval does."""

from dataclasses import dataclass
from operator import eq

from structnlp.data import Sentence
from structnlp.schemes import Span, is_span_tag, spans_from_tags
from structnlp.tasks.matching import Counts, match_scores, percent


@dataclass(frozen=True)
class TaggingCounts(Counts):
    """A span is correct if its ends and its label are."""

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
        if len(gold) != len(predicted):
            raise ValueError(f"the sentence has {len(predicted)} words, but the gold one has {len(gold)}")
        correct_tags = sum(map(eq, gold.tags, predicted.tags))
        if not spans:
            return cls(len(gold), correct_tags)
        gold_spans, predicted_spans = _spans(gold, gold.tags), _spans(predicted, predicted.tags)
        return cls(len(gold), correct_tags, len(gold_spans), len(predicted_spans), len(gold_spans & predicted_spans))

    def scores(self, *, spans: bool) -> dict[str, float]:
        """``accuracy`` and, with ``spans``, ``f1``, ``precision`` and ``recall``, in percent."""
        scores = {"accuracy": percent(self.correct_tags, self.words)}
        return scores | match_scores(self.gold_spans, self.predicted_spans, self.correct_spans) if spans else scores


def _spans(sentence: Sentence, tags: list[str]) -> set[Span]:
    try:
        return set(spans_from_tags(tags))
    except ValueError:
        word = next(word for word, tag in enumerate(tags) if not is_span_tag(tag))
        raise sentence.error(f"expected a span tag such as B-NP or O, found {tags[word]!r}", word) from None
