"""Lists that users supply: the tags that each word may take, and maps from one tag set to another."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from structnlp.data import Sentence, Vocabulary
from structnlp.data.files import read_entries
from structnlp.data.formats.common import split_fields, split_tokens
from structnlp.errors import InputError


def read_dictionary(path: str, encoding: str) -> list[str]:
    """Entries from lines of a word and then its tags. A word may have several lines; with no tag, it is ruled out."""
    entries = []
    for _, line in read_entries(Path(path).expanduser(), encoding):
        word, *others = split_fields(line)
        entries += [f"{word}\t{tag}" for tag in split_tokens(" ".join(others)) or [""]]
    if all(entry.endswith("\t") for entry in entries):
        raise InputError("expected lines of a name and then its tags, found no tag", path)
    return entries


def entries_of(sentences: Iterable[Sentence]) -> list[str]:
    return [f"{word}\t{tag}" for each in sentences for word, tag in zip(each.words, each.tags or [], strict=True)]


def tags_of(entries: Iterable[str]) -> set[str]:
    return {entry.rpartition("\t")[2] for entry in entries} - {""}


class TagDictionary:
    """An entry is a word, a tab and a tag. A word with no entry may take any tag."""

    def __init__(self, entries: Iterable[str], tags: Vocabulary) -> None:
        self._tags, self._listed = tags, dict[str, list[int]]()
        for word, _, tag in (entry.rpartition("\t") for entry in entries):
            self._listed.setdefault(word, []).extend(tags.encode([tag] if tag else []))

    def __bool__(self) -> bool:
        return bool(self._listed)

    def __contains__(self, word: object) -> bool:
        return word in self._listed

    def allowed(self, words: Sequence[str]) -> Tensor:
        """``[words, tags]``."""
        allowed = torch.tensor([word not in self._listed for word in words], dtype=torch.bool)
        allowed = allowed[:, None].repeat(1, len(self._tags))
        pairs = [(row, tag) for row, word in enumerate(words) for tag in self._listed.get(word, ())]
        allowed[torch.tensor(pairs, dtype=torch.int64).view(-1, 2).unbind(1)] = True
        return allowed

    def conflict(self, sentence: Sentence, consequence: str, *, with_tags: bool = False) -> InputError | None:
        """Names the first word that can have no tag or, ``with_tags``, cannot have its own."""
        for at, word in enumerate(sentence.words):
            listed, tag = self._listed.get(word), sentence.tags[at] if with_tags and sentence.tags else None
            if listed is not None and (self._tags.index(tag) not in listed if tag else not listed):
                cause = f"does not let {word!r} be {tag}" if tag else f"gives {word!r} no tag"
                return sentence.error(f"the dictionary {cause}, so the sentence is impossible; {consequence}", at)
        return None


class TagMap:
    """An entry is a tag, a tab and the tag that replaces it. With no entries, nothing is replaced.

    A tag that is not listed may be listed in capitals, as Brown's are, or be a replacement already.
    """

    def __init__(self, entries: Iterable[str], path: str | None = None) -> None:
        listed: dict[str, str] = {}
        for old, _, new in (entry.rpartition("\t") for entry in entries):
            if not new or listed.setdefault(old, new) != new:
                raise InputError(
                    f"the tag {old!r} has {'several replacements' if new else 'no replacement'}; expected one", path
                )
        self._listed = {new: new for new in listed.values()} | listed

    def __call__(self, sentence: Sentence) -> Sentence:
        if not self._listed or not sentence.tags:
            return sentence
        tags = [self._listed.get(tag) or self._listed.get(tag.upper(), "") for tag in sentence.tags]
        if not all(tags):
            raise sentence.error(f"the tag map lacks {sentence.tags[tags.index('')]!r}", tags.index(""))
        return replace(sentence, tags=tags)
