"""The attributes of a word that follow from its letters."""

import re
from collections.abc import Callable
from itertools import groupby

_LONGEST_COUNTED = 12
_AFFIX = re.compile(r"(prefix|suffix)([1-9])")


def _pattern(word: str) -> str:
    return "".join("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)


def _capitals(word: str) -> str:
    return "all" if word.isupper() else "first" if word[:1].isupper() else "some" if word != word.lower() else "none"


_SPELLINGS: dict[str, Callable[[str], str]] = {
    "word": str,
    "lower": str.lower,
    "pattern": _pattern,
    "shape": lambda word: "".join(kind for kind, _ in groupby(_pattern(word))),
    "capitals": _capitals,
    "digits": lambda word: "all" if word.isdigit() else "some" if any(map(str.isdigit, word)) else "none",
    "hyphen": lambda word: "yes" if "-" in word else "no",
    "length": lambda word: str(min(len(word), _LONGEST_COUNTED)),
}
SPELLING_NAMES = (*_SPELLINGS, "prefix3", "suffix3")


def spelling(name: str) -> Callable[[str], str] | None:
    """The function behind an attribute's name, if it is not a column's.

    >>> [spelling(name)("McCoy-22") for name in ("suffix4", "pattern", "shape")]
    ['y-22', 'XxXxx-dd', 'XxXx-d']
    """
    if affix := _AFFIX.fullmatch(name):
        letters = slice(int(affix[2])) if affix[1] == "prefix" else slice(-int(affix[2]), None)
        return lambda word: word.lower()[letters]
    return _SPELLINGS.get(name)
