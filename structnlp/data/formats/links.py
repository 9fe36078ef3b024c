"""A line of links between words, counted from 0 and source first: ``0-0`` is sure, and ``1p2`` only possible."""

import re

from structnlp.data.formats.common import format_confidences, split_tokens
from structnlp.data.sentence import Link, Sentence
from structnlp.errors import InputError

_LINK = re.compile(r"([0-9]{1,9})([-p?])([0-9]{1,9})(?::[0-9.]+)?")  # a confidence may follow


def _tokens(line: str) -> list[str]:
    """Without the pair's number, which a line may open with."""
    first, _, rest = line.partition("\t")
    return split_tokens(rest if first.isdecimal() else line)


def are_links(lines: list[str]) -> bool:
    """Most tokens decide, not all, so that a damaged one is reported by `parse_links`."""
    votes = [_LINK.fullmatch(token) is not None for line in lines for token in _tokens(line)]
    return sum(votes) > 0.9 * len(votes)


def parse_links(
    line: str, path: str, number: int, lengths: tuple[int, int] | None = None
) -> tuple[list[Link], list[Link]]:
    """The sure links and the others, each sorted. ``lengths`` are those of the two sides, where they are known."""
    sure, possible = set[Link](), set[Link]()
    for token in _tokens(line):
        if not (found := _LINK.fullmatch(token)):
            raise InputError(f"expected a link such as 0-1 or 0p1, found {token!r:.40}", path, number)
        link = int(found[1]), int(found[3])
        if lengths and (link[0] >= lengths[0] or link[1] >= lengths[1]):
            sizes = f"the source has {lengths[0]} words and the target {lengths[1]}, counted from 0"
            raise InputError(f"the link {token} is out of range: {sizes}", path, number)
        (sure if found[2] == "-" else possible).add(link)
    return sorted(sure), sorted(possible - sure)


def format_links(pair: Sentence) -> str:
    """With confidences, each sure link is written as ``0-1:0.9731``."""
    sure = [f"{source}-{target}" for source, target in pair.links or ()]
    if pair.confidence:
        sure = list(map(":".join, zip(sure, format_confidences(pair.confidence), strict=True)))
    return " ".join([*sure, *(f"{source}p{target}" for source, target in pair.possible_links or ())])
