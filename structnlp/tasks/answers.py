"""Between what ``predict`` takes and returns, which is plain data, and sentences."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

from structnlp.data import Sentence, Tree
from structnlp.data.formats.brackets import bracketed, escape

Token = str | Sequence[str]

_ANSWER_FIELDS = [field.name for field in fields(Sentence) if field.compare]


def as_sentence(index: int, tokens: Sequence[Token], inputs: Sequence[str], max_words: int) -> Sentence:
    """A token is a word, or a word followed by the values of the model's ``inputs``."""
    listed: list[Any] = list(tokens) if isinstance(tokens, Iterable) and not isinstance(tokens, str) else [None]
    if len(listed) > max_words:
        raise ValueError(f"sentences[{index}] has {len(listed):,} words; the limit is {max_words:,}")
    if _are(listed, str):
        return Sentence(listed)
    if inputs and _are(listed, tuple, list) and set(map(len, listed)) == {1 + len(inputs)}:
        words, *columns = zip(*listed, strict=True)
        if all(_are(values, str) for values in (words, *columns)):
            return Sentence(list(words), columns=dict(zip(inputs, columns, strict=True)))
    with_inputs = f", or of tuples (word, {', '.join(inputs)})" if inputs else ""
    raise ValueError(
        f"sentences[{index}] is {tokens!r:.60}; expected a list of words, such as ['Dogs', 'bark']{with_inputs}"
    )


def _are(values: Iterable[Any], *kinds: type) -> bool:
    return all(issubclass(kind, kinds) for kind in set(map(type, values)))


def as_dict(answer: Sentence) -> dict[str, Any]:
    found = {name: value for name in _ANSWER_FIELDS if (value := getattr(answer, name)) is not None}
    if answer.alternatives is not None:
        found["alternatives"] = list(map(as_dict, answer.alternatives))
    if answer.tree is not None:
        # Nested lists would be too deep for `json` in a long sentence.
        found["tree"] = bracketed(answer.tree, answer.tags, map(escape, answer.words))
        found["phrases"] = [phrase._asdict() for phrase in answer.tree.phrases]
        for phrase, confidence in zip(found["phrases"], answer.tree.confidence or [], strict=False):
            phrase["confidence"] = confidence
    return found


def emptied(answer: Sentence) -> Sentence:
    """The answer to a sentence of no words, with the same lists as ``answer``."""
    lists: dict[str, Any] = {name: [] for name in _ANSWER_FIELDS if isinstance(getattr(answer, name), list)}
    return Sentence(**lists, tree=None if answer.tree is None else Tree(0, []))
