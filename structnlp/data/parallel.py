"""Parallel text: a sentence a line on each side, and links as ``0-0 1-2 3p4``. Every line counts, an empty one too."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from structnlp.data.files import FilePath, Files, input_name, is_standard_stream, read_texts
from structnlp.data.formats.common import split_tokens
from structnlp.data.formats.links import parse_links
from structnlp.data.lookalikes import refuse_treebank_row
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
    for sentence in read_sentences(path, "text", encoding, gold=None, max_words=max_words, keep_lines=True):
        if source := sentence.source:
            refuse_treebank_row(source.lines[0], source.path, source.numbers[0])
        yield sentence


def read_in_step(paths: Sequence[FilePath], encoding: str | None) -> list[list[str]]:
    """The lines of files that must be equally long, as `in_step` gives them."""
    if sum(map(is_standard_stream, paths)) > 1:
        raise InputError("only one of the files can be standard input")
    texts = [list(read_texts(path, encoding)) for path in paths]
    for path, lines in zip(paths, texts, strict=True):
        if not lines:
            raise InputError("the input is empty", input_name(path))
    return in_step(list(map(input_name, paths)), texts)


def in_step(names: Sequence[str], texts: Sequence[list[str]]) -> list[list[str]]:
    """Each text with as many lines as the first, where they differ only in blank lines at the end.

    The first two must then have their last words on the same line, or a line may be missing anywhere. A third holds
    answers, which may be empty.
    """
    count, ends = len(texts[0]), list(map(_end, texts))
    end = max(ends[:2])
    for index, lines in enumerate(texts):
        if len(lines) != count and not (ends[index] <= end <= len(lines) if index > 1 else ends[index] == ends[0]):
            own, other = (_size(len(texts[each]), ends[each]) for each in (0, index))
            raise InputError(f"the files are not parallel: {names[0]} has {own}, but {names[index]} has {other}")
    return [lines[:count] + [""] * (count - len(lines)) for lines in texts]


def _end(lines: list[str]) -> int:
    """The number of the last line that is not blank."""
    return next((number for number in range(len(lines), 0, -1) if lines[number - 1]), 0)


def _size(count: int, end: int) -> str:
    return f"{count:,} lines" + f" (the last {count - end:,} blank)" * (end < count)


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
    if _are_numbered(names, *texts[:2]):
        texts[:2] = ([line.partition("\t")[2] for line in lines] for lines in texts[:2])
    for number, lines in enumerate(zip(*texts, strict=True), 1):
        words, target = _words(lines[0], max_words, names[0], number), _words(lines[1], max_words, names[1], number)
        pair = Sentence(words, target=target, source=_source(names[0], list(lines[:2]), number, words))
        if len(lines) == 3:
            pair.links, pair.possible_links = parse_links(lines[2], names[2], number, (len(words), len(target)))
        yield pair


def _are_numbered(names: list[str], source: list[str], target: list[str]) -> bool:
    """Whether each line that is not blank opens with a number and a tab, which must be the same on both sides."""
    if not any("\t" in line for line in source) or not all(map(_PAIR_NUMBER.match, filter(None, source + target))):
        return False
    for line, sides in enumerate(zip(source, target, strict=True), 1):
        own, other = (side.partition("\t")[0] for side in sides)
        if own != other:
            raise InputError(f"the pair's number is {other!r}, but in {names[0]} it is {own!r}", names[1], line)
    return True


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
    refuse_treebank_row(line, name, number)
    words = split_tokens(line)
    if max_words is not None and len(words) > max_words:
        raise InputError(f"the sentence has {len(words):,} words; the limit is {max_words:,}", name, number)
    return words


def _source(name: str, lines: list[str], number: int, words: list[str]) -> Source:
    return Source(name, "pairs", lines, (number,) * len(lines), bytes(len(words) or 1))
