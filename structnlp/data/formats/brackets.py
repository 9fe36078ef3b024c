"""Penn Treebank brackets: ``(TOP (S (NP (NNS Dogs)) (VP (VBP bark))))``, on one line or several."""

import re
from collections.abc import Iterable, Iterator, Sequence

from structnlp.data.formats.common import (
    CONFIDENCE_NOTES,
    MAX_BLOCK,
    MISSING,
    Request,
    comments_of,
    format_confidences,
    is_document_mark,
    split_tokens,
)
from structnlp.data.sentence import Sentence, Source
from structnlp.data.tree import ROOT, Tree
from structnlp.schemes import Span

MAX_DEPTH = 10_000

_ROOTS = ("", "ROOT", ROOT)
_TRACE = "-NONE-"
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}", "-LSB-": "[", "-RSB-": "]"}
_ESCAPE = re.compile("|".join(_ESCAPES))
_NO_BREAK_SPACE = "\u00a0"
_ESCAPED = str.maketrans({"(": "-LRB-", ")": "-RRB-"} | dict.fromkeys(" \t\n\r", _NO_BREAK_SPACE))
_MOST_QUOTED = 30  # tokens of what should have been a leaf


def is_note(text: str) -> bool:
    """Between trees only. The Penn Treebank's own files may open with lines of ``*x*``."""
    return text.lstrip(" \t").startswith(("#", "*x*")) or is_document_mark(text)


def unescape(word: str) -> str:
    return _ESCAPE.sub(lambda escape: _ESCAPES[escape[0]], word) if "B-" in word else word


def escape(token: str) -> str:
    """A word or label with nothing in it that would end it."""
    return token.translate(_ESCAPED) or _NO_BREAK_SPACE


class _OpenTree:
    """A tree whose last bracket is still to come."""

    def __init__(self, request: Request, line: int, comments: list[str]) -> None:
        self.request, self.line, self.comments = request, line, comments
        self.root: str | None = None
        self.leaves: list[str] = []
        self.tags: list[str] = []
        self.leaf_lines: list[int] = []
        self.phrases: list[Span | None] = []
        self.unclosed: list[tuple[int | None, int, str]] = []  # place in `phrases` (None: a root), first word, label

    def open(self, label: str, line: int) -> None:
        if len(self.unclosed) >= MAX_DEPTH:
            raise self._over_limit(f"is over {MAX_DEPTH:,} brackets deep", line)
        if label in _ROOTS and not self.phrases and not self.leaves:
            self.root = self.root if self.unclosed else label
            self.unclosed.append((None, 0, label))
        elif label in ("", self.root):
            raise self.unbalanced(f"a bracket with {'the label ' + label if label else 'no label'} is on line {line}")
        else:
            self.unclosed.append((len(self.phrases), len(self.leaves), label))
            self.phrases.append(None)

    def close(self) -> None:
        place, first, label = self.unclosed.pop()
        if place is not None and first < len(self.leaves):  # or else it held traces alone
            self.phrases[place] = Span(first, len(self.leaves) - 1, label)

    def add_leaf(self, tag: str, leaf: str, line: int) -> None:
        if len(self.leaves) >= MAX_BLOCK:
            raise self._over_limit(f"has over {MAX_BLOCK:,} words", line)
        if tag != _TRACE:
            self.tags.append(tag)
            self.leaves.append(leaf)
            self.leaf_lines.append(line)

    def unbalanced(self, sign: str) -> Exception:
        return self.request.error(f"unbalanced brackets: the tree that opens here lacks a ')', as {sign}", self.line)

    def _over_limit(self, size: str, line: int) -> Exception:
        cause = f"the tree that opens here {size}, which is the limit, by line {line}; is a ')' missing?"
        return self.request.error(cause, self.line)

    def sentence(self) -> Sentence:
        request, lines = self.request, self.comments + self.leaves
        if not self.leaves and request.keep_failures:
            return Sentence([], source=Source(request.path, request.format, [""], [self.line], [0]))
        if not self.leaves:
            raise request.error("the tree has no words, only empty elements", self.line)
        numbers = [self.line] * len(self.comments) + self.leaf_lines
        word_lines = range(len(self.comments), len(lines))
        return Sentence(
            list(map(unescape, self.leaves)),
            self.tags if request.gold else None,
            tree=Tree(len(self.leaves), list(filter(None, self.phrases))) if request.gold == "brackets" else None,
            source=Source(request.path, request.format, lines, numbers, word_lines, root=self.root),
        )


