"""What differs between treebanks: head rules, punctuation tags, and the function tags worth keeping."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from structnlp.data import Sentence, Tree
from structnlp.data.files import MODEL_ENCODING, read_texts
from structnlp.data.formats.brackets import unescape
from structnlp.data.tree import category
from structnlp.errors import InputError
from structnlp.schemes import Span
from structnlp.tasks.constituency.heads import COLLINS, HeadRules
from structnlp.tasks.constituency.metrics import PUNCTUATION
from structnlp.tasks.setting_checks import names_in

_log = logging.getLogger(__name__)

_PLAIN_TOKENS = {"``": '"', "''": '"', "`": "'", "\N{EN DASH}": "--", "\N{EM DASH}": "--", "…": "..."}
_PLAIN_QUOTES = str.maketrans("“”„\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}", '"""\'\'')
_MOST_NAMED = 10


class Conventions:
    """``head_rules`` are the lines of `HeadRules`, by default Collins's."""

    def __init__(
        self,
        head_rules: Sequence[str] | None = None,
        punctuation: Sequence[str] = PUNCTUATION,
        function_tags: Sequence[str] = (),
    ) -> None:
        self.punctuation, self.function_tags = frozenset(punctuation), frozenset(function_tags)
        self.head_rules = HeadRules(head_rules or COLLINS, self.punctuation)

    def learnt_tree(self, sentence: Sentence) -> Tree:
        """The sentence's tree, without indices and with only the function tags that are kept."""
        if sentence.tree is None:
            raise sentence.error("the sentence has no tree")
        kept = self.function_tags
        phrases = [Span(first, last, _with_tags(label, kept)) for first, last, label in sentence.tree.phrases]
        return replace(sentence.tree, phrases=phrases)


def survey_conventions(
    sentences: Sequence[Sentence], settings: Mapping[str, Any]
) -> tuple[Conventions, dict[str, Any]]:
    """The conventions that a model's ``settings`` name, and all those settings with these made ready to store.

    It reports the labels that have no head rule.
    """
    own: dict[str, Any] = {name: names_in(name, settings[name]) for name in ("punctuation", "function_tags")}
    own["head_rules"] = None
    if path := settings["head_rules"]:
        own["head_rules"] = list(read_texts(Path(path).expanduser(), settings["encoding"], MODEL_ENCODING))
        HeadRules(own["head_rules"], (), path)  # for errors that name the file
    conventions = Conventions(**own)
    labels = Counter(phrase.label for sentence in sentences for phrase in conventions.learnt_tree(sentence).phrases)
    if not labels:
        raise sentences[0].error("no training tree has a phrase; expected trees such as (S (NP (NN Rain)))")
    unknown = [
        f"{label} ({count:,})" for label, count in labels.most_common() if not conventions.head_rules.knows(label)
    ]
    if unknown:
        listed = ", ".join(unknown[:_MOST_NAMED]) + f" and {len(unknown) - _MOST_NAMED} more" * (
            len(unknown) > _MOST_NAMED
        )
        _log.warning(
            "No head rule for %s: the first child is the head. model.head_rules=FILE gives other rules", listed
        )
    tags = {tag for sentence in sentences for tag in sentence.tags or ()}
    if conventions.punctuation and not conventions.punctuation & tags:
        _log.warning("No training word has a tag of model.punctuation, so all words count in the scores")
    if unseen := conventions.function_tags - {tag for label in labels for tag in label.split("-")[1:]}:
        raise InputError(
            f"model.function_tags has {min(unseen)}, which no training phrase has; expected tags such as SBJ"
        )
    return conventions, {name: value for name, value in settings.items() if name != "encoding"} | own


def as_typed(words: Sequence[str]) -> list[str]:
    """As on a keyboard: without the Penn Treebank's own spellings, and without typographic quotes and dashes."""
    return list(map(_as_typed, words))


@lru_cache(maxsize=1 << 16)
def _as_typed(word: str) -> str:
    return _PLAIN_TOKENS.get(word) or unescape(word).replace("\\/", "/").replace("\\*", "*").translate(_PLAIN_QUOTES)


@cache
def _with_tags(label: str, kept: frozenset[str]) -> str:
    bare = category(label)
    return "-".join([bare, *(tag for tag in re.split("[-=|]", label.removeprefix(bare)) if tag in kept)])
