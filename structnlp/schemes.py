"""Tagging schemes that write labelled spans as one tag a word.

====== =====================================================================================
IOB1   ``I-X`` throughout; ``B-X`` only starts a span that directly follows another ``X``
IOB2   ``B-X`` starts every span and ``I-X`` continues it (also called BIO)
BIOES  as IOB2, but ``E-X`` ends a span and ``S-X`` is a span of one word (also called IOBES)
====== =====================================================================================

``O`` is outside any span. ``L-`` and ``U-`` (BILOU) are read as ``E-`` and ``S-``.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise, repeat
from typing import Literal, NamedTuple

Scheme = Literal["IOB1", "IOB2", "BIOES"]
OUTSIDE = "O"

_SCHEMES: dict[str, Scheme] = {
    "IOB1": "IOB1",
    "IOB2": "IOB2",
    "BIO": "IOB2",
    "BIOES": "BIOES",
    "IOBES": "BIOES",
    "BILOU": "BIOES",
}
_PREFIXES = {"B": "B", "I": "I", "E": "E", "S": "S", "L": "E", "U": "S"}


class Span(NamedTuple):
    """The words ``first`` to ``last``, inclusive and counted from 0."""

    first: int
    last: int
    label: str


def scheme_named(name: str) -> Scheme:
    """The scheme with this name or alias, in either case."""
    if name.upper() not in _SCHEMES:
        raise ValueError(f"scheme is {name!r}; expected one of {', '.join(_SCHEMES)}")
    return _SCHEMES[name.upper()]


def is_span_tag(tag: str) -> bool:
    """Whether the tag is ``O`` or a prefix with an optional ``-label``."""
    return tag == OUTSIDE or tag.partition("-")[0] in _PREFIXES


@lru_cache(maxsize=1 << 12)
def split_tag(tag: str) -> tuple[str, str]:
    """The prefix (B, I, E, S or O) and the label, which may hold hyphens itself."""
    if not is_span_tag(tag):
        raise ValueError(f"tag {tag!r} marks no span; expected O, or a label after B-, I-, E- or S-")
    prefix, _, label = tag.partition("-")
    return _PREFIXES.get(prefix, OUTSIDE), label


def detect_scheme(sentences: Iterable[Sequence[str]]) -> Scheme | None:
    """The scheme of a corpus's tags, or None if they are not span tags (parts of speech, say)."""
    sequence = [OUTSIDE]
    for tags in sentences:
        sequence += tags
        sequence.append(OUTSIDE)
    if not all(map(is_span_tag, set(sequence))):
        return None
    prefixes: set[str] = set()
    iob1_starts = iob2_starts = 0
    labelled = False
    for pair, count in Counter(pairwise(sequence)).items():
        (_, label_before), (prefix, label) = map(_split_or_outside, pair)
        prefixes.add(prefix)
        labelled = labelled or bool(label)
        if label != label_before:
            iob1_starts += count * (prefix == "I")
            iob2_starts += count * (prefix == "B")
    # Bare letters such as E and S may be any classes; only with B do they read as spans.
    if not labelled and "B" not in prefixes:
        return None
    if prefixes & {"E", "S"}:
        return "BIOES"
    # A vote, because real IOB2 corpora hold the odd span that opens with I-.
    return "IOB1" if iob1_starts > iob2_starts else "IOB2"


def _split_or_outside(tag: str) -> tuple[str, str | None]:
    return (OUTSIDE, None) if tag == OUTSIDE else split_tag(tag)


def spans_from_tags(tags: Sequence[str]) -> list[Span]:
    """The spans as conlleval reads them, in any scheme: a tag that cannot continue a span starts one.

    >>> spans_from_tags(["B-NP", "I-NP", "O", "I-VP"])
    [Span(first=0, last=1, label='NP'), Span(first=3, last=3, label='VP')]
    """
    spans: list[Span] = []
    first, open_label, span_label = 0, None, None
    for position, (prefix, label) in enumerate(map(split_tag, (*tags, OUTSIDE))):
        if label != open_label or prefix not in "IE":
            if span_label is not None:
                spans.append(Span(first, position - 1, span_label))
            first, span_label = position, None if prefix == OUTSIDE else label
        open_label = label if prefix in "BI" else None
    return spans


def tags_from_spans(spans: Iterable[Span], length: int, scheme: str) -> list[str]:
    """The tags of ``length`` words, given spans that are in order and do not overlap."""
    scheme = scheme_named(scheme)
    tags = [OUTSIDE] * length
    adjacent = None
    for first, last, label in spans:
        prefixes = ["I"] * (last - first + 1)
        if scheme != "IOB1" or adjacent == (first, label):
            prefixes[0] = "B"
        if scheme == "BIOES":
            prefixes[-1] = "S" if first == last else "E"
        tags[first : last + 1] = [f"{prefix}-{label}" if label else prefix for prefix in prefixes]
        adjacent = (last + 1, label)
    return tags


def convert_tags(tags: Sequence[str], scheme: str) -> list[str]:
    """The same spans in ``scheme``. The result is always valid, so this also repairs a stray ``I-``."""
    return list(map(_convert_tag, (OUTSIDE, *tags), tags, (*tags[1:], OUTSIDE), repeat(scheme_named(scheme))))


@lru_cache(maxsize=1 << 16)
def _convert_tag(previous: str, tag: str, following: str, scheme: Scheme) -> str:
    """In every scheme, a tag follows from its neighbours alone."""
    return tags_from_spans(spans_from_tags((previous, tag, following)), 3, scheme)[1]


def allows_transition(scheme: str, previous: str, following: str) -> bool:
    """Whether the tag ``following`` may come directly after ``previous``."""
    scheme = scheme_named(scheme)
    (prefix_before, label_before), (prefix, label) = split_tag(previous), split_tag(following)
    is_open = prefix_before in "BI"
    continues = is_open and label == label_before
    if scheme == "BIOES":
        return continues if prefix in "IE" else not is_open
    if prefix in "ES" or prefix_before in "ES":
        return False
    needs_open_span = "B" if scheme == "IOB1" else "I"
    return continues or prefix != needs_open_span


def allows_start(scheme: str, tag: str) -> bool:
    """Whether a sentence may start with the tag."""
    return allows_transition(scheme, OUTSIDE, tag)


def allows_end(scheme: str, tag: str) -> bool:
    """Whether a sentence may end with the tag."""
    return allows_transition(scheme, tag, OUTSIDE)
