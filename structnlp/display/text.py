"""The user's text in a picture: made inert, and measured without a font."""

import html
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

LONGEST = 40  # characters; a tooltip holds the whole of a longer word

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_NARROW, _BROAD = frozenset(" !'(),./:;I[]fijlrt|"), frozenset("%@MWmw…—")


def escaped(text: str) -> str:
    return html.escape(_NOT_XML.sub("\ufffd", text))


def shortened(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"


@lru_cache(maxsize=4096)
def ems(text: str) -> float:
    """A generous guess at the width in a sans-serif font, since the viewer chooses the font."""
    return sum(map(_character_ems, text))


def _character_ems(character: str) -> float:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF" or character in _BROAD:
        return 1.25 if unicodedata.category(character) == "So" else 1.0  # emoji are wider than ideographs
    if character in _NARROW:
        return 0.36
    return 0.76 if character.isupper() else 0.6 if character.isascii() else 0.72


@lru_cache(maxsize=4096)
def direction(text: str) -> int:
    """By the first letter that has one: 1 for left to right, -1 for right to left, else 0."""
    signs = {"L": 1, "R": -1, "AL": -1}
    return next((signs[kind] for kind in map(unicodedata.bidirectional, text) if kind in signs), 0)


def runs_leftward(words: Iterable[str]) -> bool:
    return sum(map(direction, words)) < 0
