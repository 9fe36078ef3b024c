"""Parallel text: a sentence a line on each side, and links as ``0-0 1-2 3p4``. Every line counts, an empty one too."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from structnlp.data.files import FilePath, Files, input_name, is_standard_stream, read_texts
from structnlp.data.formats.common import split_tokens
from structnlp.data.formats.links import parse_links
from structnlp.data.reader import read_sentences
from structnlp.data.sentence import Sentence, Source
from structnlp.errors import InputError

_log = logging.getLogger(__name__)

SEPARATOR = "|||"
_PAIR_NUMBER = re.compile(r"[0-9]+(?:\t|$)")
_MOST_RATIO, _SLACK_WORDS = 3, 6  # the longer side may have this many times the other's words, and these more


def read_pairs(files: Files, encoding: str | None = None, max_words: int | None = None) -> Iterator[Sentence]:
    """A sentence with its ``target`` for each line.

    Args:
        files: the paths of the source, the target and perhaps gold links; or several such lists, to be joined; or one
            file of ``source ||| target`` lines, which is standard input for None or ``-``.
        encoding: UTF-8 by default.
        max_words: the longest side to accept.
    """
    if not isinstance(files, list | tuple):
        return _read_joined(files, encoding, max_words)  # type: ignore[arg-type]
    parts: Any = files if files and isinstance(files[0], list | tuple) else [files]
    return chain.from_iterable(_read_sides(part, encoding, max_words) for part in parts)


def read_lines_of_words(
    path: FilePath | None, encoding: str | None = None, max_words: int | None = None
) -> Iterator[Sentence]:
    """Stream a sentence for each line. No token has a special meaning."""
    return read_sentences(path, "text", encoding, gold=None, max_words=max_words, keep_lines=True)


def read_in_step(paths: Sequence[FilePath], encoding: str | None) -> list[list[str]]:
    """The lines of files that must be equally long."""
    if sum(map(is_standard_stream, paths)) > 1:
        raise InputError("only one of the files can be standard input")
    texts = [list(read_texts(path, encoding or "utf-8")) for path in paths]
    for path, lines in zip(paths[1:], texts[1:], strict=True):
        check_line_counts(input_name(paths[0]), len(texts[0]), input_name(path), len(lines))
    if not texts[0]:
        raise InputError("the input is empty", input_name(paths[0]))
    return texts


def check_line_counts(name: str, count: int, other_name: str, other_count: int) -> None:
    if count != other_count:
        raise InputError(f"the files are not parallel: {name} has {count} lines, but {other_name} has {other_count}")


def trainable_pairs(pairs: Iterable[Sentence], max_words: int) -> list[Sentence]:
    """The pairs that may be translations of each other. The others are counted in the log."""
    reasons = "with an empty side", "of very unequal lengths", f"of over {max_words:,} words"
    kept, skipped = list[Sentence](), {reason: list[Sentence]() for reason in reasons}
    for pair in pairs:
        shorter, longer = sorted((len(pair.words), len(pair.target or ())))
        faults = not shorter, longer > _MOST_RATIO * shorter + _SLACK_WORDS, longer > max_words
        (skipped[reasons[faults.index(True)]] if any(faults) else kept).append(pair)
    counts = ", ".join(f"{len(own):,} {reason}{_first_line(own[0])}" for reason, own in skipped.items() if own)
    if not kept:
        raise InputError(f"there is no pair to train on{': ' * bool(counts)}{counts}")
    if total := sum(map(len, skipped.values())):
        _log.warning("Skipped %s of %s training pairs: %s", f"{total:,}", f"{total + len(kept):,}", counts)
    return kept


def _first_line(pair: Sentence) -> str:
    return f" (the first on line {pair.source.numbers[0]})" if pair.source else ""


def _read_sides(paths: Sequence[FilePath], encoding: str | None, max_words: int | None) -> Iterator[Sentence]:
    if len(paths) not in (2, 3):
        raise InputError(f"expected the paths of a source, a target and perhaps links, found {len(paths)}")
    names, texts = list(map(input_name, paths)), read_in_step(paths, encoding)
    if _are_numbered(*texts[:2]):
        texts[:2] = ([line.partition("\t")[2] for line in lines] for lines in texts[:2])
    for number, lines in enumerate(zip(*texts, strict=True), 1):
        words, target = _words(lines[0], max_words, names[0], number), _words(lines[1], max_words, names[1], number)
        pair = Sentence(words, target=target, source=_source(names[0], list(lines[:2]), number, words))
        if len(lines) == 3:
            pair.links, pair.possible_links = parse_links(lines[2], names[2], number, (len(words), len(target)))
        yield pair


def _are_numbered(source: list[str], target: list[str]) -> bool:
    """Whether each line opens with a number and a tab, the same on both sides."""
    return any("\t" in line for line in source) and all(
        _PAIR_NUMBER.match(own) and own.partition("\t")[0] == other.partition("\t")[0]
        for own, other in zip(source, target, strict=True)
    )


def _read_joined(path: FilePath | None, encoding: str | None, max_words: int | None) -> Iterator[Sentence]:
    name = input_name(path)
    for number, line in enumerate(read_lines_of_words(path, encoding), 1):
        tokens = line.words or [SEPARATOR]
        if (count := tokens.count(SEPARATOR)) != 1:
            found = f"{count} times" if count else "nowhere"
            raise line.error(f"expected `source ||| target`, found ||| {found}; or give two files, as [SOURCE,TARGET]")
        cut = tokens.index(SEPARATOR)
        sides = [" ".join(tokens[:cut]), " ".join(tokens[cut + 1 :])]
        words, target = (_words(side, max_words, name, number) for side in sides)
        yield Sentence(words, target=target, source=_source(name, sides, number, words))


def _words(line: str, max_words: int | None, name: str, number: int) -> list[str]:
    words = split_tokens(line)
    if max_words is not None and len(words) > max_words:
        raise InputError(f"the sentence has {len(words):,} words; the limit is {max_words:,}", name, number)
    return words


def _source(name: str, lines: list[str], number: int, words: list[str]) -> Source:
    return Source(name, "pairs", lines, (number,) * len(lines), bytes(len(words) or 1))