def read(lines: Iterable[str], request: Request) -> Iterator[Sentence]:
    tree: _OpenTree | None = None
    comments: list[str] = []
    latest: list[str] | None = None  # what follows the latest "(", until the next bracket tells a phrase from a leaf
    for number, line in enumerate(lines, 1):
        if tree is None and is_note(line):
            comments += [line] * line.lstrip(" \t").startswith("#")
            continue
        for token in split_tokens(line.replace("(", " ( ").replace(")", " ) ")):
            if token == "(":
                if tree is None:
                    tree, comments = _OpenTree(request, number, comments), []
                elif latest is not None:
                    if len(latest) > 1:
                        raise request.error(f"expected (tag word), found {latest[1]!r} and then '('", number)
                    tree.open(latest[0] if latest else "", number)
                latest = []
            elif tree is None:
                cause = "unbalanced brackets: a ')' closes nothing" if token == ")" else f"{token!r} is outside a tree"
                raise request.error(cause, number)
            elif token != ")":
                if latest is None:
                    raise request.error(f"expected (tag word), found {token!r} with no tag", number)
                latest.append(token)
                if len(latest) > _MOST_QUOTED:
                    raise _not_a_leaf(latest, request, number)
            else:
                if latest is None:
                    tree.close()
                elif len(latest) == 2:
                    tree.add_leaf(latest[0], latest[1], number)
                elif tree.leaves or not request.keep_failures or set(latest).difference(_ROOTS):
                    raise _not_a_leaf(latest, request, number)
                latest = None
                if not tree.unclosed:
                    yield tree.sentence()
                    tree = None
    if tree is not None:
        raise tree.unbalanced("the input ends inside it")


def _not_a_leaf(tokens: list[str], request: Request, line: int) -> Exception:
    return request.error(f"expected (tag word), found ({' '.join(tokens):.60})", line)


def bracketed(tree: Tree, tags: Sequence[str] | None, leaves: Iterable[str], root: str | None = ROOT) -> str:
    """One line, from leaves that are already escaped. With no ``root``, a lone phrase is the outer bracket."""
    before, closed = [""] * len(tree), [0] * len(tree)
    for first, last, label in tree.phrases:
        before[first] += f"({escape(label)} "
        closed[last] += 1
    words = zip(before, map(escape, tags or [MISSING] * len(tree)), leaves, closed, strict=True)
    inner = " ".join(f"{opening}({tag} {leaf}){')' * count}" for opening, tag, leaf, count in words)
    if root is None and tree.phrases and tree.phrases[0][:2] == (0, len(tree) - 1):
        return inner
    return f"({ROOT if root is None else root} {inner})"


def write(sentence: Sentence, source: Source | None) -> str:
    """A tree from a file of brackets keeps that file's comments, outer bracket and spelling of words."""
    tree = sentence.tree or Tree(len(sentence), [])
    comments, leaves, root = list[str](), list(map(escape, sentence.words)), ROOT if source is None else source.root
    if source is not None:
        comments, leaves = comments_of(source), source.lines[source.word_lines[0] :]
    for note, values in zip(CONFIDENCE_NOTES, (tree.confidence, sentence.confidence), strict=True):
        if values:
            comments.append(note + " ".join(format_confidences(values)))
    return "\n".join([*comments, bracketed(tree, sentence.tags, leaves, root)]) + "\n"
