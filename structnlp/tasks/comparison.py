"""Score answers against gold annotation, overall and by label. Two files need no model, and no torch."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial, reduce
from itertools import chain, tee, zip_longest
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

from structnlp.data import Sentence, Tree, read_sentences
from structnlp.data.files import FilePath, Files, input_name, is_standard_stream
from structnlp.data.formats.brackets import unescape
from structnlp.data.formats.common import MISSING
from structnlp.data.lookalikes import warn_of_stray_tag
from structnlp.data.sentence import UNKNOWN_HEAD
from structnlp.errors import InputError
from structnlp.schemes import detect_scheme, spans_from_tags
from structnlp.tasks.constituency.metrics import PUNCTUATION, BracketCounts, scored_brackets
from structnlp.tasks.dependency.metrics import AttachmentCounts
from structnlp.tasks.matching import match_scores
from structnlp.tasks.tagging.metrics import TaggingCounts
from structnlp.tasks.translation.line_comparison import LINE_FORMATS, compare_lines, line_format

if TYPE_CHECKING:
    from structnlp.tasks.model import Model

_log = logging.getLogger(__name__)

Pair = tuple[Sentence, Sentence]  # gold, then predicted
Items = Callable[[Sentence, Sentence], Iterable[tuple[Any, ...]]]
"""What is scored in a sentence, given the gold one: tuples that end in a label, and are correct if both hold them."""

_COUNTS = ("gold", "predicted", "correct")


class Report(NamedTuple):
    scores: dict[str, float]
    labels: dict[str, dict[str, float]]  # precision, recall, F1 and counts; the commonest gold label first


def _tags(sentence: Sentence, gold: Sentence) -> Iterable[tuple[Any, ...]]:
    return enumerate(sentence.tags or [])


def _spans(sentence: Sentence, gold: Sentence) -> Iterable[tuple[Any, ...]]:
    return spans_from_tags(sentence.tags or [])


def _arcs(sentence: Sentence, gold: Sentence) -> Iterable[tuple[Any, ...]]:
    """The arcs that LAS counts."""
    rows = zip(sentence.heads or [], sentence.relations or [], gold.heads or [], gold.relations or [], strict=True)
    return [
        (word, head, relation.partition(":")[0])
        for word, (head, relation, gold_head, gold_relation) in enumerate(rows)
        if gold_head != UNKNOWN_HEAD and gold_relation != MISSING
    ]


def _brackets(
    sentence: Sentence, gold: Sentence, punctuation: Collection[str] = PUNCTUATION
) -> Iterable[tuple[Any, ...]]:
    return scored_brackets(sentence, gold, punctuation).elements()


def compare_files(
    gold: Files,
    system: FilePath,
    format: str | None = None,
    encoding: str | None = None,
    label: str | int | None = None,
    system_label: str | int | None = None,
) -> Report:
    """Score what both files hold: brackets, or dependencies, or else spans or tags. Their formats may differ.

    Links get their error rate and plain text gets BLEU; ``gold`` may then be the list of a parallel corpus's files.

    ``label`` chooses a column of tags to score, in both files unless ``system_label`` names the system's.
    """
    if format in (None, "auto") and label is None and system_label is None:
        format = line_format(gold, system, encoding)
    if format in LINE_FORMATS:
        return Report(compare_lines(gold, system, format, encoding), {})
    return _compare_annotations(gold, system, format, encoding, label, system_label)


def _compare_annotations(
    gold: Any,
    system: FilePath,
    format: str | None,
    encoding: str | None,
    label: str | int | None,
    system_label: str | int | None,
) -> Report:
    if is_standard_stream(gold) and is_standard_stream(system):
        raise InputError("the gold and the system's sentences cannot both come from standard input")
    expected = read_sentences(gold, format, encoding, label, gold="any")
    found = read_sentences(system, format, encoding, system_label or label, gold="any", keep_failures=True)
    pairs = list(_aligned(expected, found, input_name(gold), input_name(system)))
    sides = list(zip(*pairs, strict=True))
    if all(side[0].tree is not None for side in sides):
        return _report(pairs, BracketCounts.compare, BracketCounts.scores, _brackets)
    if all(any(head != UNKNOWN_HEAD for sentence in side for head in sentence.heads or []) for side in sides):
        return _report(pairs, AttachmentCounts.compare, AttachmentCounts.scores, _arcs)
    for side, path in zip(sides, (gold, system), strict=True):
        if set(chain.from_iterable(sentence.tags or [] for sentence in side)) <= {MISSING}:
            raise InputError("has no tags, and the two files have no kind of tree in common", input_name(path))
    warn_of_stray_tag(sides[0])
    spans = detect_scheme(sentence.tags or [] for sentence in sides[0]) is not None
    compare, scores = partial(TaggingCounts.compare, spans=spans), partial(TaggingCounts.scores, spans=spans)
    return _report(pairs, compare, scores, _spans if spans else _tags)


def compare_model(model: "Model", sentences: Iterable[Sentence]) -> Report:
    """`Model.evaluate`, with the scores of each label."""
    if model.gold is None or not model.is_supervised:
        raise InputError("this model's answers have no labels to compare; leave out --by-label")
    gold, inputs = tee(sentences)
    pairs = zip(gold, model.annotate(inputs), strict=True)
    tagged = _spans if model.monitor == "f1" else _tags
    brackets = partial(_brackets, punctuation=getattr(model, "punctuation", PUNCTUATION))
    by_gold: dict[str, Items] = {"trees": _arcs, "brackets": brackets}
    items = by_gold.get(model.gold or "", tagged)
    return _report(pairs, model.compare, model.scores, items)


def _aligned(gold: Iterable[Sentence], system: Iterable[Sentence], gold_name: str, system_name: str) -> Iterator[Pair]:
    failures = []
    for count, (expected, found) in enumerate(zip_longest(gold, system)):
        if expected is None or found is None:
            ended = gold_name if expected is None else system_name
            raise (expected or found).error(f"sentence {count + 1:,} has no counterpart: {ended} has only {count:,}")
        if not found.words:
            failures.append(found.error("").line)
            found = Sentence(expected.words, [MISSING] * len(expected), tree=Tree(len(expected), []))
        if expected.words != found.words:
            _check_words(expected, found)
        yield expected, found
    if failures:
        counted = f"{len(failures):,}, the first on line {failures[0]}"
        _log.warning("Failed parses in %s are scored as having no brackets: %s", system_name, counted)


def _check_words(expected: Sentence, found: Sentence) -> None:
    """``-LRB-`` is the same word as ``(``."""

    def gold_line(word: int) -> str:
        error = expected.error("", word)
        return f"line {error.line} of {error.path}"

    for word, (wanted, given) in enumerate(zip(expected.words, found.words, strict=False)):
        if unescape(wanted) != unescape(given):
            raise found.error(f"the word is {given!r}, but {gold_line(word)} has {wanted!r}", word)
    if len(expected) != len(found):
        raise found.error(f"the sentence has {len(found)} words, but the one on {gold_line(0)} has {len(expected)}")


def _report(
    pairs: Iterable[Pair],
    compare: Callable[[Sentence, Sentence], Any],
    scores: Callable[[Any], dict[str, float]],
    items: Items,
) -> Report:
    tallies = [Counter[str]() for _ in _COUNTS]

    def count(gold: Sentence, predicted: Sentence) -> Any:
        counts = compare(gold, predicted)  # first, as it names the line of an annotation that cannot be scored
        expected, found = Counter(items(gold, gold)), Counter(items(predicted, gold))
        for tally, own in zip(tallies, (expected, found, expected & found), strict=True):
            tally.update(item[-1] for item in own.elements())
        return counts

    overall = scores(reduce(add, (count(*pair) for pair in pairs)))
    labels = {}
    for label in sorted(tallies[0] | tallies[1], key=lambda label: (-tallies[0][label], label)):
        counts = [tally[label] for tally in tallies]
        labels[label] = match_scores(*counts) | dict(zip(_COUNTS, counts, strict=True))
    return Report(overall, labels)


def format_labels(labels: Mapping[str, Mapping[str, float]]) -> str:
    """`Report.labels` as a table for a terminal."""
    shown = {label: label if label.isprintable() else ascii(label) for label in labels}
    width = max(map(len, ["label", *shown.values()]))
    formats = dict.fromkeys(("precision", "recall", "f1"), ".2f") | dict.fromkeys(_COUNTS, "d")
    lines = ["label".ljust(width) + "".join(f"{name:>11}" for name in formats)]
    for label, row in labels.items():
        lines.append(shown[label].ljust(width) + "".join(f"{row[name]:>11{kind}}" for name, kind in formats.items()))
    return "\n".join(lines)
