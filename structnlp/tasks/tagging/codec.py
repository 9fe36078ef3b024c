"""Between a corpus's tags and the ones that a tagger learns.

Spans are learnt as BIOES whatever the corpus uses: marking their ends gives the chain more to go on.
"""

from collections.abc import Sequence

from structnlp.schemes import OUTSIDE, convert_tags, detect_scheme, split_tag

LEARNT_SCHEME = "BIOES"


def corpus_scheme(sentences: Sequence[Sequence[str]]) -> str | None:
    """The scheme to answer in, with the corpus's own letters; None if its tags are not spans."""
    scheme = detect_scheme(sentences)
    if scheme == "BIOES" and any(tag[0] in "LU" for tags in sentences for tag in tags):
        return "BILOU"
    return scheme


def learnt_inventory(sentences: Sequence[Sequence[str]], scheme: str | None) -> list[str]:
    """The tags to learn: for spans, ``O`` and every prefix of every label, so that any span can be predicted."""
    tags = set[str]().union(*sentences)
    if scheme is None:
        return sorted(tags)
    labels = sorted({split_tag(tag)[1] for tag in tags - {OUTSIDE}})
    return [OUTSIDE, *(f"{prefix}-{label}" if label else prefix for label in labels for prefix in "BIES")]


def to_learnt(tags: Sequence[str], scheme: str | None) -> list[str]:
    return list(tags) if scheme is None else convert_tags(tags, LEARNT_SCHEME)


def in_context(written: list[str], scheme: str | None) -> list[str]:
    """A sentence's tags from `written_as`. IOB1 is the one scheme in which a tag depends on the span before."""
    return convert_tags(written, scheme) if scheme == "IOB1" else written


def written_as(tag: str, scheme: str | None) -> str:
    """A learnt tag in the corpus's scheme, taking IOB1 for IOB2."""
    if scheme in (None, LEARNT_SCHEME):
        return tag
    prefixes = {"E": "L", "S": "U"} if scheme == "BILOU" else {"E": "I", "S": "B"}
    return prefixes.get(tag[0], tag[0]) + tag[1:]
