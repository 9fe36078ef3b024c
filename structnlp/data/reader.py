"""Read sentences from any of the formats."""

from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import Any, Literal

from structnlp.data.detection import LINES_EXAMINED, detect_format
from structnlp.data.files import DATA_ENCODING, Files, input_name, read_texts
from structnlp.data.formats import brackets, columns, tagged, text, treebank
from structnlp.data.formats.common import MISSING, Gold, Request, split_fields
from structnlp.data.sentence import UNKNOWN_HEAD, Sentence
from structnlp.errors import InputError

_READERS = {
    "conllu": treebank.read,
    "conllx": treebank.read,
    "columns": columns.read,
    "tagged": tagged.read,
    "brackets": brackets.read,
    "text": text.read,
}
FORMATS = tuple(_READERS)
_STRUCTURES: dict[str, Gold] = {"conllu": "trees", "conllx": "trees", "brackets": "brackets"}
_HOLDERS = {"trees": "CoNLL-U or CoNLL-X", "brackets": "Penn brackets"}


class MissingAnnotation(InputError):
    """A sound file that lacks what was asked of it."""


def read_sentences(
    path: Files,
    format: str | None = None,
    encoding: str | None = None,
    label: str | int | None = None,
    *,
    gold: Gold | Literal["any", "given"] = "tags",
    max_words: int | None = None,
    usual_column: int | None = None,
    keep_lines: bool = False,
    keep_failures: bool = False,
    encoding_option: str = DATA_ENCODING,
) -> Iterator[Sentence]:
    """Stream the sentences of a file, gzipped or not. Any fault in it raises ``InputError``.

    Args:
        path: the file; None or ``-`` for standard input.
        format: one of ``FORMATS``; None or ``auto`` tells it from the file.
        encoding: UTF-8 by default.
        label: the column of the tags: ``upos``, ``xpos``, ``feats`` or a number from 1. By default UPOS in
            CoNLL-U and CoNLL-X, and the last of CoNLL columns. Predicted tags are written to the same column.
        gold: the annotations to read and check: ``tags``; ``trees`` for tags, heads and relations (a CoNLL-X tree
            may have several roots, and ``_`` as a head reads as -1); ``brackets`` for tags and phrases; ``any`` for
            whichever of these the format holds (tags if ``label`` is given); ``given`` for tags if it has any; or
            None for the words alone.
        max_words: the longest sentence to accept.
        usual_column: takes the place of the last one, in CoNLL columns without a ``label``.
        keep_lines: whether every line of plain text is a sentence, an empty one too. Unless ``format`` says otherwise,
            rows of one field, or of unequal widths, are then plain text and not columns.
        keep_failures: whether brackets with no words, such as a parser's ``(())``, are an empty sentence and no fault.
        encoding_option: the setting that an error names if the file is in another encoding.
    """
    if isinstance(path, list | tuple):
        remedy = "only the translation experiments read parallel text, and -o names an output file"
        raise InputError(f"expected one file, found a list; {remedy}")
    file: Any = path
    name = input_name(file)
    if format not in (None, "auto", *FORMATS):
        raise InputError(f"format is {format!r}; expected one of auto, {', '.join(FORMATS)}")
    if gold not in ("tags", "trees", "brackets", "any", "given", None):
        raise ValueError(f"gold is {gold!r}; expected 'tags', 'trees', 'brackets', 'any', 'given' or None")
    lines = read_texts(file, encoding, encoding_option)
    first, first_line = 0, ""
    for first_line in lines:
        first += 1
        if first_line:
            break
    if not (first if keep_lines else first_line):
        raise InputError("the input is empty", name)
    opening = [first_line, *islice(lines, LINES_EXAMINED)]
    if format is None or format == "auto":
        wanted: Any = {"any": "tags", "given": None}.get(gold or "", gold)
        format = _detect_lines(name, opening, wanted) if keep_lines else detect_format(name, opening, wanted)
    needs_tags, needs_heads = gold != "given", gold == "trees"
    if gold == "given":
        gold = "tags" if _has_tags(format, opening) else None
    elif gold == "any":
        gold = _STRUCTURES.get(format, "tags") if label is None else "tags"
    request = Request(name, format, _parse_label(label), gold, usual_column, keep_failures, needs_tags)
    if gold in _HOLDERS and _STRUCTURES.get(format) != gold:
        raise MissingAnnotation(f"expected trees in {_HOLDERS[gold]}, but the format is {format}", name, first)
    if gold == "tags" and format == "text":
        cause = "expected labelled words, found plain text; data.format or --format names a format"
        raise MissingAnnotation(cause, name, first)
    read = text.read_every_line if keep_lines and format == "text" else _READERS[format]
    sentences = read(chain(repeat("", first - 1), opening, lines), request)
    yield from _checked(sentences, request, max_words, needs_heads)


def _detect_lines(name: str, opening: list[str], gold: Gold) -> str:
    """A list of words may have blank lines and slashes, and spaces in a few of its lines."""
    widths = _widths(opening)
    format = detect_format(name, opening, gold) if max(widths, default=0) > 1 else "text"
    return "text" if format == "columns" and len(widths) > 1 else format


def _widths(opening: list[str]) -> set[int]:
    return {len(split_fields(line)) for line in opening if line and not columns.is_note(line)}


def _has_tags(format: str, opening: list[str]) -> bool:
    return max(_widths(opening), default=0) > 1 if format == "columns" else format != "text"


def _parse_label(label: str | int | None) -> str | int | None:
    if label is None:
        return None
    name = str(label).lower()
    if name.isdecimal() and int(name) > 0:
        return int(name)
    if name not in treebank.TAG_NAMES:
        raise InputError(f"label is {label!r}; expected {', '.join(treebank.TAG_NAMES)} or a column number from 1")
    return name


def _checked(
    sentences: Iterator[Sentence], request: Request, max_words: int | None, needs_heads: bool
) -> Iterator[Sentence]:
    has_sentences = has_tags = has_heads = False
    for sentence in sentences:
        if max_words is not None and len(sentence) > max_words:
            raise sentence.error(f"the sentence has {len(sentence):,} words; the limit is {max_words:,}")
        has_sentences = True
        has_tags = has_tags or any(tag != MISSING for tag in sentence.tags or [])
        has_heads = has_heads or any(head != UNKNOWN_HEAD for head in sentence.heads or [])
        yield sentence
    if not has_sentences:
        raise request.error("the input has no sentences, only comments or document marks")
    if request.needs_tags and request.gold == "tags" and not has_tags:
        raise request.error(f"every label is {MISSING!r}; data.label chooses another column")
    if needs_heads and not has_heads:
        raise request.error(f"every head is {MISSING!r}; expected trees, or at least some of their arcs")
