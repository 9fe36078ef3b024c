"""The strings that a segmenter may cut a text into, and where each of them occurs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

ABSENT = -1
_CODES = 0x110000  # a node of the trie is keyed by its parent's number times this, plus its character's code


def spelled(strings: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The code of each character of the joined strings, and how many characters its own string has from there on."""
    codes = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.int64)
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    return codes, lengths.cumsum().repeat(lengths) - np.arange(len(codes))


def frequent_substrings(strings: Mapping[str, int], longest: int, min_count: int) -> list[str]:
    """Every character, and each longer substring that occurs ``min_count`` times. ``strings`` gives their counts."""
    text, (codes, room) = "".join(strings), spelled(list(strings))
    weights = np.repeat(list(strings.values()), list(map(len, strings)))
    starts, nodes, found = np.arange(len(codes)), np.zeros_like(codes), []
    for depth in range(longest):
        _, firsts, nodes = np.unique(nodes * _CODES + codes[starts + depth], return_index=True, return_inverse=True)
        is_frequent = np.bincount(nodes, weights[starts]) >= (min_count if depth else 1)
        found += [text[start : start + depth + 1] for start in starts[firsts[is_frequent]].tolist()]
        goes_on = is_frequent[nodes] & (room[starts] > depth + 1)
        starts, nodes = starts[goes_on], nodes[goes_on]
    return found


def frequent_words(strings: Counter[str], min_count: int) -> list[str]:
    return sorted(word for word, count in strings.items() if count >= min_count)


def linked_words(words: Sequence[str], links: Sequence[str], shortest: int) -> dict[str, str]:
    """Each word, and each with a link after it, mapped to the bare word. Adding words only adds to the end."""
    bare = {word + link: word for word in words for link in ["", *links] if len(word) >= shortest or not link}
    return bare | dict(zip(words, words, strict=True))


class PieceIndex:
    """A trie, held as one sorted array of keys for each depth, so that all positions of a text walk it at once."""

    def __init__(self, pieces: Sequence[str]) -> None:
        codes, room = spelled(pieces)
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        numbers, starts, nodes = np.arange(len(pieces)), lengths.cumsum() - lengths, np.zeros_like(lengths)
        self._levels: list[tuple[np.ndarray, np.ndarray]] = []  # the keys, and the piece that ends at each
        for depth in range(lengths.max(initial=0)):
            keys, nodes = np.unique(nodes * _CODES + codes[starts + depth], return_inverse=True)
            ends, endings = room[starts] == depth + 1, np.full(len(keys), ABSENT)
            endings[nodes[ends]] = numbers[ends]
            self._levels.append((keys, endings))
            numbers, starts, nodes = numbers[~ends], starts[~ends], nodes[~ends]

    def find(self, codes: np.ndarray, room: np.ndarray, width: int) -> np.ndarray:
        """``[len(codes), width]``: the piece of k + 1 characters that starts at each position of `spelled` strings."""
        found = np.full((len(codes), width), ABSENT)
        for depth, (starts, pieces) in zip(range(width), self._walk(codes, room), strict=False):
            found[starts, depth] = pieces
        return found

    def _walk(self, codes: np.ndarray, room: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        starts, nodes = np.arange(len(codes)), np.zeros_like(codes)
        for depth, (keys, endings) in enumerate(self._levels):
            wanted = nodes * _CODES + codes[starts + depth]
            nodes = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            exists = keys[nodes] == wanted
            yield starts[exists], endings[nodes[exists]]
            goes_on = exists & (room[starts] > depth + 1)
            starts, nodes = starts[goes_on], nodes[goes_on]
